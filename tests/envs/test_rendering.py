import shutil
import subprocess
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest

from helpers import VALVE, python
from rlmanip.cli import main
from rlmanip.envs.settings import CAMERAS

HEADLESS = dict.fromkeys(("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM"))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about Linux's OpenGL back ends")
SCENE = {
    "valve_position": (1.3, 0.75, 0.53),
    "valve_angle": 0,
    "gripper_position": (1.2, 0.75, 0.65),
}
DRAW = """
import gymnasium, mujoco, rlmanip, sys
env = gymnasium.make("RLManip/FetchValve-v0", render_mode=sys.argv[1], width=32, height=32)
env.reset()
for _ in range(3):
    env.step(env.action_space.sample())
frame = env.render()
env.close()
print("window" if frame is None else frame.std() > 10)
"""


def frame(options=SCENE, **arguments):
    with gymnasium.make(VALVE, **{"render_mode": "rgb_array"} | arguments) as env:
        env.reset(seed=0, options=options)
        return env.render()


def green(image):
    red, green, blue = image.astype(int).transpose(2, 0, 1)
    return np.argwhere((green > red + 60) & (green > blue + 60))


def test_every_camera_gives_its_own_view_of_the_goal_marker():
    views = [
        frame(SCENE | {"goal": -1.5, "gripper_position": (1.3, 0.75, 0.67)}, camera_name=name)
        for name in CAMERAS
    ]
    assert len({view.tobytes() for view in views}) == len(CAMERAS)
    for name, view in zip(CAMERAS, views, strict=True):
        assert len(green(view)) > 10, name


def test_goal_marker_points_at_the_goal():
    # The top camera has the robot at the top, and y running to the right.
    left, right = (green(frame(SCENE | {"goal": goal}, camera_name="top")) for goal in (-1.5, 1.5))
    assert left[:, 1].mean() < 225 < 255 < right[:, 1].mean()


def test_depth_is_in_metres():
    depth = frame(render_mode="depth_array", camera_name="top", width=201, height=201)
    assert (depth.shape, depth.dtype) == ((201, 201), np.float32)
    # The camera is at (1.7, 0.75, 1.45) and looks at (1.28, 0.75, 0.57). Its middle row meets
    # the table, at height 0.4, at one depth.
    to_table = np.hypot(0.42, 0.88) * 1.05 / 0.88
    assert depth[100, [50, 150]] == pytest.approx(to_table, abs=0.005)


def test_vector_env_renders_each_env_as_its_single_env_would():
    envs = gymnasium.make_vec(VALVE, 2, render_mode="rgb_array", width=64, height=64)
    envs.reset(seed=0)
    frames = envs.render()
    assert (frames[0] == frame({}, width=64, height=64)).all()
    assert (frames[0] != frames[1]).any()
    assert (envs.render()[0] == frames[0]).all()  # after another env has opened and closed its GL
    envs.close()


@linux_only
def test_osmesa_steps_in_when_egl_has_no_driver():
    no_egl = HEADLESS | {"DISPLAY": ":987", "__EGL_VENDOR_LIBRARY_FILENAMES": "none"}
    process = python("-c", DRAW, "rgb_array", env=no_egl)
    assert (process.stdout, process.stderr) == ("True\n", "")


@linux_only
def test_without_opengl_the_error_names_the_package(tmp_path):
    (tmp_path / "OpenGL.py").write_text("raise ImportError('no library')")
    process = python("-c", DRAW, "rgb_array", env=HEADLESS | {"PYTHONPATH": str(tmp_path)})
    assert "apt install libosmesa6" in process.stderr


@linux_only
def test_human_mode_without_a_display_says_so():
    assert "needs a display" in python("-c", DRAW, "human", env=HEADLESS).stderr


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
@pytest.mark.parametrize(("mode", "printed"), [("human", "window\n"), ("rgb_array", "True\n")])
def test_with_a_display(mode, printed):
    command = ["xvfb-run", "-a", sys.executable, "-c", DRAW, mode]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (process.returncode, process.stdout) == (0, printed), process.stderr


BESIDE_ANOTHER = """
import concurrent.futures, gymnasium, rlmanip
other = gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=64, height=64)
other.reset(seed=0)
before = other.render()
for name in ("FetchValve", "FetchValvePixels"):
    env = gymnasium.make(f"RLManip/{name}-v0", render_mode="rgb_array", width=64, height=64)
    env.reset(seed=0)
    frame = env.render()
    assert (other.render() == before).all()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert (pool.submit(env.render).result() == frame).all()
    assert (env.render() == frame).all()
    env.close()
    assert (other.render() == before).all()
other.close()
"""


@linux_only
@pytest.mark.parametrize("backend", ["egl", "osmesa"])
def test_frames_leave_other_renderers_alone_and_any_thread_may_draw(backend):
    process = python("-c", BESIDE_ANOTHER, env=HEADLESS | {"MUJOCO_GL": backend})
    assert process.returncode == 0, process.stderr


AFTER_A_FORK = """
import gymnasium, rlmanip
drawn = gymnasium.make("RLManip/FetchValvePixels-v0")
drawn.reset()
gymnasium.make_vec("RLManip/FetchValvePixels-v0", 2, "async", {"context": "fork"}).reset()
"""


@linux_only
def test_drawing_after_a_fork_is_refused():
    assert 'context="spawn"' in python("-c", AFTER_A_FORK, timeout=120).stderr


def test_viewer_on_macos_names_the_command():
    refusal = RuntimeError("`launch_passive` requires that the script be run under `mjpython`")
    with (
        mock.patch("rlmanip.envs.rendering.opengl.has_display"),
        mock.patch("mujoco.viewer.launch_passive", side_effect=refusal),
        pytest.raises(SystemExit, match="mjpython -m rlmanip play"),
    ):
        main(["play", VALVE])
