import gymnasium
from gymnasium.core import ActType

from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.task import Arrays, Task
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, Options, Reset, Step
from rlmanip.wrappers.base import BaseWrapper
from rlmanip.wrappers.layers import check_goal_env, find_layer, task_env


class StartStateCurriculum(BaseWrapper):
    """Easier starts early in training. Each env has its own progress, from 0 to 1.

    Only resets through this wrapper get help. The env that it wraps keeps its plain starts.

    Args:
        kind: "thesis" starts some episodes near or holding the object, and fades them out.
            "adaptive" starts the gripper part of the way to the object, further back after each
            success and nearer after each failure. "reverse" does the same along the path of the
            task's scripted expert.
        episodes: episodes per env ("thesis") or straight successes (the others) until help ends.
        probability: the share of starts that get help at first.

    Attributes:
        curriculum: write to its `progress` to skip ahead or go back.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        kind: str = "thesis",
        episodes: int = 100,
        probability: float = 0.5,
    ):
        super().__init__(env, kind=kind, episodes=episodes, probability=probability)
        self.curriculum = make_curriculum(env, StartStateCurriculum, kind, episodes, probability)
        self._core = task_env(env, "StartStateCurriculum")

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        with self._core.eased_by(self.curriculum):
            return self.env.reset(seed=seed, options=options)

    def step(self, action: ActType) -> Step:
        with self._core.eased_by(self.curriculum):  # a step can hold an autoreset
            observation, reward, terminated, truncated, info = self.env.step(action)
        # A single env's time limit is a wrapper, so the env cannot tell when an episode ends.
        self.curriculum.record_step(info["is_success"], terminated or truncated)
        return observation, reward, terminated, truncated, info

    def get_wrapper_state(self) -> Arrays:
        return self.curriculum.get_state()

    def set_wrapper_state(self, state: Arrays) -> None:
        self.curriculum.set_state(state)


def make_curriculum(
    env: AnyEnv, wrapper: type, kind: str, episodes: int, probability: float
) -> Curriculum:
    """For the class `wrapper` to put around `env`, if the env and its task allow that."""
    check_goal_env(env, wrapper.__name__, may_be_hidden=True)
    core = task_env(env, wrapper.__name__)
    num_envs = len(core.batch.everyone)
    curriculum = Curriculum(kind, episodes, probability, num_envs, core.registered_time_limit)
    task = type(core.task)
    methods = ("expert",) if kind == "reverse" else ("ready_pose", "ease")
    if all(getattr(task, name) is getattr(Task, name) for name in methods):
        raise UsageError(f"the {kind} curriculum needs {task.__name__} to define {methods[0]}")
    if find_layer(env, wrapper):
        raise UsageError("this env has a StartStateCurriculum already, and a start has only one")
    return curriculum
