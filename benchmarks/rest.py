"""Whether a policy comes to rest at the goal."""

import gymnasium
import numpy as np

from rlmanip.policy import Policy
from rlmanip.training.evaluation import EVALUATION_SEED, longest_episode, restart

LAST_STEPS = 10


def action_change(policy: Policy, episodes: int = 200) -> float:
    """The mean change from step to step over an episode's last steps, of the worst action entry."""
    envs = gymnasium.make_vec(policy.env_id, episodes, **policy.env_kwargs)
    observation = restart(policy, envs, EVALUATION_SEED)
    actions = []
    for _ in range(longest_episode(envs)):
        actions.append(policy(observation))
        observation = envs.step(actions[-1])[0]
    envs.close()
    changes = np.abs(np.diff(actions, axis=0))[-LAST_STEPS:]
    return float(changes.mean(axis=(0, 1)).max())
