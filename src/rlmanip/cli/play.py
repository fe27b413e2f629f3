"""`rlmanip play`."""

import contextlib
import dataclasses
from typing import Annotated

from rlmanip.cli.actor import Actor, ActorFlags
from rlmanip.training.ranges import Range
from rlmanip.training.video import episode_frames


@dataclasses.dataclass
class PlayFlags(ActorFlags):
    episodes: Annotated[int, Range(1, 10**6)] = 10
    """how many episodes to play"""


def play(flags: PlayFlags) -> None:
    env, act = Actor(flags).make_env(render_mode="human")
    with env, contextlib.suppress(KeyboardInterrupt):
        for seed in range(flags.seed, flags.seed + flags.episodes):
            list(episode_frames(act, env, seed))  # the env draws them into its window
            if getattr(env.unwrapped, "window_was_closed", False):
                break
