"""Who acts, and in which env: what `play`, `video`, `eval` and `record` share."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from tyro.conf import Positional

import rlmanip
from rlmanip.errors import UsageError
from rlmanip.experiment import making
from rlmanip.experiment.evaluation import EVALUATION_SEED
from rlmanip.experiment.flags import EnvKwargs, check_ranges, limited
from rlmanip.policy import Policy, load_policy


@dataclasses.dataclass
class Actor:
    source: Positional[str]
    """a run folder, a policy file, or an env id for the policy that ships with it"""
    expert: bool = False
    """let the env's scripted expert act instead"""
    env_id: str | None = None
    """act in this env, and not in the policy's own"""
    env_kwargs: EnvKwargs = dataclasses.field(default_factory=dict)
    """env arguments, over the policy's own: key=value pairs, or one JSON object"""
    seed: int = limited(EVALUATION_SEED, 0, 2**63)
    """of the first episode; the default is never trained on"""

    def prepare(
        self, num_envs: int | None = None, **arguments: Any
    ) -> tuple[Any, Callable[..., Any]]:
        """A single env, or `num_envs` of them, and the function that acts in it.

        Afterwards, `setup` holds that env's id and arguments.
        """
        check_ranges(self)
        policy = self._load()
        env_id = self.env_id or (policy.env_id if policy else self.source)
        own = policy.env_kwargs if policy and not self.env_id else {}
        self.setup = {"env_id": env_id, "env_kwargs": own | self.env_kwargs}
        arguments = own | self.env_kwargs | arguments
        if num_envs is None:
            env: gymnasium.Env | VectorEnv = making.make_single(env_id, arguments)
        else:
            env = making.make_plain(env_id, arguments, num_envs)
        env = making.add_sensor(env, policy.sensor if policy else None)
        try:
            act = rlmanip.expert(env) if self.expert or not policy else policy
            action = act(env.reset(seed=self.seed)[0])
            if action.shape != env.action_space.shape:
                raise ValueError(
                    f"its actions have shape {action.shape}, not {env.action_space.shape}"
                )
        except (NotImplementedError, RuntimeError, ValueError) as error:
            env.close()
            raise UsageError(f"cannot act in {env_id}: {error}") from None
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
