"""`rlmanip eval`."""

import contextlib
import dataclasses
import math
from statistics import NormalDist
from typing import Annotated

from tyro.conf import OmitArgPrefixes

from rlmanip.cli.actors import Actor
from rlmanip.training.evaluation import describe_unfinished, evaluate
from rlmanip.training.ranges import Range, check_ranges

_Z = NormalDist().inv_cdf(0.975)
_MOST_ENVS = 250


@dataclasses.dataclass
class Eval(Actor):
    episodes: Annotated[int, Range(2, 10**6)] = 1000
    """how many to play"""


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a success rate. Unlike the usual one, it is right near 0 and 1."""
    centre = successes + _Z**2 / 2
    spread = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    return max(centre - spread, 0) / (trials + _Z**2), (centre + spread) / (trials + _Z**2)


def score(flags: OmitArgPrefixes[Eval]) -> None:
    """Measure success and return, with 95% confidence intervals."""
    check_ranges(flags)
    count = flags.episodes
    rounds = math.ceil(count / _MOST_ENVS)
    envs, act = flags.prepare(math.ceil(count / rounds))
    with contextlib.closing(envs):
        returns, successes, unfinished = evaluate(act, envs, count, flags.seed)
        if unfinished:
            print(describe_unfinished(unfinished, envs))
    if successes is not None:
        wins = int(successes.sum())
        low, high = wilson_interval(wins, count)
        interval = f"95% interval {low:.1%} to {high:.1%}"
        print(f"Success: {wins / count:.1%} ({wins:,} of {count:,}; {interval})")
    mean, margin = returns.mean(), _Z * returns.std(ddof=1) / math.sqrt(count)
    print(f"Return: {mean:.4g} (95% interval {mean - margin:.4g} to {mean + margin:.4g})")
