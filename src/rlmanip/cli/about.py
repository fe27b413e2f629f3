"""`rlmanip list` and `rlmanip baseline`."""

import sys

import gymnasium
from gymnasium import spaces

from rlmanip.experiment.sweep import find_script
from rlmanip.experiment.tables import markdown_table


def list_envs() -> None:
    """List the ids, with their spaces and horizons."""
    rows = []
    for env_id, spec in gymnasium.registry.items():
        if spec.namespace == "RLManip":
            with gymnasium.make(env_id) as env:
                sizes = map(_describe, (env.observation_space, env.action_space))
                rows.append([env_id, *sizes, spec.max_episode_steps])
    print(markdown_table(["Id", "Observation", "Action", "Horizon"], rows))


def print_baseline(name: str, /) -> None:
    """Print a baseline script, to read it or to save it and change it.

    Args:
        name: such as ppo_continuous
    """
    sys.stdout.write(find_script(name).read_text(encoding="utf-8"))


def _describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        return ", ".join(f"{key} {_describe(part)}" for key, part in space.items())
    return "x".join(map(str, space.shape or ())) or str(space)
