"""What the single and the vector env share: arguments, spaces, the goal interface, pickling."""

import contextlib
import dataclasses
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ClosedEnvironmentError
from numpy.typing import ArrayLike

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.eyes import Eyes
from rlmanip.envs.goals import (
    DENSE_BOUNDS,
    SPARSE_BOUNDS,
    dense_reward,
    distance_between,
    goal_distance,
    sparse_reward,
)
from rlmanip.envs.rendering import Renderer
from rlmanip.envs.robot import CONTROL_PERIOD
from rlmanip.envs.settings import RENDER_MODES, SETTINGS, split_arguments
from rlmanip.envs.stock_attributes import RENAMED, REPLACED
from rlmanip.envs.task import Arrays
from rlmanip.envs.task_loading import RESERVED_NAMES, load_task
from rlmanip.envs.validation import read_rows
from rlmanip.registration import DEFAULT_TIME_LIMIT

METADATA: dict[str, Any] = {
    "render_modes": list(RENDER_MODES),
    "render_fps": round(1 / CONTROL_PERIOD),
}

# Far beyond anything in reach. Gymnasium's checker warns about infinite bounds.
_OBSERVATION_BOUND = 1e4
_READABLE_NAMES = {*SETTINGS, *RENAMED, *RENAMED.values(), *REPLACED} - {"render_mode"}
_ARGUMENT_NAMES = {*_READABLE_NAMES, *RESERVED_NAMES}
_REBUILT_IN_A_COPY = ("task", "batch", "_renderer", "_eyes")


class TaskEnv:
    """A goal env over an `EpisodeBatch`.

    Setting an attribute that is named after an argument either takes effect or is refused.
    """

    spec: EnvSpec | None
    _arguments: dict[str, Any]  # of the subclass's constructor

    def __init__(self, task: str, num_envs: int, num_threads: int, arguments: Mapping[str, Any]):
        task_object, self.settings = split_arguments(load_task(task), arguments)
        self.render_mode = self.settings.render_mode
        self.batch = EpisodeBatch(task_object, self.settings.physics, num_envs, num_threads)
        self.observation_layout = self.batch.layout
        self._renderer = Renderer(self.batch, self.settings)
        self._eyes = Eyes(self.batch, cameras) if (cameras := task_object.cameras) else None
        self._adjusted: dict[str, object] = {}  # fields of the task that were set on this env
        self.task = task_object  # last: from here on, writes to attributes are looked at

    @property
    def dt(self) -> float:
        """The seconds that a step lasts."""
        return CONTROL_PERIOD

    @property
    def reward_bounds(self) -> tuple[float, float]:
        return DENSE_BOUNDS if self.settings.reward_type == "dense" else SPARSE_BOUNDS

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
        self.batch.set_state(state)
        adjusted = dict(state.get("adjusted", {}))
        original = {name: self.batch.setup[name] for name in self._adjusted}
        for name, value in (original | adjusted).items():
            self._change_task(name, value)
        self._adjusted = adjusted

    def __setattr__(self, name: str, value: object) -> None:
        if not self._is_argument(name):
            super().__setattr__(name, value)
            return
        argument = RENAMED.get(name, name)
        if argument in self.task.adjustable:
            self._change_task(argument, value)
            self._adjusted[argument] = value
        elif argument in SETTINGS and argument not in ("physics", *self.task.arguments):
            self._change_settings(argument, value)
        else:
            self._check_was_not_replaced(name)
            raise AttributeError(
                f"{name} is fixed once the env is made: pass {name}=... to make or make_vec"
            )

    def __getstate__(self) -> dict[str, Any]:
        """A MuJoCo batch cannot be pickled, so a copy is built anew and given this state."""
        attributes = {k: v for k, v in vars(self).items() if k not in _REBUILT_IN_A_COPY}
        return {"attributes": attributes, "state": self.get_state()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        type(self).__init__(self, **saved["attributes"]["_arguments"])
        vars(self).update(saved["attributes"])
        self._renderer = Renderer(self.batch, self.settings)
        self.set_state(saved["state"])

    def compute_reward(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> np.ndarray:
        """The reward that `step` returns for these goals, which may have leading batch axes."""
        distance = goal_distance(achieved_goal, desired_goal)
        return self._reward(distance, distance <= self.task.tolerance)

    def compute_terminated(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> np.ndarray:
        if self.settings.terminate_on_success:
            return goal_distance(achieved_goal, desired_goal) <= self.task.tolerance
        return self.compute_truncated(achieved_goal, desired_goal)

    def compute_truncated(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> np.ndarray:
        """All false: only the time limit and divergence truncate, and neither depends on a goal."""
        return np.zeros(np.broadcast(achieved_goal, desired_goal).shape[:-1], bool)[()]

    def _check_open(self) -> None:
        if not hasattr(self, "batch"):
            raise ClosedEnvironmentError("this env has been closed: make another")

    def _read_argument(self, name: str) -> Any:
        argument = RENAMED.get(name, name)
        if argument in self.task.__dataclass_fields__:
            return getattr(self.task, argument)
        self._check_was_not_replaced(name)
        return getattr(self.settings, argument)

    def _is_argument(self, name: str) -> bool:
        """Whether to set `name` is to ask for another env, and not just to store something."""
        attributes = self.__dict__
        if "task" not in attributes:
            return False
        if name in _ARGUMENT_NAMES:
            return not getattr(getattr(type(self), name, None), "fset", None)  # which sees to it
        return name not in attributes and name in self.task.arguments and name not in dir(self)

    def _check_was_not_replaced(self, name: str) -> None:
        if name in REPLACED:
            raise AttributeError(f"RLManip has no {name}, as Fetch v4 does: {REPLACED[name]}")
        argument = RENAMED.get(name, name)
        if argument in RENAMED.values() and argument not in self.task.arguments:
            raise AttributeError(
                f"{type(self.task).__name__} has no {argument}, for which v4 has a range: "
                "use reset(options=...), or override the task's sample_start"
            )

    def _change_task(self, name: str, value: Any) -> None:
        vars(self)["task"] = self.batch.task = dataclasses.replace(self.task, **{name: value})
        self._note_in_spec(name, value)

    def _change_settings(self, name: str, value: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **{name: value})
        vars(self)["render_mode"] = self.settings.render_mode
        if name not in ("reward_type", "terminate_on_success"):
            self._renderer.close()
            self._renderer = Renderer(self.batch, self.settings)
        self._note_in_spec(name, value)

    def _note_in_spec(self, name: str, value: object) -> None:
        """So that `gymnasium.make(env.spec)`, and a Minari data set, get this env."""
        if self.spec:
            plain = value.item() if isinstance(value, np.generic) else value
            self.spec = dataclasses.replace(self.spec, kwargs=self.spec.kwargs | {name: plain})

    def _set_goal(self, goal: ArrayLike) -> None:
        rows = read_rows("goal", goal, len(self.batch.goal), len(self.batch.goal[0]))
        if not np.isfinite(rows).all():
            raise ValueError(f"goal must be finite, not {goal!r}")
        self.batch.goal = rows.astype(np.float32)

    def _close_renderers(self) -> None:
        self._renderer.close()
        if self._eyes:
            self._eyes.close()

    def _reward(self, distance: np.ndarray, is_success: np.ndarray) -> np.ndarray:
        if self.settings.reward_type == "dense":
            return dense_reward(distance)
        return sparse_reward(is_success)

    def _observe(self, diverged: np.ndarray) -> tuple[Arrays, np.ndarray, Arrays]:
        """Observation, reward and info, each over the whole batch."""
        observation, info = self.batch.observe()
        distance = distance_between(observation["achieved_goal"], observation["desired_goal"])
        info["is_success"] = distance <= self.task.tolerance
        info["diverged"] = diverged
        if self._eyes:
            info["achieved_goal"] = observation.pop("achieved_goal")
            observation |= self._eyes.look()
        return observation, self._reward(distance, info["is_success"]), info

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


# Properties, because a `__getattr__` would slow down every other attribute, and so each step.
for _name in _READABLE_NAMES:
    setattr(TaskEnv, _name, property(operator.methodcaller("_read_argument", _name)))
