"""Env ids. Entry points are strings, so registering imports neither MuJoCo nor a task."""

import re
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import get_env_id, parse_env_id

VECTOR_ENTRY_POINT = "rlmanip.envs.vector:RobotVectorEnv"
DEFAULT_TIME_LIMIT = 50

_BUILT_IN_TASKS = {  # each one's module and time limit
    "Reach": ("reach", 50),
    "Push": ("push", 50),
    "Slide": ("slide", 50),
    "PickAndPlace": ("pick_and_place", 50),
    "Valve": ("valve", 50),
    "ValveGrasped": ("valve_grasped", 50),
    "ValveMultiTurn": ("valve_multi_turn", 150),
    "ValveRandomized": ("valve_randomized", 50),
    "ValveTilted": ("valve_tilted", 50),
    "ValvePixels": ("valve_pixels", 50),
}
_PANDA_TASKS = ("Reach", "Push", "PickAndPlace", "Valve", "ValveTilted")
_CLASSIC_ENVS = {"Docking": ("docking", 60), "ThesisCartPole": ("cartpole", 500)}


def register(
    env_id: str, task: str, max_episode_steps: int = DEFAULT_TIME_LIMIT, **arguments: object
) -> None:
    """Register a `Task`, given as "module:Class": single and vector, sparse and its Dense twin.

    Any `arguments`, such as `robot="panda"`, are the ids' defaults.
    """
    if not isinstance(task, str) or not re.fullmatch(r"[\w.]+:[\w.]+", task):
        raise ValueError(
            f'name the task as "module:Class", so that other processes find it: {task!r}'
        )
    module, _, class_name = task.partition(":")
    is_defined = hasattr(sys.modules.get(module), class_name)
    if is_defined and not module.startswith("rlmanip."):
        from rlmanip.envs.task_loading import load_task  # loads MuJoCo, as that class has already

        load_task(task)  # names a mistake now, and not at the first make
    namespace, name, version = parse_env_id(env_id)
    for suffix, reward_type in (("", "sparse"), ("Dense", "dense")):
        gymnasium.register(
            get_env_id(namespace, name + suffix, version),
            entry_point="rlmanip.envs.single:RobotEnv",
            vector_entry_point=VECTOR_ENTRY_POINT,
            max_episode_steps=max_episode_steps,
            kwargs={"task": task, "reward_type": reward_type} | arguments,
        )


def register_built_in_envs() -> None:
    for name, (module, limit) in _BUILT_IN_TASKS.items():
        task = f"rlmanip.envs.tasks.{module}:{name}"
        register(f"RLManip/Fetch{name}-v0", task, limit)
        if name in _PANDA_TASKS:
            register(f"RLManip/Panda{name}-v0", task, limit, robot="panda")
    for name, (module, limit) in _CLASSIC_ENVS.items():
        entry_point = f"rlmanip.envs.classic.{module}:{name}"
        gymnasium.register(f"RLManip/{name}-v0", entry_point, max_episode_steps=limit)


def upgrade_env_kwargs(env_id: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The env arguments in a stored file. The Fetch ids of 0.1.0 took a `horizon`, to no effect."""
    is_built_in = "RLManip/Fetch" in env_id
    return {key: value for key, value in stored.items() if not (is_built_in and key == "horizon")}
