import shutil

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from helpers import ROOT, VALVE, assert_same, python, row


def test_seed_lists_seed_each_env_and_none_continues_its_stream():
    envs, env = gymnasium.make_vec(VALVE, 3), gymnasium.make(VALVE)
    envs.reset(seed=np.int64(10))
    observation, _ = envs.reset(seed=[42, None, 7])
    assert_same(row(observation, 0), env.reset(seed=42)[0])
    assert_same(row(observation, 2), env.reset(seed=7)[0])
    env.reset(seed=11)
    assert_same(row(observation, 1), env.reset()[0])


def test_partial_reset_restarts_only_its_envs_and_keeps_the_options():
    envs = gymnasium.make_vec(VALVE, 3, max_episode_steps=3)
    envs.reset(seed=0)
    before = envs.step(np.ones((3, 5)))[0]
    options = {"reset_mask": np.array([False, True, False]), "goal": [1.0, 2.0, 3.0]}
    observation, info = envs.reset(options=options)
    assert options.keys() == {"reset_mask", "goal"}
    assert_same(row(observation, [0, 2]), row(before, [0, 2]))
    assert observation["desired_goal"][1] == 2
    assert info["_is_success"].tolist() == [False, True, False]
    truncations = [envs.step(np.ones((3, 5)))[3].tolist() for _ in range(3)]
    assert truncations == [[False] * 3, [True, False, True], [False, True, False]]


@pytest.mark.parametrize(("limit", "first_end"), [(None, 50), (7, 7), (-1, None)])
def test_time_limit(limit, first_end):
    envs = gymnasium.make_vec(VALVE, 2, max_episode_steps=limit)
    envs.reset(seed=0)
    ends = [step for step in range(1, 61) if envs.step(np.zeros((2, 5)))[3].all()]
    assert next(iter(ends), None) == first_end


@pytest.mark.parametrize("mode", AutoresetMode)
def test_autoreset_mode_is_declared_per_instance(mode):
    by_member, by_value, default = (
        gymnasium.make_vec(VALVE, 2, **arguments)
        for arguments in ({"autoreset_mode": mode}, {"autoreset_mode": mode.value}, {})
    )
    assert by_member.metadata["autoreset_mode"] is by_value.autoreset_mode is mode
    assert default.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP


def test_single_envs_in_other_processes_equal_the_batch():
    envs, forked = gymnasium.make_vec(VALVE, 2), gymnasium.make_vec(VALVE, 2, "async")
    assert_same(*((each.reset(seed=0), each.step(np.ones((2, 5)))) for each in (envs, forked)))
    forked.close()


def test_import_is_light_and_envs_need_neither_torch_nor_opengl():
    program = """
import sys, gymnasium, rlmanip
assert "mujoco" not in sys.modules
env = rlmanip.wrappers.StagedReward(gymnasium.make("RLManip/FetchValve-v0"))
env.step(rlmanip.expert(env)(env.reset()[0]))
rlmanip.load_policy
assert not {"torch", "OpenGL", "gymnasium_robotics"} & set(sys.modules)
"""
    process = python("-c", program, env={"MUJOCO_GL": None})
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_checkout_without_symlinks_imports(tmp_path):
    """As git leaves it on Windows, where each link is a small text file."""
    for folder in ("src", "envs", "wrappers", "assets"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    for link in [path for path in (tmp_path / "src/rlmanip").iterdir() if path.is_symlink()]:
        link.unlink()
        link.write_text(f"../../{link.name}")
    program = f"import rlmanip; rlmanip.load_policy({VALVE!r}); print(rlmanip.wrappers.__file__)"
    process = python("-c", program, env={"PYTHONPATH": str(tmp_path / "src")})
    assert process.stdout.startswith(str(tmp_path / "wrappers")), process.stderr
