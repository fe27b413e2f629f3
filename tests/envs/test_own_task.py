"""The tutorial, as a user follows it, and what `rlmanip check` makes of their mistakes."""

import json
import re
import sys
import zipfile

import gymnasium
import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder

from helpers import ROOT, SPARSE_IDS, PointEnv, python
from rlmanip.cli import main
from rlmanip.wrappers import StartStateCurriculum

PAGE = (ROOT / "docs/own_task.md").read_text(encoding="utf-8")
TUTORIAL = re.search(r"```python notest\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.mark.parametrize("is_brief", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_tutorial_runs_outside_the_repository_against_the_wheel(is_brief, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    (project := tmp_path / "project").mkdir()
    (project / "drawer.py").write_text(TUTORIAL)
    assert len(TUTORIAL.splitlines()) < 80

    def run(*words):
        process = python(*words, cwd=project, env={"PYTHONPATH": str(tmp_path / "site")})
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    assert run("-c", "import rlmanip; print(rlmanip.__file__)").startswith(str(tmp_path))
    assert run("-m", "rlmanip", "check", "drawer:Lab/Drawer-v0").count("ok ") == 9
    made = python(
        "-Werror", "-c", "import drawer, gymnasium; gymnasium.make('Lab/Drawer-v0')", cwd=project
    )
    assert (made.returncode, made.stdout + made.stderr) == (0, "")
    assert not list(project.glob("*.TXT"))
    for name, steps, least in (("ppo_continuous", 60_000, 0.4), ("td3_her", 4000, 0.15)):
        (project / "train.py").write_text(run("-m", "rlmanip", "baseline", name))
        flags = f"--total-timesteps={steps} --evaluations=1 --eval-episodes=200".split() * is_brief
        run("train.py", "--env-id", "drawer:Lab/Drawer-v0", "--run-dir", name, *flags)
        result = json.loads((project / name / "result.json").read_text())
        assert result["success_rate"] > (least if is_brief else 0.9)
    video = "video td3_her --env-id drawer:Lab/Drawer-v0 --episodes=1 --env-kwargs width=64"
    run("-m", "rlmanip", *video.split())


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("rng.uniform(0.03, 0.11)", "0.001", "FAILED  starts are not solved: 99%"),
        ("rng.uniform(0.03, 0.11)) % 0.14", "0.05)", "the goal can be read from `observation`"),
        (
            'sim.qpos["opening"]',
            'sim.qpos["opening"][:, 0]',
            r"observe gives opening the shape \(1,\)",
        ),
        ('return state["opening"]', 'return state["opening"][:1]', r"\(7, k\) here"),
        ("robot.object_offset", "robot.object_offset - robot.position.mean(0)", "differs in env"),
        ('"goal": (opening', '"goal": (0 * opening.repeat(2, 1) + opening', "'goal' of 1 numbers"),
        ('"opening": opening', '"openning": opening', "Did you mean 'opening'"),
        ('object_body = "drawer"', 'object_body = "drawers"', "Did you mean 'drawer'"),
        ("0.85, 0.43)", "0.85, 0.53)", "starts .* mm inside"),
        ('type="capsule"', 'type="capsul"', "capsul"),
        (
            "    def achieved_goal",
            "    def stages(self, a, g, _): return {'move': 90 * abs(a - g)[..., 0]}\n"
            "    def achieved_goal",
            "between 0 and 1",
        ),
    ],
)
def test_check_names_a_tasks_mistake(right, wrong, message, tmp_path, monkeypatch, capsys):
    name = f"faulty{len(gymnasium.registry)}"
    source = TUTORIAL.replace("drawer:", f"{name}:").replace("Lab/", f"{name}/")
    assert right in source
    (tmp_path / f"{name}.py").write_text(source.replace(right, wrong))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(SystemExit) as stop:
        main(["check", f"{name}:{name}/Drawer-v0"])
    assert re.search(message, capsys.readouterr().out + str(stop.value.code))


def test_a_curriculum_that_the_task_cannot_give_is_refused_at_once(tmp_path, monkeypatch):
    (tmp_path / "plain_drawer.py").write_text(TUTORIAL.replace("drawer:", "plain_drawer:"))
    monkeypatch.syspath_prepend(tmp_path)
    env = gymnasium.make("plain_drawer:Lab/DrawerDense-v0")
    for kind, method in (("thesis", "ready_pose"), ("reverse", "expert")):
        with pytest.raises(ValueError, match=f"needs Drawer to define {method}"):
            StartStateCurriculum(env, kind)


class Bonus(PointEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 0.1, *rest


class Unbatched(PointEnv):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return 7.0 * (np.linalg.norm(achieved_goal - desired_goal) <= 0.3)


class Leaking(PointEnv):
    def observe(self):
        return super().observe() | {"observation": self.goal - self.position}

    def step(self, action):
        return super().step(0 * action)


@pytest.mark.parametrize(
    ("env", "message"),
    [(Bonus, "step paid -0.1"), (Unbatched, "for a batch"), (Leaking, "goal can be read")],
)
def test_check_names_a_goal_envs_mistake(env, message, capsys):
    gymnasium.register(f"{env.__name__}-v0", env)
    with pytest.raises(SystemExit):
        main(["check", f"{env.__name__}-v0"])
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "FAILED" in line)
    assert message in line


@pytest.mark.parametrize("env_id", [*SPARSE_IDS, "Point-v0", "RLManip/Docking-v0"])
def test_check_passes_sound_envs(env_id, capsys):
    main(["check", env_id])
    assert capsys.readouterr().out.startswith("ok ")
