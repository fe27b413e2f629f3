"""How many CPUs this process may use."""

import os


def usable_cpus() -> int:
    """Under Slurm or `taskset`, fewer than the host has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
