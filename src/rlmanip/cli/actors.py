"""Who acts, and in which env: what `play`, `video`, `eval` and `record` share."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import gymnasium
from gymnasium.vector import VectorEnv
from tyro.conf import Positional

import rlmanip
from rlmanip.errors import UsageError, one_line
from rlmanip.policy import Policy, load_policy
from rlmanip.training import envs as making
from rlmanip.training.env_kwargs import EnvKwargs, fit_to_env
from rlmanip.training.evaluation import EVALUATION_SEED
from rlmanip.training.ranges import Range, check_ranges
from rlmanip.training.trusted_imports import check_imports_were_typed
from rlmanip.wrappers.layers import single_space


@dataclasses.dataclass
class Actor:
    source: Positional[str]
    """a run folder, a policy file, or an env id for the policy that ships with it"""
    expert: bool = False
    """let the env's scripted expert act instead"""
    env_id: str | None = None
    """act in this env; in another than the policy's own, without the policy's env arguments"""
    env_kwargs: EnvKwargs = dataclasses.field(default_factory=dict)
    """env arguments, over the policy's own: key=value pairs, or one JSON object"""
    seed: Annotated[int, Range(0, 2**63)] = EVALUATION_SEED
    """of the first episode; the default is never trained on"""

    def prepare(
        self, num_envs: int | None = None, **arguments: Any
    ) -> tuple[Any, Callable[..., Any]]:
        """A single env, or `num_envs` of them, and the function that acts in it.

        Afterwards, `setup` holds that env's id, arguments and sensor.
        """
        check_ranges(self)
        policy = self._load()
        env_id = self.env_id or (policy.env_id if policy else self.source)
        own = {}
        if policy and _bare(env_id) == _bare(policy.env_id):
            own = policy.env_kwargs
            check_imports_were_typed(env_id, own, self.env_id, self.env_kwargs)
        typed = fit_to_env(env_id, self.env_kwargs)
        for key in typed.keys() & arguments.keys():
            if typed[key] != arguments[key]:
                raise UsageError(f"this command needs {key}={arguments[key]}, not {typed[key]}")
        sensor = policy.sensor if policy else None
        self.setup = {"env_id": env_id, "env_kwargs": own | typed, "sensor": sensor}
        arguments = own | typed | arguments
        if num_envs is None:
            env: gymnasium.Env | VectorEnv = making.make_single(env_id, arguments)
        else:
            env = making.make_plain(env_id, arguments, num_envs)
        try:
            env = making.add_sensor(env, sensor)
            act = rlmanip.expert(env) if self.expert or not policy else policy
            if isinstance(act, Policy):
                _check_states(act, single_space(env, "observation"))
            action = act(env.reset(seed=self.seed)[0])
            if action.shape != env.action_space.shape:
                raise ValueError(
                    f"its actions have shape {action.shape}, not {env.action_space.shape}"
                )
        except (NotImplementedError, RuntimeError, TypeError, ValueError) as error:
            env.close()
            raise UsageError(f"cannot act in {env_id}: {one_line(error)}") from None
        return env, act

    def _load(self) -> Policy | None:
        is_id = re.search(r"-v\d+\s*$", self.source) and not Path(self.source).expanduser().exists()
        if is_id:
            name = making.find_spec(self.source).id
            self.source = self.source if ":" in self.source else name
            if self.expert:
                return None
            if not name.startswith("RLManip/Fetch"):
                raise UsageError(f"no policy ships for {name}: give a run folder or policy file")
        try:
            return load_policy(self.source)
        except (OSError, ValueError) as error:
            hint = ". For its expert, add --expert" if is_id else ""
            raise UsageError(f"{error}{hint}") from None


def _check_states(policy: Policy, space: gymnasium.Space) -> None:
    if isinstance(space, gymnasium.spaces.Discrete) and policy.num_states not in (None, space.n):
        raise ValueError(f"the policy knows {policy.num_states} states, and this env has {space.n}")


def _bare(env_id: str) -> str:
    """Without the module that registers it."""
    return env_id.strip().rpartition(":")[2]
