"""Q-learning (Watkins, 1989): learn the values of the greedy policy, while exploring with another.

python baselines/q_learning.py --env-id FrozenLake-v1
python baselines/q_learning.py --env-id RLManip/FetchValveGrasped-v0
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip import tabular, training
from rlmanip.training import Count, EnvKwargs, Fraction, NonNegative, Range, RunFlags, Seed
from rlmanip.wrappers import vector


@dataclass
class Args:
    """Learn a table of action values by Q-learning. The defaults depend on the env."""

    env_id: str = "FrozenLake-v1"
    """a registered id, or module:Id; continuous observations and actions are discretised"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    total_timesteps: Count = 4_000_000
    """env steps to train for"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    num_envs: Annotated[int, Range(1, 65_536)] = 512
    """envs that run side by side; with 1, updates are the textbook's, one at a time"""
    gamma: Fraction = 0.99
    """discount factor"""
    learning_rate: Fraction = 0.2
    """the first alpha: the share of its error by which a value moves"""
    end_learning_rate: Fraction = 0.003
    """the last alpha, to which it falls geometrically"""
    initial_value: Annotated[float, Range(-1e9, 1e9)] = 0.0
    """every action's first value; one above all true values makes the agent try everything"""
    exploration: Literal["epsilon-greedy", "softmax"] = "epsilon-greedy"
    """how actions are chosen in training"""
    start_e: Fraction = 1.0
    """the first chance of a random action, in epsilon-greedy exploration"""
    end_e: Fraction = 0.02
    """the last chance of a random action"""
    start_temperature: NonNegative = 0.1
    """the first temperature of softmax exploration, in the units of the values"""
    end_temperature: NonNegative = 0.005
    """the last temperature of softmax exploration"""
    exploration_fraction: Annotated[float, Range(1e-9, 1)] = 0.3
    """the share of the run over which exploration falls to its last level"""

    tilings: Annotated[int, Range(1, 1024)] = 1
    """shifted grids over the observation; 1 is a plain grid"""
    bins: tuple[int, ...] = ()
    """a grid's bins, for all entries or for each; if none, one for each value of a whole number"""
    entries: tuple[int, ...] = ()
    """indices of the observation's entries that make the state; if none, all"""
    low: tuple[float, ...] = ()
    """where the grid starts; if none, the space's bound, or else the least that random play sees"""
    high: tuple[float, ...] = ()
    """where the grid ends; if none, the space's bound, or else the most that random play sees"""
    action_levels: tuple[int, ...] | Literal["grip-and-turn"] = ()
    """levels of a continuous action, for all entries or for each; grip-and-turn is a valve's aid"""

    aids: bool = True
    """use the training aids that the script lists as it starts; if not, only those that you name"""
    goal_inputs: Literal["delta", "plain"] = "delta"
    """in a goal env, delta (an aid) lets the state hold the desired minus the achieved goal"""
    reward: Literal["sparse", "dense", "staged"] | None = None
    """the reward to train on, in a goal env; None for the env's own, which evaluation uses"""
    curriculum: Literal["none", "thesis", "adaptive", "reverse"] = "none"
    """easier starts early in training, in an RLManip env; evaluation never has them"""
    episode_steps: Annotated[int, Range(0)] = 0
    """cut training episodes to this length, so that few steps idle at the goal; 0 for whole ones"""

    action_delay: training.DelaySteps = 0
    """steps by which actions arrive late, or a range to draw from; evaluation has no delay"""
    sensor_noise: training.Deviations = field(default_factory=dict)
    """noise in training only, by an observation part's name, pattern or unit: m=0.003 rad=0.02"""
    sensor_bias: training.Deviations = field(default_factory=dict)
    """likewise, an error that is drawn once per episode"""
    run: RunFlags = field(default_factory=RunFlags)


# fmt: off
WHOLE_NUMBERS = Args(total_timesteps=500_000, num_envs=32, learning_rate=0.3)
CONTINUOUS = Args(
    total_timesteps=600_000, num_envs=64, learning_rate=0.6, end_learning_rate=0.15, start_e=0.05,
    end_e=0.0,
)
ROBOT = Args(
    total_timesteps=150_000, num_envs=128, gamma=0.8, learning_rate=0.3, end_learning_rate=0.02,
    end_e=0.05, reward="dense", episode_steps=25,
)
# fmt: on
BINS_BY_ENTRY_COUNT = {1: 63, 2: 15, 3: 15, 4: 7, 5: 5, 6: 5, 7: 3, 8: 3}  # for more entries, 2
# The levels of x, y, z, the fingers and the wrist.
GRIP_AND_TURN = [0.0], [0.0], [0.0], [-1.0], [-1, -0.5, -0.2, 0, 0.2, 0.5, 1]
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}


def defaults_for(args: Args, env: training.EnvInfo) -> Args:
    if env.has_table:
        return Args()
    inputs = tabular.describe_inputs(env.observation_space)
    defaults = ROBOT if env.is_task else CONTINUOUS if inputs.is_continuous else WHOLE_NUMBERS

    if inputs.is_continuous:
        goal_entries = inputs.goal_delta if args.goal_inputs == "delta" else inputs.plain
        entries = args.entries or goal_entries
        defaults = replace(
            defaults,
            tilings=1 if inputs.goal_delta else 16,
            bins=(BINS_BY_ENTRY_COUNT.get(len(entries) or inputs.size, 2),),
            entries=entries,
            goal_inputs="delta" if inputs.has_goal_delta(entries) else "plain",
        )
    if args.aids and env.id.startswith("RLManip/FetchValve"):
        return replace(defaults, action_levels="grip-and-turn")
    return replace(defaults, action_levels=(3,) if isinstance(env.action_space, spaces.Box) else ())


def add_aids(envs: VectorEnv, args: Args) -> VectorEnv:
    if args.curriculum != "none":
        episodes = args.total_timesteps / args.num_envs / (training.time_limit(envs) or np.inf)
        fading = max(round(CURRICULUM_PACE[args.curriculum] * episodes), 1)
        envs = vector.StartStateCurriculum(envs, args.curriculum, fading, probability=0.5)
    if args.reward == "staged":
        envs = vector.StagedReward(envs, reach=2, grasp=0.5, move=2, finish=1)
    elif args.reward == "dense":
        envs = vector.DenseReward(envs)
    elif args.reward == "sparse":
        envs = vector.SparseReward(envs)
    return envs


def discretise(envs: VectorEnv, args: Args) -> VectorEnv:
    """Observations become rows of a table, one per tiling, and actions become its columns."""
    inputs = tabular.describe_inputs(envs.single_observation_space)
    low = high = None
    if inputs.is_continuous:
        low, high = tabular.measure_ranges(envs, args.entries, training.training_seed(args.seed))
    if not inputs.is_numbered:
        envs = vector.TileCoding(
            envs,
            tilings=args.tilings,
            bins=args.bins or None,
            low=args.low or low,
            high=args.high or high,
            entries=args.entries or None,
        )
    if isinstance(envs.single_action_space, spaces.Discrete):
        return tabular.ActionsFromZero(envs)
    if args.action_levels == "grip-and-turn":
        return vector.DiscreteAction(envs, GRIP_AND_TURN)
    return vector.DiscreteAction(envs, args.action_levels)


def make_envs(args: Args) -> training.Monitor:
    limit: dict = {"max_episode_steps": args.episode_steps} if args.episode_steps else {}
    envs = gymnasium.make_vec(training.env_spec(args), args.num_envs, **limit)
    training.check_actions(envs, "any")
    training.check_observations(envs)
    tabular.check_grid_flags(args, envs)
    envs = add_aids(envs, args)
    if args.action_delay:
        envs = vector.ActionDelay(envs, args.action_delay)
    if args.sensor_noise or args.sensor_bias:
        envs = vector.SensorNoise(envs, args.sensor_noise, args.sensor_bias)
    return training.Monitor(discretise(envs, args))


def epsilon_greedy(scores: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """For each row of scores: any action with chance `epsilon`, else any of the best."""
    is_best = scores == scores.max(axis=1, keepdims=True)
    explores = rng.random((len(scores), 1)) < epsilon
    return ((is_best | explores) * rng.random(scores.shape)).argmax(axis=1)


def softmax(scores: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Each action with a chance in proportion to exp(score / temperature): the Gumbel-max trick."""
    return (scores + temperature * rng.gumbel(size=scores.shape)).argmax(axis=1)


def explore(
    scores: np.ndarray, progress: float, args: Args, rng: np.random.Generator
) -> np.ndarray:
    fading = 0, args.exploration_fraction
    if args.exploration == "softmax":
        temperature = np.interp(progress, fading, (args.start_temperature, args.end_temperature))
        return softmax(scores, temperature, rng)
    epsilon = np.interp(progress, fading, (args.start_e, args.end_e))
    return epsilon_greedy(scores, epsilon, rng)


def update(
    q: np.ndarray, state: np.ndarray, action: np.ndarray, target: np.ndarray, alpha: float
) -> None:
    """Q(s, a) += alpha (target - Q(s, a)), in every env at once.

    A state is its active rows of `q`, one per tiling. Q(s, a) is their sum.
    """
    cells = state, action[:, None]
    error = target - q[cells].sum(axis=1)
    # However many envs visit a cell together, they move it no further than to their mean target.
    step = np.minimum(alpha, 1 / tabular.times_seen(np.ravel_multi_index(cells, q.shape)))
    np.add.at(q, cells, step * error[:, None] / state.shape[1])


def train(args: Args) -> dict:
    envs = make_envs(args)
    envs.reset(seed=training.training_seed(args.seed))
    rng = np.random.default_rng(args.seed)
    q = np.full(tabular.table_shape(envs), args.initial_value / args.tilings)

    greedy = tabular.TablePolicy(q, envs)
    run_state = dict(q=q, rng=rng)
    aids = tabular.list_aids(args, envs)
    with training.Run(args, greedy, envs, args.total_timesteps, run_state, aids) as run:
        while envs.steps < args.total_timesteps and envs.episodes < (args.total_episodes or np.inf):
            progress = envs.steps / args.total_timesteps
            alpha = args.learning_rate ** (1 - progress) * args.end_learning_rate**progress
            state = envs.observation.reshape(args.num_envs, args.tilings)
            action = explore(q[state].sum(axis=1), progress, args, rng)
            _, reward, terminated, _, _ = envs.step(action)
            next_state = envs.outcome.reshape(state.shape)

            next_value = q[next_state].sum(axis=1).max(axis=1)
            update(q, state, action, reward + args.gamma * ~terminated * next_value, alpha)
            run.log({"charts/learning_rate": alpha})
            run.end_iteration()

        grid = tabular.Grid(envs)
        values = grid.by_state(q).max(axis=1)
        policy = grid.by_state(q).argmax(axis=1)
        title = f"{args.run.exp_name} on {args.env_id}"
        grid.draw(values, policy, title, run.directory / "grid.png")
        result = run.finish(values=values.tolist(), policy=policy.tolist())
    print(f"\n{grid.text(values, policy)}")
    return result


if __name__ == "__main__":
    training.main(train, Args, defaults_for)
