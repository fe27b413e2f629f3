"""Records episodes."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import imageio.v2 as imageio

_LONGEST_CLIP = 2000  # frames


def episode_frames(policy: Callable[[Any], Any], env: gymnasium.Env, seed: int) -> Iterator[Any]:
    observation, _ = env.reset(seed=seed)
    yield env.render()
    ended = False
    while not ended:
        observation, _, terminated, truncated, _ = env.step(policy(observation))
        ended = terminated or truncated
        yield env.render()


def record_episode(policy: Callable[[Any], Any], env: gymnasium.Env, seed: int, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    fps = env.metadata.get("render_fps", 30)
    with imageio.get_writer(path, fps=fps, macro_block_size=2) as writer:
        for frame in itertools.islice(episode_frames(policy, env, seed), _LONGEST_CLIP):
            writer.append_data(frame)
