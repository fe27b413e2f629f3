from collections.abc import Collection

import gymnasium
from numpy.typing import ArrayLike

from rlmanip.wrappers.aliases import Options, Reset, Step
from rlmanip.wrappers.base import BaseWrapper
from rlmanip.wrappers.hindsight.relabeller import Relabeller, RelabellerState
from rlmanip.wrappers.hindsight.ring import Strategy, Transitions


class HindsightRelabel(BaseWrapper):
    """Passes steps through unchanged, and relabels each episode as it ends.

    Args:
        strategy, relabel_share, info_keys: as in `HerReplayBuffer`.
        copies: how many differently relabelled copies to make of each episode.
        capacity: observations to remember for the "random" strategy. No episode may have more.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        strategy: Strategy = "future",
        relabel_share: float = 1.0,
        copies: int = 1,
        capacity: int = 100_000,
        info_keys: Collection[str] | None = None,
    ):
        arguments = dict(strategy=strategy, relabel_share=relabel_share, capacity=capacity)
        super().__init__(env, **arguments, copies=copies, info_keys=info_keys)
        self._relabeller = Relabeller(env, strategy, relabel_share, copies, capacity, info_keys)

    @property
    def episodes(self) -> list[Transitions]:
        """The copies of the episodes that the last `step` ended or `reset` cut short."""
        return self._relabeller.episodes

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        return self._relabeller.reset(seed, options)

    def step(self, action: ArrayLike) -> Step:
        return self._relabeller.step(action)

    def get_wrapper_state(self) -> RelabellerState:
        return self._relabeller.get_state()

    def set_wrapper_state(self, state: RelabellerState) -> None:
        self._relabeller.set_state(state)
