"""RLManip's batched simulation as a Stable-Baselines3 `VecEnv`. Only this module imports SB3."""

import functools
import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

import rlmanip.wrappers
from rlmanip.errors import UsageError
from rlmanip.registration import VECTOR_ENTRY_POINT
from rlmanip.wrappers.aliases import Info
from rlmanip.wrappers.hindsight.reward_check import PaidRewards
from rlmanip.wrappers.infos import InfoBatch, numeric_entries
from rlmanip.wrappers.layers import layers, reward_for


def make_vec_env(
    env_id: str,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    wrappers: Iterable[Callable[[VectorEnv], VectorEnv]] = (),
    env_kwargs: Mapping[str, object] | None = None,
    monitor_dir: str | Path | None = None,
    **arguments: Any,
) -> VecMonitor:
    """`n_envs` copies of an RLManip env in one simulation, with episode statistics.

    Args:
        wrappers: vector wrappers, innermost first. Each is called with the env.
        env_kwargs: arguments for the env, which may also be given directly.
        monitor_dir: a folder for `monitor.csv`.
    """
    repeated = arguments.keys() & (env_kwargs or {}).keys()
    if repeated:
        raise UsageError(f"{repeated.pop()} is given both directly and in env_kwargs")
    arguments = {**(env_kwargs or {}), **arguments}
    if "autoreset_mode" in arguments:
        raise UsageError("a VecEnv resets its envs itself: leave autoreset_mode out")
    module, _, name = env_id.rpartition(":")
    importlib.import_module(module or "rlmanip")
    if gymnasium.spec(name).vector_entry_point != VECTOR_ENTRY_POINT:
        raise UsageError(f"{env_id} is not an RLManip env: use Stable-Baselines3's make_vec_env")
    # With autoreset off, Gymnasium's observation wrappers work too.
    envs = gymnasium.make_vec(env_id, n_envs, autoreset_mode=AutoresetMode.DISABLED, **arguments)
    for wrapper in wrappers:
        envs = _wrap(envs, wrapper)
    adapter = BatchedVecEnv(envs)
    adapter.seed(seed)
    log = None if monitor_dir is None else str(Path(monitor_dir, "monitor.csv"))
    return VecMonitor(adapter, log)


def _wrap(envs: VectorEnv, wrapper: Callable[[VectorEnv], VectorEnv]) -> VectorEnv:
    """Takes a wrapper of single envs for its vector form."""
    kind: Any = wrapper.func if isinstance(wrapper, functools.partial) else wrapper
    name = getattr(kind, "__name__", repr(kind))
    if name == "NormalizeObservation":
        raise UsageError(
            "Gymnasium's NormalizeObservation cannot follow the resets of a VecEnv: wrap the "
            "result of make_vec_env in Stable-Baselines3's VecNormalize instead"
        )
    if isinstance(kind, type) and issubclass(kind, gymnasium.Wrapper):
        kind = _vector_form(kind)
        if kind is None:
            raise UsageError(
                f"{name} wraps single envs, and these are one simulation: use a vector wrapper, "
                "or one of Stable-Baselines3's, such as VecFrameStack, on the result"
            )
    if isinstance(wrapper, functools.partial):
        return kind(envs, *wrapper.args, **wrapper.keywords)
    return kind(envs)


def _vector_form(wrapper: type) -> type | None:
    for package in (rlmanip.wrappers, gymnasium.wrappers):
        if getattr(package, wrapper.__name__, None) is wrapper:
            return getattr(package.vector, wrapper.__name__, None)
    return None


class BatchedVecEnv(VecEnv):
    """Drives a vector env whose autoreset is disabled. Its envs share their attributes."""

    def __init__(self, envs: VectorEnv):
        self.vector_env = envs
        self.spec = envs.spec
        self._latest_step: tuple[VecEnvObs, np.ndarray, Info] | None = None
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = self.metadata | {"render_fps": envs.metadata["render_fps"]}

    def reset(self) -> VecEnvObs:
        are_options_alike = len({repr(options) for options in self._options}) == 1
        observation = self._reset(None, self._seeds, self._options[0] if are_options_alike else {})
        for index, options in enumerate(self._options):
            if options and not are_options_alike:
                observation = self._reset(np.arange(self.num_envs) == index, self._seeds, options)
        self._reset_seeds()
        self._reset_options()
        return observation

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, terminated, truncated, info = self.vector_env.step(self._actions)
        self._latest_step = observation, reward, info
        info = info | {"TimeLimit.truncated": truncated & ~terminated}
        infos = _split(info, self.num_envs)
        ended = terminated | truncated
        for index in np.flatnonzero(ended).tolist():
            infos[index]["terminal_observation"] = (
                {key: rows[index] for key, rows in observation.items()}
                if isinstance(observation, dict)
                else observation[index]
            )
        if ended.any():
            observation = self._reset(ended, None, {})
        return observation, reward.astype(np.float32), ended, infos

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[np.ndarray]:
        return self.vector_env.render()  # type: ignore[return-value]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = getattr(self._owner(attr_name), attr_name)
        if attr_name == "goal":  # the one attribute that each env has for itself
            return [value[index] for index in self._get_indices(indices)]
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        self._check_all(f"set {attr_name}", indices)
        setattr(self._owner(attr_name), attr_name, value)
        self._latest_step = None  # a new tolerance scores it differently

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list:
        if method_name == "get_wrapper_attr":
            return self.get_attr(args[0], indices)
        if method_name == "set_wrapper_attr":
            self.set_attr(args[0], args[1], indices)
            return [True for _ in self._get_indices(indices)]
        if not method_name.startswith("compute_"):  # those are pure
            self._check_all(f"call {method_name}", indices)
        if method_name == "compute_reward":
            self._check_latest_rewards()
            result = reward_for(self.vector_env, *args, **kwargs)
        else:
            result = getattr(self._owner(method_name), method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        wanted = _vector_form(wrapper_class) or wrapper_class
        found = any(isinstance(layer, wanted) for layer in layers(self.vector_env))
        return [found for _ in self._get_indices(indices)]

    def _reset(self, mask: np.ndarray | None, seeds: Any, options: Info) -> VecEnvObs:
        options = options if mask is None else options | {"reset_mask": mask}
        observation, info = self.vector_env.reset(seed=seeds, options=options)
        for index, reset_info in enumerate(_split(info, self.num_envs)):
            if mask is None or mask[index]:
                self.reset_infos[index] = reset_info
        return observation

    def _check_latest_rewards(self) -> None:
        """HER would mix the rewards that were paid with others that it computes here."""
        if self._latest_step is None:
            return
        observation, reward, info = self._latest_step
        self._latest_step = None
        if isinstance(observation, dict) and "achieved_goal" in observation:
            goals = observation["achieved_goal"], observation["desired_goal"]
            infos = InfoBatch(numeric_entries(info), self.num_envs)
            PaidRewards(*goals, infos, reward).check(self.vector_env)

    def _owner(self, name: str) -> object:
        owners = (layer for layer in layers(self.vector_env) if hasattr(layer, name))
        return next(owners, self.vector_env.unwrapped)

    def _check_all(self, operation: str, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise UsageError(
                f"the envs are one simulation: {operation} for all of them, or for none"
            )


def _split(info: Info, count: int) -> list[Info]:
    """One dict per env, with a single env's Python numbers. DictInfoToList gives NumPy's."""
    infos: list[Info] = [{} for _ in range(count)]
    for key, values in info.items():
        if key.startswith("_"):
            continue
        if isinstance(values, dict):
            values = _split(values, count)
        elif values.ndim == 1:
            values = values.tolist()
        for index in np.flatnonzero(info.get("_" + key, np.ones(count))).tolist():
            infos[index][key] = values[index]
    return infos
