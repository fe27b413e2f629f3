"""`rlmanip record`."""

import contextlib
import dataclasses
import itertools
from pathlib import Path
from typing import Annotated

from gymnasium import spaces
from tqdm import tqdm

from rlmanip.analysis.datasets import MinariWriter, NpzWriter
from rlmanip.analysis.demonstrations import Episode, only_successes, play_episodes
from rlmanip.cli.actor import Actor, ActorFlags
from rlmanip.errors import UsageError
from rlmanip.training.imperfections import imperfections_of
from rlmanip.training.ranges import Range
from rlmanip.training.signals import StopSignals

_MAX_ENVS = 100


@dataclasses.dataclass
class RecordFlags(ActorFlags):
    seed: Annotated[int, Range(0, 2**62)] = 0
    """the first episode's seed; the default is far from those of evaluations"""
    out: Path | None = None
    """the .npz file to make; by default demonstrations.npz"""
    minari: str | None = None
    """make a Minari data set with this id instead, such as valve/expert-v0"""
    episodes: Annotated[int, Range(1, 10**6)] = 100
    """how many episodes to keep"""
    noise: Annotated[float, Range(0, 100)] = 0.0
    """the standard deviation of Gaussian noise on continuous actions"""
    successes_only: bool = False
    """keep only episodes that end in success"""


def record(flags: RecordFlags) -> None:
    if flags.minari and flags.out:
        raise UsageError("give --out or --minari, not both")
    actor = Actor(flags)
    writer: MinariWriter | NpzWriter
    if flags.minari:
        writer = MinariWriter(flags.minari, actor.make_env()[0])
    else:
        about = {"env_id": actor.env_id, "env_kwargs": actor.env_kwargs, "sensor": actor.sensor}
        writer = NpzWriter(flags.out or Path("demonstrations.npz"), about | imperfections_of(flags))
    envs, act = actor.make_envs(min(flags.episodes, _MAX_ENVS))
    if flags.noise and not isinstance(envs.single_action_space, spaces.Box):
        raise UsageError("--noise needs continuous actions")
    played = play_episodes(envs, act, flags.seed, flags.noise)
    episodes = only_successes(played) if flags.successes_only else played
    kept: list[Episode] = []
    with contextlib.closing(envs), StopSignals() as signals:
        try:
            wanted = itertools.islice(episodes, flags.episodes)
            kept.extend(tqdm(wanted, total=flags.episodes, unit="episode"))
        finally:  # however it has ended, the finished episodes are saved
            signals.ignore()
            if kept:
                path = writer.save(kept)
                tried = kept[-1].seed - flags.seed + 1
                steps = sum(len(episode.steps["reward"]) for episode in kept)
                print(f"Saved {len(kept):,} of {tried:,} episodes, {steps:,} steps, to {path}")
