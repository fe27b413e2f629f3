"""The arguments that every task's env takes, beside the task's own fields."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_choice, check_integer, check_names

RENDER_MODES = ("human", "rgb_array", "depth_array")
CAMERAS = ("front", "side", "top", "head", "wrist")
_MAX_PIXELS = 4096  # each way


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    reward_type: str = "sparse"
    physics: str = "fast"
    terminate_on_success: bool = False
    render_mode: str | None = None
    camera_name: str = "front"
    width: int = 480
    height: int = 480

    def __post_init__(self) -> None:
        check_choice("reward_type", self.reward_type, ("sparse", "dense"))
        check_choice("terminate_on_success", self.terminate_on_success, (False, True))
        check_choice("render_mode", self.render_mode, (None, *RENDER_MODES))
        check_choice("camera_name", self.camera_name, CAMERAS)
        check_integer("width", self.width, 1, _MAX_PIXELS)
        check_integer("height", self.height, 1, _MAX_PIXELS)


SETTINGS = tuple(field.name for field in dataclasses.fields(Settings))


class UnknownArgumentError(ValueError, TypeError):
    """Also what Python itself raises, in its words: TorchRL then drops the argument and retries."""


def split_arguments(task_class: type[Task], arguments: Mapping[str, Any]) -> tuple[Task, Settings]:
    """A task's own field, such as a `width`, goes before a setting of the same name."""
    own = [field.name for field in dataclasses.fields(task_class) if field.init]
    for name in arguments:
        try:
            check_names("argument", [name], [*own, *SETTINGS])
        except ValueError as error:
            hint = "The time limit is max_episode_steps." if name == "horizon" else error
            raise UnknownArgumentError(
                f"{task_class.__name__} got an unexpected keyword argument {name!r}. {hint}"
            ) from None
    task = task_class(**{name: value for name, value in arguments.items() if name in own})
    return task, Settings(**{name: value for name, value in arguments.items() if name not in own})
