"""Env ids. Entry points are strings, so registering imports neither MuJoCo nor a task."""

import re

import gymnasium
from gymnasium.envs.registration import get_env_id, parse_env_id

VECTOR_ENTRY_POINT = "rlmanip.envs.vector:FetchVectorEnv"

_BUILT_IN_TASKS = {  # each one's module and time limit
    "Reach": ("reach", 50),
    "Push": ("push", 50),
    "Slide": ("slide", 50),
    "PickAndPlace": ("pick_and_place", 50),
    "Valve": ("valve", 50),
    "ValveGrasped": ("valve_grasped", 50),
    "ValveMultiTurn": ("valve_multi_turn", 150),
    "ValveRandomized": ("valve_randomized", 50),
    "ValvePixels": ("valve_pixels", 50),
}


def register(env_id: str, task: str, max_episode_steps: int = 50) -> None:
    """Register a `Task`, given as "module:Class": single and vector, sparse and its Dense twin."""
    if not isinstance(task, str) or not re.fullmatch(r"[\w.]+:[\w.]+", task):
        raise ValueError(
            f'name the task as "module:Class", so that other processes find it: {task!r}'
        )
    namespace, name, version = parse_env_id(env_id)
    for suffix, reward_type in (("", "sparse"), ("Dense", "dense")):
        gymnasium.register(
            get_env_id(namespace, name + suffix, version),
            entry_point="rlmanip.envs.single:FetchEnv",
            vector_entry_point=VECTOR_ENTRY_POINT,
            max_episode_steps=max_episode_steps,
            kwargs={"task": task, "reward_type": reward_type, "horizon": max_episode_steps},
        )


def register_built_in_envs() -> None:
    for name, (module, limit) in _BUILT_IN_TASKS.items():
        register(f"RLManip/Fetch{name}-v0", f"rlmanip.envs.tasks.{module}:{name}", limit)
    gymnasium.register("RLManip/Docking-v0", "rlmanip.envs.docking:Docking", max_episode_steps=60)
    gymnasium.register(
        "RLManip/ThesisCartPole-v0", "rlmanip.envs.cartpole:ThesisCartPole", max_episode_steps=500
    )
