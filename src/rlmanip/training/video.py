"""Records episodes."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import imageio.v2 as imageio
from PIL import Image

from rlmanip.errors import import_extra
from rlmanip.training.evaluation import restart

_LONGEST_CLIP = 2000  # frames


def episode_frames(policy: Callable[[Any], Any], env: gymnasium.Env, seed: int) -> Iterator[Any]:
    observation = restart(policy, env, seed)
    yield env.render()
    for _ in range(_LONGEST_CLIP):
        observation, _, terminated, truncated, _ = env.step(policy(observation))
        yield env.render()
        if terminated or truncated:
            return


def write_video(frames: Iterable[Any], fps: float, path: Path) -> None:
    """As a GIF or an MP4, by the suffix. Raises `OSError` unless the file is whole."""
    if path.suffix.lower() == ".gif":
        # The default palette drops rare colours, such as the goal marker's.
        octree = Image.Quantize.FASTOCTREE
        pictures = (Image.fromarray(frame).quantize(method=octree) for frame in frames)
        next(pictures).save(
            path, save_all=True, append_images=pictures, duration=1000 / fps, loop=0
        )
        return
    ffmpeg, path, count = import_extra("imageio_ffmpeg", "tabular"), path.absolute(), 0
    with imageio.get_writer(path, fps=fps, macro_block_size=2, ffmpeg_log_level="quiet") as writer:
        for frame in frames:
            writer.append_data(frame)
            count += 1
    # imageio does not look at how ffmpeg has ended.
    with contextlib.suppress(RuntimeError):
        if ffmpeg.count_frames_and_secs(path)[0] == count:
            return
    raise OSError("ffmpeg could not finish the file; is the disk full?")
