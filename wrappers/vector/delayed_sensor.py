import numpy as np
from gymnasium.core import ActType
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from rlmanip.wrappers.aliases import Options, Reset, VectorStep
from rlmanip.wrappers.autoreset import OutcomeReader, reset_mask
from rlmanip.wrappers.sensor import Sensor, SensorState
from rlmanip.wrappers.vector.base import BaseVectorWrapper, with_final_observations


class DelayedSensor(BaseVectorWrapper):
    """Observations arrive late and noisy. Rewards, endings, infos and a desired goal do not.

    The arguments are those of `rlmanip.wrappers.DelayedSensor`.
    """

    def __init__(self, env: VectorEnv, delay: int = 3, noise: float = 0.0):
        super().__init__(env)
        self.sensor = Sensor(env.single_observation_space, delay, noise, env.num_envs)
        self._outcomes = OutcomeReader(env)

    @property
    def delay(self) -> int:
        return self.sensor.delay

    @property
    def noise(self) -> float:
        return self.sensor.noise

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        mask = reset_mask(options)
        observation, info = self.env.reset(seed=seed, options=options)
        self._outcomes.reset(mask)
        self.sensor.seed(seed, mask)
        return self.sensor.restart(observation, mask), info

    def step(self, actions: ActType) -> VectorStep:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        outcome = self._outcomes.read(observation, terminated | truncated, info)
        reading = self.sensor.read(outcome.observation, outcome.is_transition)
        if "final_obs" in info:
            finals = list(iterate(self.observation_space, reading))
            info = with_final_observations(info, finals.__getitem__)
        was_reset = info.get("_final_obs", ~outcome.is_transition)
        if was_reset.any():
            reading = self.sensor.restart(observation, was_reset)
        return reading, reward, terminated, truncated, info

    def get_wrapper_state(self) -> tuple[SensorState, np.ndarray]:
        return self.sensor.get_state(), self._outcomes.about_to_reset

    def set_wrapper_state(self, state: tuple[SensorState, np.ndarray]) -> None:
        sensor_state, self._outcomes.about_to_reset = state
        self.sensor.set_state(sensor_state)
