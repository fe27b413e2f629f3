"""Env ids. Entry points are strings, so registering imports neither MuJoCo nor a task."""

import gymnasium
from gymnasium.envs.registration import get_env_id, parse_env_id

VECTOR_ENTRY_POINT = "rlmanip.envs.vector:FetchVectorEnv"

_BUILT_IN_TASKS = {
    "Reach": "reach",
    "Push": "push",
    "Slide": "slide",
    "PickAndPlace": "pick_and_place",
    "Valve": "valve",
    "ValveGrasped": "valve_grasped",
}


def register(env_id: str, task: str, max_episode_steps: int = 50) -> None:
    """Register a `Task`, given as "module:Class": single and vector, sparse and its Dense twin."""
    namespace, name, version = parse_env_id(env_id)
    for suffix, reward_type in (("", "sparse"), ("Dense", "dense")):
        gymnasium.register(
            get_env_id(namespace, name + suffix, version),
            entry_point="rlmanip.envs.single:FetchEnv",
            vector_entry_point=VECTOR_ENTRY_POINT,
            max_episode_steps=max_episode_steps,
            kwargs={"task": task, "reward_type": reward_type},
        )


def register_built_in_envs() -> None:
    for name, module in _BUILT_IN_TASKS.items():
        register(f"RLManip/Fetch{name}-v0", f"rlmanip.envs.tasks.{module}:{name}")
    gymnasium.register("RLManip/Docking-v0", "rlmanip.envs.docking:Docking", max_episode_steps=60)
    gymnasium.register(
        "RLManip/ThesisCartPole-v0", "rlmanip.envs.cartpole:ThesisCartPole", max_episode_steps=500
    )
