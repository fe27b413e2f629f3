import shutil
import subprocess
import sys

import gymnasium
import imageio.v3 as imageio
import numpy as np
import pytest

from helpers import VALVE


@pytest.mark.parametrize("name", ["-a clip.mp4", "films/a.GIF"])
def test_video(name, run, tmp_path):
    run(
        f"video {VALVE} --episodes 1 --env-kwargs width=64 height=48 max_episode_steps=9",
        f"--out={name}",
    )
    frames = (
        imageio.imread(tmp_path / name, index=...)
        if "GIF" in name
        else imageio.imread(tmp_path / name)
    )
    assert frames.shape[1:3] == (48, 64)
    assert (frames[0] != frames[-1]).any()


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs a virtual display")
def test_play_opens_a_window():
    words = f"-m rlmanip play {VALVE} --episodes 1 --env-kwargs max_episode_steps=5".split()
    process = subprocess.run(["xvfb-run", "-a", sys.executable, *words], capture_output=True)
    assert process.returncode == 0, process.stderr


def test_gif_keeps_the_colour_of_the_small_goal_marker(run):
    run(f"video {VALVE} --episodes 1 --seed 0 --env-kwargs max_episode_steps=1")
    with gymnasium.make(VALVE, render_mode="rgb_array") as env:
        env.reset(seed=0)
        drawn = env.render().astype(int)
    assert np.abs(imageio.imread("video.gif", index=0)[..., :3] - drawn).max() < 40
