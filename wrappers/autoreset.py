"""Untangles Gymnasium's three autoreset modes, once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.core import ObsType
from gymnasium.vector import AutoresetMode, VectorEnv

from rlmanip.envs.vector import RobotVectorEnv
from rlmanip.wrappers.aliases import AnyEnv, Info, Options
from rlmanip.wrappers.layers import single_autoreset

_FINAL_KEYS = ("final_obs", "_final_obs", "final_info", "_final_info")


class Outcome[Observation](NamedTuple):
    """What each env's action led to, as if no env had been reset."""

    observation: Observation
    info: Info
    is_transition: np.ndarray  # false where the step only reset the env


class OutcomeReader:
    """Follows an env. Show it every reset, and every step as a batch.

    Args:
        may_keep_env: whether to ask an RLManip env which of its episodes stepped, which stays
            right when `set_state` moves it.
    """

    def __init__(self, envs: AnyEnv, may_keep_env: bool = True):
        mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if isinstance(envs, VectorEnv):
            self._resets_on_next_step = mode is AutoresetMode.NEXT_STEP
        else:
            self._resets_on_next_step = single_autoreset(envs) is not None
        self.about_to_reset = np.zeros(getattr(envs, "num_envs", 1), bool)
        core = envs.unwrapped
        self._env = core if may_keep_env and isinstance(core, RobotVectorEnv) else None

    def reset(self, mask: np.ndarray | None = None) -> None:
        self.about_to_reset[slice(None) if mask is None else mask] = False

    def read(self, observation: ObsType, ended: np.ndarray, info: Info) -> Outcome[ObsType]:
        is_transition = self._env.acted if self._env else ~self.about_to_reset
        self.about_to_reset = ended & self._resets_on_next_step
        if "final_obs" in info:
            mask = info["_final_obs"]
            observation = _with_rows(observation, mask, info["final_obs"][mask])
            info = _with_final_entries(info, info["final_info"], mask)
        return Outcome(observation, info, is_transition)


def reset_mask(options: Options) -> np.ndarray | None:
    """The envs that a reset is for; None for all. Read it first: SyncVectorEnv removes it."""
    return (options or {}).get("reset_mask")


def _with_rows(batch: Any, mask: np.ndarray, rows: Sequence[Any]) -> Any:
    """A copy of a batch from any space, with these envs' observations replaced."""
    if isinstance(batch, Mapping):
        return {key: _with_rows(batch[key], mask, [row[key] for row in rows]) for key in batch}
    if isinstance(batch, tuple):
        return tuple(
            _with_rows(part, mask, [row[i] for row in rows]) for i, part in enumerate(batch)
        )
    batch = batch.copy()
    batch[mask] = np.array(list(rows))
    return batch


def _with_final_entries(info: Info, final: Info, mask: np.ndarray) -> Info:
    """For the envs in `mask`, `info` is their next episode's. None of that may show through."""
    merged = dict(final)
    for key, values in info.items():
        if key in _FINAL_KEYS:
            continue
        if isinstance(values, dict):
            merged[key] = _with_final_entries(values, final.get(key, {}), mask)
        else:
            last = final[key] if key in final else np.zeros_like(values)
            merged[key] = np.where(mask, last.T, values.T).T
    return merged
