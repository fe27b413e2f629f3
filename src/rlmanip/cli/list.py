"""`rlmanip list`."""

import gymnasium
from gymnasium import spaces

from rlmanip.analysis.tables import markdown_table


def list_envs() -> None:
    rows = []
    for env_id, spec in gymnasium.registry.items():
        if spec.namespace == "RLManip":
            with gymnasium.make(env_id) as env:
                shapes = map(_describe, (env.observation_space, env.action_space))
                rows.append([env_id, *shapes, spec.max_episode_steps])
    print(markdown_table(["Id", "Observation", "Action", "Horizon"], rows))


def _describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        return ", ".join(f"{key} {_describe(part)}" for key, part in space.items())
    return "x".join(map(str, space.shape or ())) or str(space)
