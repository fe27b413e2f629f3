"""Records episodes."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import imageio.v2 as imageio

from rlmanip.errors import import_extra
from rlmanip.experiment.evaluation import restart
from rlmanip.experiment.folder import write_atomically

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
    """As a GIF or an MP4, by the suffix."""
    is_gif = path.suffix.lower() == ".gif"
    options: Any = (
        {"duration": 1000 / fps, "loop": 0} if is_gif else {"fps": fps, "macro_block_size": 2}
    )

    if not is_gif:
        import_extra("imageio_ffmpeg", "tabular")

    def write(to: Path) -> None:
        with imageio.get_writer(to, **options) as writer:
            for frame in frames:
                writer.append_data(frame)

    write_atomically(path.resolve(), write)
