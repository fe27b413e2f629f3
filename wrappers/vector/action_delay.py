from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from rlmanip.wrappers.action_queue import ActionQueue, Delay
from rlmanip.wrappers.aliases import VectorStep
from rlmanip.wrappers.vector.base import VectorChannelWrapper


class ActionDelay(VectorChannelWrapper):
    """Actions arrive late. Each env draws its own delay, if that is a range.

    The arguments are those of `rlmanip.wrappers.ActionDelay`.
    """

    channel: ActionQueue

    def __init__(self, env: VectorEnv, delay: Delay):
        super().__init__(env)
        self.channel = ActionQueue(env, delay, env.num_envs)

    @property
    def delay(self) -> int | tuple[int, int]:
        return self.channel.delay

    def step(self, actions: ArrayLike) -> VectorStep:
        return super().step(self.channel.send(actions))
