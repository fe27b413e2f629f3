"""The env that `rlmanip check` looks at."""

from collections.abc import Mapping
from typing import NamedTuple, cast

import gymnasium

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


class FaultError(Exception):
    """What a check has found."""


class SkippedError(Exception):
    """Why a check does not apply."""
