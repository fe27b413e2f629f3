from types import MappingProxyType

import gymnasium

from rlmanip.wrappers.base import ChannelWrapper
from rlmanip.wrappers.part_noise import Deviations, PartNoise, read_deviations


class SensorNoise(ChannelWrapper):
    """Gaussian errors on named parts of the observation, and on the achieved goal with them.

    Rewards, endings, success and the desired goal stay true. A key of `noise` or `bias` is a part's
    name, a pattern such as "*_position", or a unit: "m" or "rad". Values are standard deviations.

    Args:
        noise: drawn anew at each step.
        bias: drawn once per episode.
    """

    channel: PartNoise

    def __init__(
        self, env: gymnasium.Env, noise: Deviations | None = None, bias: Deviations | None = None
    ):
        noise = read_deviations("noise", noise)
        bias = read_deviations("bias", bias)
        super().__init__(env, noise=noise, bias=bias)
        self.channel = PartNoise(env, noise, bias)

    @property
    def noise(self) -> Deviations:
        """By part, with patterns and units resolved."""
        return MappingProxyType(self.channel.noise)

    @property
    def bias(self) -> Deviations:
        return MappingProxyType(self.channel.bias)
