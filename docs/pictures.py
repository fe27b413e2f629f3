"""Makes the pictures in docs/images. The animation shows a policy that PPO has trained.

python baselines/ppo_continuous.py --run-dir runs/valve && python docs/pictures.py runs/valve
"""

import itertools
import sys
from pathlib import Path

import gymnasium
from PIL import Image

import rlmanip
from rlmanip.experiment.video import episode_frames

IMAGES = Path(__file__).parent / "images"


def frames(task: str, policy_path: str | None, seed: int, count: int) -> list[Image.Image]:
    camera = "top" if task == "Slide" else "front"
    arguments = {"render_mode": "rgb_array", "camera_name": camera, "width": 480, "height": 360}
    with gymnasium.make(f"RLManip/Fetch{task}-v0", **arguments) as env:
        policy = rlmanip.load_policy(policy_path) if policy_path else rlmanip.expert(env)
        return list(
            map(Image.fromarray, itertools.islice(episode_frames(policy, env, seed), count))
        )


if __name__ == "__main__":
    for task in ("Reach", "Push", "Slide", "PickAndPlace", "Valve", "ValveGrasped"):
        frames(task, None, seed=4, count=1)[0].save(IMAGES / f"Fetch{task}.jpg", quality=88)
    film = [frame for seed in (0, 1, 2, 3) for frame in frames("Valve", sys.argv[1], seed, 24)]
    palette = film[10].quantize(255)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in film)
    first.save(IMAGES / "valve.gif", save_all=True, append_images=rest, duration=70, loop=0)
