from gymnasium.core import ActType
from gymnasium.vector import VectorEnv

from rlmanip.envs.task import Arrays
from rlmanip.wrappers.aliases import Options, Reset, VectorStep
from rlmanip.wrappers.layers import task_env
from rlmanip.wrappers.start_state_curriculum import make_curriculum
from rlmanip.wrappers.vector.base import BaseVectorWrapper


class StartStateCurriculum(BaseVectorWrapper):
    """Easier starts early in training. Each env has its own progress, from 0 to 1.

    The arguments are those of `rlmanip.wrappers.StartStateCurriculum`.
    """

    def __init__(
        self, env: VectorEnv, kind: str = "thesis", episodes: int = 100, probability: float = 0.5
    ):
        super().__init__(env)
        self.curriculum = make_curriculum(env, StartStateCurriculum, kind, episodes, probability)
        self._core = task_env(env, "StartStateCurriculum")

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        with self._core.eased_by(self.curriculum):
            return self.env.reset(seed=seed, options=options)

    def step(self, actions: ActType) -> VectorStep:
        with self._core.eased_by(self.curriculum):  # a step can hold an autoreset
            return self.env.step(actions)

    def get_wrapper_state(self) -> Arrays:
        return self.curriculum.get_state()

    def set_wrapper_state(self, state: Arrays) -> None:
        self.curriculum.set_state(state)
