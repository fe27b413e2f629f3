"""Tabular actor-critic (Barto, Sutton and Anderson, 1983): a TD(0) critic's error teaches both.

python baselines/actor_critic.py --env-id FrozenLake-v1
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
    """Learn a policy table and a value table. The defaults depend on the env."""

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
    learning_rate: Fraction = 0.1
    """the first alpha: the share of its error by which a value moves. It falls linearly to 0"""
    policy_lr: NonNegative = 0.01
    """beta: how far a preference moves, for an error of the usual size"""
    exploration: Literal["softmax", "epsilon-greedy"] = "softmax"
    """how actions are drawn from the preferences"""
    epsilon: Fraction = 0.1
    """the chance of a random action, in epsilon-greedy exploration"""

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
WHOLE_NUMBERS = Args(total_timesteps=500_000, num_envs=32, policy_lr=0.03)
CONTINUOUS = Args(total_timesteps=600_000, num_envs=64, learning_rate=0.5, policy_lr=0.2)
ROBOT = Args(
    total_timesteps=150_000, num_envs=128, gamma=0.8, learning_rate=0.2, policy_lr=0.2,
    reward="dense", episode_steps=25,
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


def action_chances(preferences: np.ndarray, args: Args) -> np.ndarray:
    gap = preferences - preferences.max(axis=1, keepdims=True)
    if args.exploration == "softmax":
        return np.exp(gap) / np.exp(gap).sum(axis=1, keepdims=True)
    greedy = (gap == 0) / (gap == 0).sum(axis=1, keepdims=True)
    return (1 - args.epsilon) * greedy + args.epsilon / gap.shape[1]


def train(args: Args) -> dict:
    envs = make_envs(args)
    envs.reset(seed=training.training_seed(args.seed))
    rng = np.random.default_rng(args.seed)
    # A state is its active rows of these tables, one per tiling, and reads their sum.
    preferences = np.zeros(tabular.table_shape(envs))
    v = np.zeros(len(preferences))

    greedy = tabular.TablePolicy(preferences, envs)
    run_state = dict(preferences=preferences, v=v, rng=rng)
    aids = tabular.list_aids(args, envs)
    with training.Run(args, greedy, envs, args.total_timesteps, run_state, aids) as run:
        while envs.steps < args.total_timesteps and envs.episodes < (args.total_episodes or np.inf):
            progress = envs.steps / args.total_timesteps
            state = envs.observation.reshape(args.num_envs, args.tilings)
            chances = action_chances(preferences[state].sum(axis=1), args)
            action = (chances / rng.exponential(size=chances.shape)).argmax(axis=1)  # a draw
            _, reward, terminated, _, _ = envs.step(action)
            next_state = envs.outcome.reshape(state.shape)

            target = reward + args.gamma * ~terminated * v[next_state].sum(axis=1)
            error = (target - v[state].sum(axis=1))[:, None]
            # However many envs visit a state together, it moves no further than their mean target.
            visits = tabular.times_seen(state)
            alpha = np.minimum(args.learning_rate * (1 - progress), 1 / visits)
            np.add.at(v, state, alpha * error / args.tilings)

            # The gradient of the action's log chance under softmax, times the error.
            gradient = -chances
            gradient[np.arange(args.num_envs), action] += 1
            usual_error = np.maximum(np.abs(error).mean(), 1e-8)
            push = np.clip(error / usual_error, -5, 5) * gradient
            beta = np.minimum(args.policy_lr, 1 / visits) / args.tilings
            np.add.at(preferences, state, beta[..., None] * push[:, None])
            run.log({"losses/value_loss": np.square(error).mean()})
            run.end_iteration()

        grid = tabular.Grid(envs)
        values = grid.by_state(v)
        policy = grid.by_state(preferences).argmax(axis=1)
        title = f"{args.run.exp_name} on {args.env_id}"
        grid.draw(values, policy, title, run.directory / "grid.png")
        result = run.finish(values=values.tolist(), policy=policy.tolist())
    print(f"\n{grid.text(values, policy)}")
    return result


if __name__ == "__main__":
    training.main(train, Args, defaults_for)
