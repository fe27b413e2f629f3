import gymnasium

from rlmanip.wrappers.base import ChannelWrapper
from rlmanip.wrappers.sensor import Sensor


class DelayedSensor(ChannelWrapper):
    """Observations arrive late and noisy. Rewards, endings, infos and a desired goal do not.

    Args:
        delay: in steps. Until then, an episode's first reading is repeated.
        noise: the standard deviation of Gaussian noise on each real-valued entry, in that entry's
            units. The result is clipped to the observation space.
    """

    channel: Sensor

    def __init__(self, env: gymnasium.Env, delay: int = 3, noise: float = 0.0):
        super().__init__(env, delay=delay, noise=noise)
        self.channel = Sensor(env.observation_space, delay, noise, num_envs=1)

    @property
    def delay(self) -> int:
        return self.channel.delay

    @property
    def noise(self) -> float:
        return self.channel.noise
