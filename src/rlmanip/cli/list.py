"""`rlmanip list`."""

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rlmanip.analysis.tables import markdown_table


def list_envs() -> None:
    specs = [spec for spec in gymnasium.registry.values() if spec.namespace == "RLManip"]
    specs.sort(key=lambda spec: ("task" not in spec.kwargs, spec.kwargs.get("robot", "")))
    header = ["Id", "Observation", "Action", "Horizon", "Control", "Step, s"]
    print(markdown_table(header, [_row(spec) for spec in specs]))


def _row(spec: EnvSpec) -> list[object]:
    with gymnasium.make(spec) as env:
        shapes = map(_describe, (env.observation_space, env.action_space))
        task = getattr(env.unwrapped, "task", None)
    control = (task.control_mode, task.dt) if task else ("", "")
    return [spec.id, *shapes, spec.max_episode_steps, *control]


def _describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        return ", ".join(f"{key} {_describe(part)}" for key, part in space.items())
    return "x".join(map(str, space.shape or ())) or str(space)
