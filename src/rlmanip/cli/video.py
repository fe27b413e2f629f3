"""`rlmanip video`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import gymnasium

from rlmanip.cli.actor import Actor, ActorFlags
from rlmanip.errors import UsageError, one_line
from rlmanip.files import check_can_make, write_new
from rlmanip.training.ranges import Range
from rlmanip.training.signals import StopSignals
from rlmanip.training.video import episode_frames, write_video


@dataclasses.dataclass
class VideoFlags(ActorFlags):
    out: Path = Path("video.gif")
    """the .gif or .mp4 file to make"""
    episodes: Annotated[int, Range(1, 100)] = 3
    """how many episodes to record"""


def video(flags: VideoFlags) -> None:
    path = check_can_make(flags.out)
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise UsageError(f"--out must end in .mp4 or .gif, not {path.name!r}")
    env, act = Actor(flags).make_env(render_mode="rgb_array")
    with env, StopSignals():
        seeds = range(flags.seed, flags.seed + flags.episodes)
        frames = (frame for seed in seeds for frame in episode_frames(act, env, seed))
        fps = env.metadata.get("render_fps", 30)
        try:
            path = write_new(path, lambda to: write_video(frames, fps, to))
        except (ImportError, RuntimeError, gymnasium.error.Error) as error:
            raise UsageError(f"cannot render this env: {one_line(error)}") from None
    print(f"Saved {path}")
