from collections.abc import Collection

from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from rlmanip.wrappers.aliases import Options, Reset, VectorStep
from rlmanip.wrappers.hindsight.relabeller import Relabeller, RelabellerState
from rlmanip.wrappers.hindsight.ring import Strategy, Transitions
from rlmanip.wrappers.vector.base import BaseVectorWrapper


class HindsightRelabel(BaseVectorWrapper):
    """Passes steps through unchanged, and relabels each episode as it ends.

    The arguments are those of `rlmanip.wrappers.HindsightRelabel`.
    """

    def __init__(
        self,
        env: VectorEnv,
        strategy: Strategy = "future",
        relabel_share: float = 1.0,
        copies: int = 1,
        capacity: int = 100_000,
        info_keys: Collection[str] | None = None,
    ):
        super().__init__(env)
        self._relabeller = Relabeller(env, strategy, relabel_share, copies, capacity, info_keys)

    @property
    def episodes(self) -> list[Transitions]:
        """The copies of the episodes that the last `step` ended or `reset` cut short, by env."""
        return self._relabeller.episodes

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        return self._relabeller.reset(seed, options)

    def step(self, actions: ArrayLike) -> VectorStep:
        return self._relabeller.step(actions)

    def get_wrapper_state(self) -> RelabellerState:
        return self._relabeller.get_state()

    def set_wrapper_state(self, state: RelabellerState) -> None:
        self._relabeller.set_state(state)
