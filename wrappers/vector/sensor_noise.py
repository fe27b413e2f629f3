from types import MappingProxyType

from gymnasium.vector import VectorEnv

from rlmanip.wrappers.part_noise import Deviations, PartNoise
from rlmanip.wrappers.vector.base import VectorChannelWrapper


class SensorNoise(VectorChannelWrapper):
    """Gaussian errors on named parts of the observation, and on the achieved goal with them.

    The arguments are those of `rlmanip.wrappers.SensorNoise`.
    """

    channel: PartNoise

    def __init__(
        self, env: VectorEnv, noise: Deviations | None = None, bias: Deviations | None = None
    ):
        super().__init__(env)
        self.channel = PartNoise(env, noise, bias)

    @property
    def noise(self) -> Deviations:
        """By part, with patterns and units resolved."""
        return MappingProxyType(self.channel.noise)

    @property
    def bias(self) -> Deviations:
        return MappingProxyType(self.channel.bias)
