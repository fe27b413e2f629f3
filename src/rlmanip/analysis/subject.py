"""The env that `rlmanip check` looks at."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, cast

import gymnasium

from rlmanip.envs.task import Task
from rlmanip.envs.task_loading import load_task
from rlmanip.envs.vector import RobotVectorEnv
from rlmanip.training import envs as making


class Subject(NamedTuple):
    env_id: str
    arguments: Mapping[str, object]

    def make(self, **more: object) -> gymnasium.Env:
        return making.make_single(self.env_id, {**self.arguments, **more})

    def make_batch(self, count: int, **more: object) -> RobotVectorEnv:
        arguments = {**self.arguments, **more}
        return cast(RobotVectorEnv, making.make_plain(self.env_id, arguments, count))

    def make_task(self) -> Task:
        """The task alone, which exists even where its robot cannot start."""
        arguments = dict(making.find_spec(self.env_id).kwargs)
        arguments.update(self.arguments)
        task_class = load_task(arguments["task"])
        names = {field.name for field in dataclasses.fields(task_class)}
        return task_class(**{name: arguments[name] for name in names & arguments.keys()})


class FaultError(Exception):
    """What a check has found."""


class SkippedError(Exception):
    """Why a check does not apply."""
