"""Scripted experts as callables on raw observations."""

from collections.abc import Callable, Mapping

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from rlmanip.envs.base import TaskEnv
from rlmanip.wrappers.layers import layers


def expert(
    env_or_id: str | gymnasium.Env | VectorEnv,
) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
    """The task's scripted expert: a function from an observation, single or batched, to actions.

    It keeps no state. Pass the env, not its id, if you changed the task's arguments. Where the
    agent has only cameras, the expert reads the simulation of the env that you pass.
    """
    *_, env = layers(gymnasium.make(env_or_id) if isinstance(env_or_id, str) else env_or_id)
    if not isinstance(env, TaskEnv):
        raise ValueError(f"only RLManip tasks have a scripted expert, and {env} is not one")
    layout = env.observation_layout

    if env.task.hidden and getattr(env_or_id, "unwrapped", None) is not env:
        raise ValueError(
            "this task's expert reads the simulation: pass an env from make or make_vec"
        )

    def act(observation: Mapping[str, np.ndarray]) -> np.ndarray:
        vector = np.asarray(observation["observation"], np.float64)
        rows = vector.reshape(-1, vector.shape[-1])
        goal = np.reshape(observation["desired_goal"], (len(rows), -1))
        state = env.batch.read_state() if env.task.hidden else {}
        state |= {name: rows[:, span] for name, span in layout.items()}
        actions = env.batch.expert_action(state, goal)
        return actions.astype(np.float32).reshape(*vector.shape[:-1], -1)

    return act
