"""The plumbing that baseline scripts call: flags, envs, the run folder, logs and evaluation."""

from rlmanip.errors import UsageError
from rlmanip.experiment.flags import GoalFlags, RunFlags, TorchFlags, limited, main, with_defaults
from rlmanip.experiment.making import task_name
from rlmanip.experiment.run import Run

__all__ = [
    "GoalFlags",
    "Run",
    "RunFlags",
    "TorchFlags",
    "UsageError",
    "limited",
    "main",
    "task_name",
    "with_defaults",
]
