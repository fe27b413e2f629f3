"""The policy or expert that a command's SOURCE names, and the env that it acts in."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated

from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv
from tyro.conf import Positional, arg

import rlmanip
from rlmanip import wrappers
from rlmanip.analysis.demonstrations import Act
from rlmanip.errors import UsageError, one_line
from rlmanip.policy import Policy, load_policy
from rlmanip.training.env_kwargs import EnvKwargs, fit_to_env
from rlmanip.training.envs import add_sensor, find_spec, make_plain, make_single
from rlmanip.training.evaluation import EVALUATION_SEED
from rlmanip.training.imperfections import DelaySteps, Deviations
from rlmanip.training.ranges import Range, check_ranges
from rlmanip.training.trusted_imports import check_imports_were_typed
from rlmanip.wrappers.layers import single_space


@dataclasses.dataclass
class ActorFlags:
    source: Annotated[Positional[str], arg(metavar="SOURCE")]
    """a run folder, a policy file, or an env id for the policy that ships with it"""
    expert: bool = False
    """use the env's scripted expert instead of a policy"""
    env_id: str | None = None
    """the env to act in; another env than the policy's does not get the policy's env arguments"""
    env_kwargs: EnvKwargs = dataclasses.field(default_factory=dict)
    """env arguments, which override the policy's: key=value pairs, or one JSON object"""
    seed: Annotated[int, Range(0, 2**63)] = EVALUATION_SEED
    """the first episode's seed; no run trains on the default"""
    action_delay: DelaySteps = 0
    """steps by which actions arrive late, or a range to draw from; a run's own is not applied"""
    sensor_noise: Deviations = dataclasses.field(default_factory=dict)
    """noise at each step, by an observation part's name, pattern or unit: m=0.003 rad=0.02"""
    sensor_bias: Deviations = dataclasses.field(default_factory=dict)
    """likewise, an error that is drawn once per episode"""


class Actor:
    """Makes envs for a source. Each comes with the function that acts in it."""

    def __init__(self, flags: ActorFlags):
        check_ranges(flags)
        self.flags = flags
        self.policy = policy = _load(flags)
        self.env_id = flags.env_id or (policy.env_id if policy else flags.source.strip())
        self.sensor = policy.sensor if policy else None
        saved_kwargs = {}
        name = self.env_id.rpartition(":")[2].strip()  # without the module that registers it
        if policy and name == policy.env_id.rpartition(":")[2].strip():
            saved_kwargs = policy.env_kwargs
            check_imports_were_typed(self.env_id, saved_kwargs, flags.env_id, flags.env_kwargs)
        self.env_kwargs = saved_kwargs | fit_to_env(self.env_id, flags.env_kwargs)

    def make_env(self, **required_kwargs: str) -> tuple[Env, Act]:
        for key, value in required_kwargs.items():
            if self.flags.env_kwargs.get(key, value) != value:
                raise UsageError(f"this command needs {key}={value}, not {self.env_kwargs[key]}")
        return self._try_out(make_single(self.env_id, self.env_kwargs | required_kwargs))

    def make_envs(self, num_envs: int) -> tuple[VectorEnv, Act]:
        return self._try_out(make_plain(self.env_id, self.env_kwargs, num_envs))

    def _add_imperfections[EnvType: (Env, VectorEnv)](self, env: EnvType) -> EnvType:
        flags = self.flags
        forms = wrappers.vector if isinstance(env, VectorEnv) else wrappers
        if flags.action_delay:
            env = forms.ActionDelay(env, flags.action_delay)
        if flags.sensor_noise or flags.sensor_bias:
            env = forms.SensorNoise(env, flags.sensor_noise, flags.sensor_bias)
        return env

    def _try_out[EnvType: (Env, VectorEnv)](self, env: EnvType) -> tuple[EnvType, Act]:
        """Choose one action, so that a policy that does not fit the env fails at the start."""
        try:
            env = add_sensor(self._add_imperfections(env), self.sensor)
            act: Act = rlmanip.expert(env) if self.flags.expert or not self.policy else self.policy
            space = single_space(env, "observation")
            states = act.num_states if isinstance(act, Policy) else None
            if isinstance(space, spaces.Discrete) and states not in (None, space.n):
                raise ValueError(f"the policy knows {states} states, and this env has {space.n}")
            shape = act(env.reset(seed=self.flags.seed)[0]).shape
            if shape != env.action_space.shape:
                raise ValueError(f"its actions have shape {shape}, not {env.action_space.shape}")
        except (RuntimeError, TypeError, ValueError) as error:
            env.close()
            raise UsageError(f"cannot act in {self.env_id}: {one_line(error)}") from None
        return env, act


def _load(flags: ActorFlags) -> Policy | None:
    """None if the source is an env id whose expert is to act."""
    source = flags.source
    is_id = re.search(r"-v\d+\s*$", source) and not Path(source).expanduser().exists()
    if is_id:
        source = find_spec(source).id
        if flags.expert:
            return None
        if not source.startswith(("RLManip/Fetch", "RLManip/Panda")):
            raise UsageError(f"no policy ships for {source}: give a run folder or policy file")
    try:
        return load_policy(source)
    except (OSError, ValueError) as error:
        hint = ". To play episodes with its expert, add --expert" if is_id else ""
        raise UsageError(f"{error}{hint}") from None
