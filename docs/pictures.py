"""Makes the pictures in docs/images. The animation shows the ValveTilted policies that ship.

python docs/pictures.py [--only stills | --only animation] [--expert]
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import gymnasium
import numpy as np
import tyro
from PIL import Image

import rlmanip
from rlmanip.training.video import episode_frames

IMAGES = Path(__file__).parent / "images"
TABLETOP = ("Reach", "Push", "PickAndPlace", "Valve")
STILLS: dict[str, dict[str, object]] = {  # each env's arguments
    **{robot + task: {} for robot in ("Fetch", "Panda") for task in TABLETOP},
    **{f"FetchValve{kind}": {} for kind in ("Grasped", "MultiTurn", "Randomized")},
    "FetchSlide": {"camera_name": "top"},
    "FetchValveTilted": {"handle": "lever", "tilt": 1.1},
    "PandaValveTilted": {"handle": "handwheel", "tilt": 1.5},
}
CLIPS = (  # robot, handle, tilt in rad, seed
    ("Fetch", "t_bar", 1.5, 4),
    ("Panda", "lever", 0.9, 2),
    ("Fetch", "handwheel", 0.6, 6),
    ("Panda", "t_bar", 0.2, 4),
)
STEPS_AT_THE_GOAL = 6  # after which a clip ends


def make(name: str, **arguments: object) -> gymnasium.Env:
    return gymnasium.make(
        f"RLManip/{name}-v0", render_mode="rgb_array", width=480, height=360, **arguments
    )


def camera_views() -> Image.Image:
    """The head camera over the wrist camera, at every fourth step of the expert's episode."""
    with gymnasium.make("RLManip/FetchValvePixels-v0") as env:
        expert, seen = rlmanip.expert(env), [env.reset(seed=1)[0]]
        for _ in range(16):
            seen.append(env.step(expert(seen[-1]))[0])
    rows = [np.hstack([each[key] for each in seen[::4]]) for key in ("head_image", "wrist_image")]
    return Image.fromarray(np.vstack(rows).repeat(2, axis=0).repeat(2, axis=1))


def save_stills() -> None:
    for name, arguments in STILLS.items():
        with make(name, **arguments) as env:
            env.reset(seed=4)
            Image.fromarray(env.render()).save(IMAGES / f"{name}.jpg", quality=88)
    camera_views().save(IMAGES / "FetchValvePixels.png")
    with gymnasium.make("RLManip/Docking-v0", render_mode="rgb_array") as docking:
        docking.reset(seed=1)
        Image.fromarray(docking.render()).save(IMAGES / "Docking.png")


def clip(env: gymnasium.Env, seed: int, expert: bool) -> Iterator[np.ndarray]:
    policy = rlmanip.expert(env) if expert else rlmanip.load_policy(env.spec.id)
    steps_at_goal = 0

    def act(observation: dict[str, np.ndarray]) -> np.ndarray:
        nonlocal steps_at_goal
        error = abs(observation["achieved_goal"] - observation["desired_goal"]).item()
        steps_at_goal = steps_at_goal + 1 if error < env.unwrapped.tolerance else 0
        return policy(observation)

    for frame in episode_frames(act, env, seed):
        yield frame
        if steps_at_goal == STEPS_AT_THE_GOAL:
            return
    raise SystemExit(f"{env.spec.id} does not come to rest at its goal with seed {seed}")


def shared_palette(frames: list[np.ndarray]) -> Image.Image:
    """Fine shades for the large surfaces, and rare colours for the handles and the marker."""
    samples = Image.fromarray(np.vstack(frames))
    common = samples.quantize(127, Image.Quantize.MEDIANCUT)
    rare = samples.quantize(128, Image.Quantize.MAXCOVERAGE)
    common.putpalette(common.getpalette() + rare.getpalette())
    return common


def save_animation(expert: bool) -> None:
    """In real time. With one palette for all frames, a GIF stores only the pixels that change."""
    frames, milliseconds = [], []
    for robot, handle, tilt, seed in CLIPS:
        with make(f"{robot}ValveTilted", handle=handle, tilt=tilt, camera_name="head") as env:
            for frame in clip(env, seed, expert):
                frames.append(frame)
                milliseconds.append(round(1000 * env.unwrapped.dt))
    palette = shared_palette(frames[::5])
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in frames
    )
    first.save(
        IMAGES / "valve.gif", save_all=True, append_images=rest, duration=milliseconds, loop=0
    )


def main(only: Literal["stills", "animation"] | None = None, expert: bool = False) -> None:
    """With --expert, the scripted experts act in the animation."""
    if only != "animation":
        save_stills()
    if only != "stills":
        save_animation(expert)


if __name__ == "__main__":
    tyro.cli(main)
