"""`rlmanip list` and `rlmanip baseline`."""

import shutil
import sys
from pathlib import Path

import gymnasium
from gymnasium import spaces

from rlmanip.analysis.tables import markdown_table
from rlmanip.files import check_can_make, write_new
from rlmanip.training.scripts import find_script


def list_envs() -> None:
    """List the ids, with their spaces and horizons."""
    rows = []
    for env_id, spec in gymnasium.registry.items():
        if spec.namespace == "RLManip":
            with gymnasium.make(env_id) as env:
                sizes = map(_describe, (env.observation_space, env.action_space))
                rows.append([env_id, *sizes, spec.max_episode_steps])
    print(markdown_table(["Id", "Observation", "Action", "Horizon"], rows))


def print_baseline(name: str, /, out: Path | None = None) -> None:
    """Print a baseline script, to read it or to save it and change it.

    Args:
        name: such as ppo_continuous
        out: save it as this new file instead
    """
    script = find_script(name)
    if out is None:
        sys.stdout.write(script.read_text(encoding="utf-8"))
    else:
        saved = write_new(check_can_make(out), lambda to: shutil.copyfile(script, to))
        print(f"Saved {saved}")


def _describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        return ", ".join(f"{key} {_describe(part)}" for key, part in space.items())
    return "x".join(map(str, space.shape or ())) or str(space)
