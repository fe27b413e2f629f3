"""An env's arguments as its attributes. To set one either takes effect or is refused."""

import dataclasses
import operator
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.rendering.renderer import Renderer
from rlmanip.envs.robots.fetch.stock_attributes import RENAMED, REPLACED
from rlmanip.envs.settings import SETTINGS, Settings
from rlmanip.envs.task import Task
from rlmanip.envs.task_loading import RESERVED_NAMES

_READABLE_NAMES = {*SETTINGS, *RENAMED, *RENAMED.values(), *REPLACED} - {"render_mode"}
_RULES = ("compute_reward", "compute_terminated", "compute_truncated")
_ARGUMENT_NAMES = {*_READABLE_NAMES, *RESERVED_NAMES, *_RULES}


class ArgumentAttributes:
    spec: EnvSpec | None

    def __init__(self, batch: EpisodeBatch, settings: Settings):
        self.batch = batch
        self.settings = settings
        self.render_mode = settings.render_mode
        self._renderer = Renderer(batch, settings)
        self._adjusted: dict[str, object] = {}  # fields of the task that were set on this env
        self.task: Task = batch.task  # last: from here on, writes are looked at

    def __setattr__(self, name: str, value: object) -> None:
        if not self._is_argument(name):
            super().__setattr__(name, value)
            return
        argument = RENAMED.get(name, name)
        if argument in self.task.adjustable:
            self._change_task(argument, value)
        elif argument in SETTINGS and argument not in ("physics", *self.task.arguments):
            self._change_settings(argument, value)
        else:
            self._check_exists(name)
            raise AttributeError(
                f"{name} is fixed once the env is made: pass {name}=... to make or make_vec"
            )

    def _read_argument(self, name: str) -> object:
        argument = RENAMED.get(name, name)
        if argument in self.task.__dataclass_fields__:
            return getattr(self.task, argument)
        self._check_exists(name)
        return getattr(self.settings, argument)

    def _is_argument(self, name: str) -> bool:
        """Whether to set `name` is to ask for another env, and not just to store something."""
        attributes = vars(self)
        if "task" not in attributes:
            return False
        if name in _ARGUMENT_NAMES:
            has_own_setter = getattr(getattr(type(self), name, None), "fset", None)
            return not has_own_setter
        return name not in attributes and name in self.task.arguments and name not in dir(self)

    def _check_exists(self, name: str) -> None:
        if name in _RULES:
            raise AttributeError(
                f"step would not call another {name}: define it on a wrapper, with a step that "
                "uses it, as rlmanip.wrappers.DenseReward does"
            )
        if name in REPLACED:
            raise AttributeError(f"RLManip does not have Fetch v4's {name}: {REPLACED[name]}")
        argument = RENAMED.get(name, name)
        if argument in RENAMED.values() and argument not in self.task.arguments:
            raise AttributeError(
                f"{type(self.task).__name__} has no {argument}, for which v4 has a range: "
                "use reset(options=...), or override the task's sample_start"
            )

    def _change_task(self, name: str, value: Any) -> None:
        self.batch.task = dataclasses.replace(self.task, **{name: value})
        vars(self)["task"] = self.batch.task
        self._adjusted[name] = value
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


# Properties, because a `__getattr__` would slow down every other attribute, and so each step.
for _name in _READABLE_NAMES:
    setattr(ArgumentAttributes, _name, property(operator.methodcaller("_read_argument", _name)))
