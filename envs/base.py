"""What the single and the vector env share: arguments, spaces, the goal interface, pickling."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ClosedEnvironmentError
from numpy.typing import ArrayLike

from rlmanip.envs import goals
from rlmanip.envs.attributes import ArgumentAttributes
from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.rendering.cameras import CameraObserver
from rlmanip.envs.rendering.renderer import Renderer
from rlmanip.envs.settings import RENDER_MODES, split_arguments
from rlmanip.envs.sim.physics import MOCAP_PERIOD
from rlmanip.envs.task import Arrays
from rlmanip.envs.task_loading import load_task
from rlmanip.envs.validation import read_rows
from rlmanip.registration import DEFAULT_TIME_LIMIT


def _frame_rate(dt: float) -> float:
    """An int where it can be, as some video writers need."""
    rate = round(1 / dt, 2)
    return int(rate) if rate.is_integer() else float(rate)


METADATA: dict[str, object] = {
    "render_modes": list(RENDER_MODES),
    "render_fps": _frame_rate(MOCAP_PERIOD),
}

# Far beyond anything in reach. Gymnasium's checker warns about infinite bounds.
_OBSERVATION_BOUND = 1e4
_REBUILT_IN_A_COPY = ("task", "batch", "_renderer", "_cameras")


class TaskEnv(ArgumentAttributes):
    """A goal env over an `EpisodeBatch`."""

    metadata: dict[str, Any]
    _arguments: dict[str, Any]  # of the subclass's constructor

    def __init__(self, task: str, num_envs: int, num_threads: int, arguments: Mapping[str, object]):
        task_object, settings = split_arguments(load_task(task), arguments)
        batch = EpisodeBatch(task_object, settings.physics, num_envs, num_threads)
        self.observation_layout = batch.layout
        self.metadata = self.metadata | {"render_fps": _frame_rate(task_object.dt)}
        cameras = task_object.cameras
        self._cameras = CameraObserver(batch, cameras) if cameras else None
        super().__init__(batch, settings)

    @property
    def dt(self) -> float:
        """The seconds that a step lasts."""
        return self.task.dt

    @property
    def observation_units(self) -> dict[str, str]:
        """ "m" or "rad", for each part of the observation that is a position or an angle."""
        units = self.task.units | self.batch.controller.units
        return {name: units[name] for name in self.observation_layout if name in units}

    @property
    def reward_bounds(self) -> tuple[float, float]:
        return goals.DENSE_BOUNDS if self.settings.reward_type == "dense" else goals.SPARSE_BOUNDS

    @property
    def registered_time_limit(self) -> int:
        spec = gymnasium.registry.get(self.spec.id, self.spec) if self.spec else None
        return (spec and spec.max_episode_steps) or DEFAULT_TIME_LIMIT

    @contextlib.contextmanager
    def eased_by(self, curriculum: Curriculum) -> Iterator[None]:
        """Within this, starts get the curriculum's help."""
        self._check_open()
        self.batch.curriculum = curriculum
        try:
            yield
        finally:
            self.batch.curriculum = None

    def get_state(self) -> dict[str, Any]:
        """This env's part of `rlmanip.get_state`: all but its wrappers."""
        return self.batch.get_state() | {"adjusted": dict(self._adjusted)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.batch.set_state(state, free_fields=self._adjusted)
        setup = self.batch.setup | state["setup"]
        as_made = {name: setup[name] for name in self._adjusted}
        for name, value in (as_made | state.get("adjusted", {})).items():
            setattr(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A MuJoCo batch cannot be pickled, so a copy is built anew and given this state."""
        return {
            "arguments": self._arguments,
            "spec": self.spec,
            "attributes": {k: v for k, v in vars(self).items() if k not in _REBUILT_IN_A_COPY},
            "state": self.get_state(),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        type(self).__init__(self, **saved["arguments"])
        vars(self).update(saved.get("attributes", {}), spec=saved["spec"])
        self._renderer = Renderer(self.batch, self.settings)
        self.set_state(saved["state"])

    def compute_reward(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: object = None
    ) -> np.ndarray:
        """The reward that `step` returns for these goals, which may have leading batch axes."""
        distance = goals.goal_distance(achieved_goal, desired_goal)
        return self._reward(distance, distance <= self.task.tolerance)

    def compute_terminated(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: object = None
    ) -> np.ndarray:
        if self.settings.terminate_on_success:
            return goals.goal_distance(achieved_goal, desired_goal) <= self.task.tolerance
        return self.compute_truncated(achieved_goal, desired_goal)

    def compute_truncated(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: object = None
    ) -> np.ndarray:
        """All false: only the time limit and divergence truncate, and neither depends on a goal."""
        return np.zeros(np.broadcast(achieved_goal, desired_goal).shape[:-1], bool)[()]

    def _check_open(self) -> None:
        if not hasattr(self, "batch"):
            raise ClosedEnvironmentError("this env has been closed: make another")

    def _set_goal(self, goal: ArrayLike) -> None:
        rows = read_rows("goal", goal, len(self.batch.goal), len(self.batch.goal[0]))
        if not np.isfinite(rows).all():
            raise ValueError(f"goal must be finite, not {goal!r}")
        self.batch.goal = rows.astype(np.float32)

    def _close_renderers(self) -> None:
        self._renderer.close()
        if self._cameras:
            self._cameras.close()

    def _reward(self, distance: np.ndarray, is_success: np.ndarray) -> np.ndarray:
        if self.settings.reward_type == "dense":
            return goals.dense_reward(distance)
        return goals.sparse_reward(is_success)

    def _observe(self, diverged: np.ndarray) -> tuple[Arrays, np.ndarray, Arrays]:
        """Observation, reward and info, each over the whole batch."""
        observation, info = self.batch.observe()
        distance = goals.distance_between(observation["achieved_goal"], observation["desired_goal"])
        info["is_success"] = distance <= self.task.tolerance
        info["diverged"] = diverged
        if self._cameras:
            info["achieved_goal"] = observation.pop("achieved_goal")
            observation |= self._cameras.observe()
        return observation, self._reward(distance, info["is_success"]), info

    def _single_spaces(self) -> tuple[spaces.Dict, spaces.Box]:
        observation, _ = self.batch.observe()
        boxes: dict[str, spaces.Space] = {
            key: spaces.Box(-_OBSERVATION_BOUND, _OBSERVATION_BOUND, rows.shape[1:], np.float32)
            for key, rows in observation.items()
        }
        if self._cameras:
            del boxes["achieved_goal"]
            boxes |= self._cameras.spaces
        action_shape = (self.batch.controller.action_size,)
        return spaces.Dict(boxes), spaces.Box(-1, 1, action_shape, np.float32)
