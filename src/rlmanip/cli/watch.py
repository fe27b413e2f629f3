"""`rlmanip play` and `rlmanip video`."""

import collections
import contextlib
import dataclasses
import itertools
from pathlib import Path
from typing import Annotated

import gymnasium
from tyro.conf import OmitArgPrefixes

from rlmanip.cli.actors import Actor
from rlmanip.errors import UsageError, one_line
from rlmanip.files import check_can_make, write_new
from rlmanip.training.ranges import Range
from rlmanip.training.signals import StopSignals
from rlmanip.training.video import episode_frames, write_video


@dataclasses.dataclass
class Play(Actor):
    episodes: Annotated[int, Range(1, 10**6)] = 10
    """how many to play"""


@dataclasses.dataclass
class Video(Actor):
    out: Path = Path("video.gif")
    """a .gif or .mp4 file to make"""
    episodes: Annotated[int, Range(1, 100)] = 3
    """how many to record"""


def play(flags: OmitArgPrefixes[Play]) -> None:
    """Watch a run, a shipped policy or an expert in a window."""
    env, act = flags.prepare(render_mode="human")
    with env, contextlib.suppress(KeyboardInterrupt):
        for seed in range(flags.seed, flags.seed + flags.episodes):
            collections.deque(episode_frames(act, env, seed), maxlen=0)
            if getattr(env.unwrapped, "window_was_closed", False):
                break


def video(flags: OmitArgPrefixes[Video]) -> None:
    """Record a video of a run, a shipped policy or an expert."""
    path = check_can_make(flags.out)
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise UsageError(f"--out must end in .mp4 or .gif, not {path.name!r}")
    env, act = flags.prepare(render_mode="rgb_array")
    with env, StopSignals():
        seeds = range(flags.seed, flags.seed + flags.episodes)
        frames = itertools.chain.from_iterable(episode_frames(act, env, seed) for seed in seeds)
        fps = env.metadata.get("render_fps", 30)
        try:
            path = write_new(path, lambda to: write_video(frames, fps, to))
        except (ImportError, RuntimeError, gymnasium.error.Error) as error:
            raise UsageError(f"cannot render this env: {one_line(error)}") from None
    print(f"Saved {path}")
