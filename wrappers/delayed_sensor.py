import gymnasium
from gymnasium.core import ActType

from rlmanip.wrappers.aliases import Options, Reset, Step
from rlmanip.wrappers.base import BaseWrapper
from rlmanip.wrappers.sensor import Sensor, SensorState


class DelayedSensor(BaseWrapper):
    """Observations arrive late and noisy. Rewards, endings, infos and a desired goal do not.

    Args:
        delay: in steps. Until then, an episode's first reading is repeated.
        noise: the standard deviation of Gaussian noise on each real-valued entry, in that entry's
            units. The result is clipped to the observation space.
    """

    def __init__(self, env: gymnasium.Env, delay: int = 3, noise: float = 0.0):
        super().__init__(env, delay=delay, noise=noise)
        self.sensor = Sensor(env.observation_space, delay, noise, num_envs=1)

    @property
    def delay(self) -> int:
        return self.sensor.delay

    @property
    def noise(self) -> float:
        return self.sensor.noise

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        self.sensor.seed(seed)
        return self.sensor.restart(observation), info

    def step(self, action: ActType) -> Step:
        sense = self.sensor.restart if self._next_step_resets else self.sensor.read
        observation, reward, terminated, truncated, info = self.env.step(action)
        return sense(observation), reward, terminated, truncated, info

    def get_wrapper_state(self) -> SensorState:
        return self.sensor.get_state()

    def set_wrapper_state(self, state: SensorState) -> None:
        self.sensor.set_state(state)
