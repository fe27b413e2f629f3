"""The start-state curriculum's interface. The env applies it at every reset."""

from typing import Any

from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.task import Arrays, Task
from rlmanip.wrappers.base import GoalWrapper
from rlmanip.wrappers.layers import AnyEnv, layers


class StartState(GoalWrapper):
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
        self, env: AnyEnv, kind: str = "thesis", episodes: int = 100, probability: float = 0.5
    ):
        super().__init__(env, kind=kind, episodes=episodes, probability=probability)
        self._core = core = self._task_env()
        num_envs = len(core.batch.everyone)
        self.curriculum = Curriculum(
            kind, episodes, probability, num_envs, expert_steps=core.registered_time_limit
        )
        task = type(core.task)
        methods = ("expert",) if kind == "reverse" else ("ready_pose", "ease")
        if all(getattr(task, name) is getattr(Task, name) for name in methods):
            raise ValueError(f"the {kind} curriculum needs {task.__name__} to define {methods[0]}")
        if any(isinstance(layer, StartState) for layer in layers(env)):
            raise ValueError(
                "this env has a StartStateCurriculum already, and a start has only one"
            )

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        with self._core.eased_by(self.curriculum):
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        with self._core.eased_by(self.curriculum):  # a step can hold an autoreset
            return self.env.step(action)

    def get_wrapper_state(self) -> Arrays:
        return self.curriculum.get_state()

    def set_wrapper_state(self, state: Arrays) -> None:
        self.curriculum.set_state(state)
