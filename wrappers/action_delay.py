import gymnasium
from numpy.typing import ArrayLike

from rlmanip.wrappers.action_queue import ActionQueue, Delay, delay_range
from rlmanip.wrappers.aliases import Step
from rlmanip.wrappers.base import ChannelWrapper


class ActionDelay(ChannelWrapper):
    """Actions arrive late. Until the first one does, the env gets zeros, clipped into its space.

    `info["action_delay"]` is the episode's delay. A `last_action` part of the observation shows
    the action that was last sent.

    Args:
        delay: in steps, or a pair `(low, high)` to draw from for each episode. Both ends count.
    """

    channel: ActionQueue

    def __init__(self, env: gymnasium.Env, delay: Delay):
        low, high = delay_range(delay)
        super().__init__(env, delay=low if low == high else [low, high])
        self.channel = ActionQueue(env, delay, num_envs=1)

    @property
    def delay(self) -> int | tuple[int, int]:
        return self.channel.delay

    def step(self, action: ArrayLike) -> Step:
        if self._next_step_resets:  # which ignores the action, whatever it is
            return super().step(action)
        return super().step(self.channel.send(action))
