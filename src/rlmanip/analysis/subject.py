"""The env that `rlmanip check` looks at."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rlmanip.training import envs as making


class Subject(NamedTuple):
    env_id: str
    arguments: Mapping[str, Any]

    def make(self, **more: Any) -> Any:
        return making.make_single(self.env_id, {**self.arguments, **more})

    def make_batch(self, count: int, **more: Any) -> Any:
        return making.make_plain(self.env_id, {**self.arguments, **more}, count)


class FaultError(Exception):
    """What a check has found."""


class SkippedError(Exception):
    """Why a check does not apply."""
