"""Hindsight experience replay (Andrychowicz et al., 2017).

A `recorder` gathers steps into episodes, and a `ring` stores them and picks new goals. The
`replay_buffer` does that as it samples, and the wrappers' `relabeller` as each episode ends.
"""

from rlmanip.wrappers.hindsight.replay_buffer import HerReplayBuffer
from rlmanip.wrappers.hindsight.ring import Transitions

__all__ = ["HerReplayBuffer", "Transitions"]
