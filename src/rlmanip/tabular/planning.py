"""The flags and runs of the planners, which read an env's table and take no steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.errors import UsageError
from rlmanip.tabular.run import TabularRun
from rlmanip.training.envs import find_spec
from rlmanip.training.flags import RunFlags, limited
from rlmanip.training.training_envs import TrainingEnvs
from rlmanip.training.transition_model import Model
from rlmanip.wrappers.layers import layers


@dataclass
class PlannerFlags(RunFlags):
    env_id: str = "FrozenLake-v1"
    """an env that exposes its transitions as P; module:Id imports a module first"""
    gamma: float = limited(1.0, 0, 1)
    """discount factor"""
    theta: float = limited(1e-8, 1e-15)
    """stop once no value changes by more than this"""
    max_sweeps: int = limited(200_000, 1)
    """give up after this many sweeps"""
    show_sweeps: bool = False
    """print every sweep, and draw sweeps 1 to 8, 16, 32, ... into sweeps/ in the run folder"""


class PlanningRun(TabularRun):
    """A script calls `sweep` as it goes.

    Attributes:
        model: the env's transitions and rewards.
    """

    _args: PlannerFlags

    def __init__(self, args: PlannerFlags):
        super().__init__(args, steps=0, num_envs=1)
        self.model, self._sweeps = Model(self._core.P), 0

    def sweep(self, values: np.ndarray, policy: np.ndarray) -> None:
        self._sweeps = count = self._sweeps + 1
        if count > self._args.max_sweeps:
            raise UsageError(
                f"the values still change after {count - 1:,} sweeps. If rewards can go on for "
                "ever, use a --gamma below 1; otherwise raise --theta or --max-sweeps"
            )
        if self._args.show_sweeps:
            print(f"\nSweep {count}\n\n{self._grid.text(values, policy)}")
            if count <= 8 or count.bit_count() == 1:
                (folder := self.directory / "sweeps").mkdir(exist_ok=True)
                self._grid.draw(values, policy, f"sweep {count}", folder / f"{count:06}.png")

    def finish_plan(self, values: np.ndarray, policy: np.ndarray) -> dict[str, Any]:
        print(f"Converged in {self._sweeps:,} sweeps.")
        return self.finish(np.eye(self.model.num_actions)[policy], values)

    def _adapt(self, envs: VectorEnv, seed: int) -> TrainingEnvs:
        *_, core = layers(envs)
        both = envs.single_observation_space, envs.single_action_space
        is_numbered = all(isinstance(space, spaces.Discrete) and not space.start for space in both)
        if not (is_numbered and hasattr(getattr(core, "original", core), "P")):
            raise UsageError(
                f"a planner needs numbered states and their transitions as env.unwrapped.P, which "
                f"{find_spec(self._args.env_id).id} lacks. Try FrozenLake-v1, or q_learning.py."
            )
        return super()._adapt(envs, seed)
