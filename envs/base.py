"""What the single and the vector env share: arguments, spaces, the goal interface, pickling."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.eyes import Eyes
from rlmanip.envs.goals import (
    DENSE_BOUNDS,
    SPARSE_BOUNDS,
    dense_reward,
    goal_distance,
    sparse_reward,
)
from rlmanip.envs.rendering import RENDER_MODES, Renderer
from rlmanip.envs.robot import CONTROL_PERIOD
from rlmanip.envs.task import Arrays, Task
from rlmanip.envs.validation import check_choice, check_names

METADATA: dict[str, Any] = {
    "render_modes": list(RENDER_MODES),
    "render_fps": round(1 / CONTROL_PERIOD),
}

# Far beyond anything in reach. Gymnasium's checker warns about infinite bounds.
_OBSERVATION_BOUND = 1e4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments that every task's env takes, beside the task's own fields."""

    horizon: int = 50  # the registered time limit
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


class TaskEnv:
    """A goal env over an `EpisodeBatch`."""

    spec: Any
    _arguments: dict[str, Any]  # of the subclass's constructor

    def __init__(self, task: str, num_envs: int, num_threads: int, arguments: Mapping[str, Any]):
        task_class: type[Task] = pkgutil.resolve_name(task)
        if not (isinstance(task_class, type) and issubclass(task_class, Task)):
            raise ValueError(f"{task} is not a subclass of rlmanip.Task")
        own = [field.name for field in dataclasses.fields(task_class)]
        shared = [field.name for field in dataclasses.fields(Settings)]
        check_names("argument", arguments.keys() - {"horizon"}, own + shared[1:])
        self.task = task_class(**{k: v for k, v in arguments.items() if k in own})
        self.settings = settings = Settings(**{k: v for k, v in arguments.items() if k in shared})
        self.tolerance = float(self.task.tolerance)
        self.reward_bounds = DENSE_BOUNDS if settings.reward_type == "dense" else SPARSE_BOUNDS
        self.render_mode = settings.render_mode
        self.batch = EpisodeBatch(
            self.task, settings.physics, num_envs, num_threads, settings.horizon
        )
        self.observation_layout = self.batch.layout
        self._renderer = Renderer(
            self.batch, settings.render_mode, settings.camera_name, settings.width, settings.height
        )
        self._eyes = Eyes(self.batch, cameras) if (cameras := self.task.cameras) else None

    def get_state(self) -> dict[str, Any]:
        """All that `set_state` needs to continue this episode, and later ones, bit for bit."""
        return self.batch.get_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.batch.set_state(state)

    def __getstate__(self) -> dict[str, Any]:
        """A MuJoCo batch cannot be pickled, so a copy is built anew and given this state."""
        return {
            "arguments": self._arguments,
            "spec": self.spec,
            "curriculum": self.batch.curriculum,
            "state": self.get_state(),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        type(self).__init__(self, **saved["arguments"])
        self.spec, self.batch.curriculum = saved["spec"], saved["curriculum"]
        self.set_state(saved["state"])

    def compute_reward(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> np.ndarray:
        """The reward that `step` returns for these goals, which may have leading batch axes."""
        return self._reward(goal_distance(achieved_goal, desired_goal))

    def compute_terminated(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> np.ndarray:
        if self.settings.terminate_on_success:
            return goal_distance(achieved_goal, desired_goal) <= self.tolerance
        return self.compute_truncated(achieved_goal, desired_goal)

    def compute_truncated(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> np.ndarray:
        """All false: only the time limit and divergence truncate, and neither depends on a goal."""
        return np.zeros(np.broadcast(achieved_goal, desired_goal).shape[:-1], bool)[()]

    def _close_renderers(self) -> None:
        self._renderer.close()
        if self._eyes:
            self._eyes.close()

    def _reward(self, distance: np.ndarray) -> np.ndarray:
        if self.settings.reward_type == "dense":
            return dense_reward(distance)
        return sparse_reward(distance, self.tolerance)

    def _observe(self, diverged: np.ndarray) -> tuple[Arrays, np.ndarray, Arrays]:
        """Observation, reward and info, each over the whole batch."""
        observation, info = self.batch.observe()
        distance = goal_distance(observation["achieved_goal"], observation["desired_goal"])
        info["is_success"] = distance <= self.tolerance
        info["diverged"] = diverged
        if self._eyes:
            info["achieved_goal"] = observation.pop("achieved_goal")
            observation |= self._eyes.look()
        return observation, self._reward(distance), info

    def _single_spaces(self) -> tuple[spaces.Dict, spaces.Box]:
        observation, _ = self.batch.observe()
        boxes: dict[str, spaces.Space] = {
            key: spaces.Box(-_OBSERVATION_BOUND, _OBSERVATION_BOUND, rows.shape[1:], np.float32)
            for key, rows in observation.items()
        }
        if self._eyes:
            del boxes["achieved_goal"]
            boxes |= self._eyes.spaces
        return spaces.Dict(boxes), spaces.Box(-1, 1, (4 + self.task.arm.turns_wrist,), np.float32)
