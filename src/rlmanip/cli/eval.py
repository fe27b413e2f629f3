"""`rlmanip eval`."""

import contextlib
import dataclasses
import math
from statistics import NormalDist
from typing import Annotated

from rlmanip.analysis.motion import describe_motion, measure_motion
from rlmanip.cli.actor import Actor, ActorFlags
from rlmanip.envs.base import TaskEnv
from rlmanip.training.evaluation import describe_unfinished, evaluate
from rlmanip.training.imperfections import describe_imperfections
from rlmanip.training.ranges import Range

_Z = NormalDist().inv_cdf(0.975)  # standard errors to each end of a 95% interval
_MAX_ENVS = 250


@dataclasses.dataclass
class EvalFlags(ActorFlags):
    episodes: Annotated[int, Range(2, 10**6)] = 1000
    """how many episodes to play"""


def report_score(flags: EvalFlags) -> None:
    actor = Actor(flags)
    count = flags.episodes
    batches = math.ceil(count / _MAX_ENVS)
    envs, act = actor.make_envs(math.ceil(count / batches))
    if imperfections := describe_imperfections(flags):
        print(f"Imperfections: {imperfections}")
    with contextlib.closing(envs):
        motion = None
        if isinstance(envs.unwrapped, TaskEnv) and envs.unwrapped.task.has_motors:
            score, motion = measure_motion(act, envs, count, flags.seed)
        else:
            score = evaluate(act, envs, count, flags.seed)
        returns, successes, unfinished = score
        if unfinished:
            print(describe_unfinished(unfinished, envs))
    if successes is not None:
        wins = int(successes.sum())
        low, high = wilson_interval(wins, count)
        interval = f"95% interval {low:.1%} to {high:.1%}"
        print(f"Success: {wins / count:.1%} ({wins:,} of {count:,}; {interval})")
    mean = returns.mean()
    margin = _Z * returns.std(ddof=1) / math.sqrt(count)
    print(f"Return: {mean:.4g} (95% interval {mean - margin:.4g} to {mean + margin:.4g})")
    if motion:
        print(f"\n{describe_motion(motion)}")


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """A success rate's 95% interval, which holds near 0 and 1 too. SciPy is not in the core."""
    centre = successes + _Z**2 / 2
    spread = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    return max(centre - spread, 0) / (trials + _Z**2), (centre + spread) / (trials + _Z**2)
