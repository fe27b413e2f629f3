"""Makes the pictures in docs/images. The animation shows the valve policy that ships.

python docs/pictures.py
"""

import itertools
from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image

import rlmanip
from rlmanip.training.video import episode_frames

IMAGES = Path(__file__).parent / "images"


def frames(task: str, policy_path: str | None, seed: int, count: int) -> list[Image.Image]:
    camera = "top" if task == "Slide" else "front"
    arguments = {"render_mode": "rgb_array", "camera_name": camera, "width": 480, "height": 360}
    with gymnasium.make(f"RLManip/Fetch{task}-v0", **arguments) as env:
        policy = rlmanip.load_policy(policy_path) if policy_path else rlmanip.expert(env)
        return list(
            map(Image.fromarray, itertools.islice(episode_frames(policy, env, seed), count))
        )


def camera_views() -> Image.Image:
    """The head camera over the wrist camera, at every fourth step of the expert's episode."""
    with gymnasium.make("RLManip/FetchValvePixels-v0") as env:
        expert, seen = rlmanip.expert(env), [env.reset(seed=1)[0]]
        for _ in range(16):
            seen.append(env.step(expert(seen[-1]))[0])
    rows = [np.hstack([each[key] for each in seen[::4]]) for key in ("head_image", "wrist_image")]
    return Image.fromarray(np.vstack(rows).repeat(2, axis=0).repeat(2, axis=1))


if __name__ == "__main__":
    valves = ("Valve" + kind for kind in ("", "Grasped", "MultiTurn", "Randomized"))
    for task in ("Reach", "Push", "Slide", "PickAndPlace", *valves):
        frames(task, None, seed=4, count=1)[0].save(IMAGES / f"Fetch{task}.jpg", quality=88)
    camera_views().save(IMAGES / "FetchValvePixels.png")
    with gymnasium.make("RLManip/Docking-v0", render_mode="rgb_array") as docking:
        docking.reset(seed=1)
        Image.fromarray(docking.render()).save(IMAGES / "Docking.png")
    film = [
        frame
        for seed in (0, 1, 2, 3)
        for frame in frames("Valve", "RLManip/FetchValve-v0", seed, 24)
    ]
    palette = film[10].quantize(255)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in film)
    first.save(IMAGES / "valve.gif", save_all=True, append_images=rest, duration=70, loop=0)
