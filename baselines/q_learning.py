"""Q-learning (Watkins, 1989): learn the values of the greedy policy, while exploring with another.

python baselines/q_learning.py --env-id FrozenLake-v1
python baselines/q_learning.py --env-id RLManip/FetchValveGrasped-v0
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlmanip.tabular.flags import ActionValueFlags
from rlmanip.tabular.run import TabularRun, env_kind, times_seen
from rlmanip.training.flags import main, with_defaults


@dataclass
class Args(ActionValueFlags):
    """Learn a table of action values by Q-learning. See DEFAULTS for flags left at None."""


# fmt: off
DEFAULTS: dict[str, dict[str, Any]] = {
    "toy text": dict(
        total_timesteps=4_000_000, num_envs=512, gamma=0.99, learning_rate=0.2,
        end_learning_rate=0.003, start_e=1.0, end_e=0.02,
    ),
    "table": dict(
        total_timesteps=500_000, num_envs=32, gamma=0.99, learning_rate=0.3,
        end_learning_rate=0.003, start_e=1.0, end_e=0.02,
    ),
    "tiles": dict(
        total_timesteps=600_000, num_envs=64, gamma=0.99, learning_rate=0.6,
        end_learning_rate=0.15, start_e=0.05, end_e=0.0,
    ),
    "robot": dict(
        total_timesteps=150_000, num_envs=128, gamma=0.8, learning_rate=0.3,
        end_learning_rate=0.02, start_e=1.0, end_e=0.05, reward="dense", episode_steps=25,
    ),
}
# fmt: on


def epsilon_greedy(scores: np.ndarray, epsilon: Any, rng: np.random.Generator) -> np.ndarray:
    """For each row of scores: any action with chance `epsilon`, else any of the best."""
    is_best = scores == scores.max(axis=1, keepdims=True)
    explores = rng.random((len(scores), 1)) < epsilon
    return ((is_best | explores) * rng.random(scores.shape)).argmax(axis=1)


def softmax(scores: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Each action with a chance in proportion to exp(score / temperature): the Gumbel-max trick."""
    return (scores + temperature * rng.gumbel(size=scores.shape)).argmax(axis=1)


def update(q: np.ndarray, state: np.ndarray, action: np.ndarray, target: Any, alpha: Any) -> None:
    """Q(s, a) += alpha (target - Q(s, a)), in every env at once.

    A state is its active rows of `q`, one per tiling. Q(s, a) is their sum.
    """
    cells = state, action[:, None]
    error = target - q[cells].sum(axis=1)
    # However many envs visit a cell together, they move it no further than to their mean target.
    step = np.minimum(alpha, 1 / times_seen(np.ravel_multi_index(cells, q.shape)))
    np.add.at(q, cells, step * error[:, None] / state.shape[1])


def train(flags: Args) -> dict[str, Any]:
    args: Any = with_defaults(flags, DEFAULTS[env_kind(flags)])
    run = TabularRun(args, args.total_timesteps, args.num_envs)
    rng = np.random.default_rng(args.seed)
    envs = run.envs
    q = np.full((envs.num_rows, envs.action_size), args.initial_value / envs.observation_size)

    def choose(state: np.ndarray, progress: float) -> np.ndarray:
        scores, fading = q[state].sum(axis=1), (0, args.exploration_fraction)
        if args.exploration == "softmax":
            temperatures = args.start_temperature, args.end_temperature
            return softmax(scores, np.interp(progress, fading, temperatures), rng)
        return epsilon_greedy(scores, np.interp(progress, fading, (args.start_e, args.end_e)), rng)

    with run:
        for progress in run.rounds(q):
            alpha = args.learning_rate ** (1 - progress) * args.end_learning_rate**progress
            state = envs.observation
            action = choose(state, progress)
            reward, next_state, terminated, _ = envs.step(action)
            best_next = q[next_state].sum(axis=1).max(axis=1)
            update(q, state, action, reward + args.gamma * ~terminated * best_next, alpha)
            run.log({"charts/learning_rate": alpha})
        return run.finish(q)


if __name__ == "__main__":
    main(train, Args)
