"""The start-state curriculum's interface. The env applies it at every reset."""

import numpy as np

from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.task import Task
from rlmanip.wrappers.base import GoalWrapper
from rlmanip.wrappers.layers import AnyEnv


class StartState(GoalWrapper):
    """Easier starts early in training. Each env has its own progress, from 0 to 1.

    Args:
        kind: "thesis" starts some episodes near or holding the object, and fades them out.
            "adaptive" starts the gripper part of the way to the object, further back after each
            success and nearer after each failure. "reverse" does the same along the path of the
            task's scripted expert.
        episodes: episodes per env ("thesis") or straight successes (the others) until help ends.
        probability: the share of starts that get help at first.
    """

    def __init__(
        self, env: AnyEnv, kind: str = "thesis", episodes: int = 100, probability: float = 0.5
    ):
        super().__init__(env, kind=kind, episodes=episodes, probability=probability)
        batch = self._task_env().batch
        curriculum = Curriculum(kind, episodes, probability, np.zeros(len(batch.everyone)))
        task = type(batch.task)
        methods = ("expert",) if kind == "reverse" else ("ready_pose", "ease")
        if all(getattr(task, name) is getattr(Task, name) for name in methods):
            raise ValueError(f"the {kind} curriculum needs {task.__name__} to define {methods[0]}")
        batch.curriculum = curriculum

    @property
    def curriculum(self) -> Curriculum:
        """The live setting. Write to its `progress` to skip ahead or go back."""
        return self.env.unwrapped.batch.curriculum
