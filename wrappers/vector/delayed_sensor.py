from gymnasium.vector import VectorEnv

from rlmanip.wrappers.sensor import Sensor
from rlmanip.wrappers.vector.base import VectorChannelWrapper


class DelayedSensor(VectorChannelWrapper):
    """Observations arrive late and noisy. Rewards, endings, infos and a desired goal do not.

    The arguments are those of `rlmanip.wrappers.DelayedSensor`.
    """

    channel: Sensor

    def __init__(self, env: VectorEnv, delay: int = 3, noise: float = 0.0):
        super().__init__(env)
        self.channel = Sensor(env.single_observation_space, delay, noise, env.num_envs)

    @property
    def delay(self) -> int:
        return self.channel.delay

    @property
    def noise(self) -> float:
        return self.channel.noise
