"""The docs' examples run, their links lead somewhere, and their tables match the envs."""

import dataclasses
import re

import gymnasium
import numpy as np
import pytest

from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ENV_NAMES = [
    spec.name
    for spec in gymnasium.registry.values()
    if spec.namespace == "RLManip" and "task" in spec.kwargs and "Dense" not in spec.name
]
SISTERS = {  # whose page an env's page adds to
    **{name: name.replace("Panda", "Fetch") for name in ENV_NAMES if "Panda" in name},
    **{f"FetchValve{kind}": "FetchValve" for kind in ("MultiTurn", "Randomized", "Tilted")},
}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def read(name):
    return (ROOT / f"docs/{name}.md").read_text(encoding="utf-8")


def with_sisters(name):
    return (with_sisters(SISTERS[name]) if name in SISTERS else "") + read(f"envs/{name}")


def table(text, heading):
    """The cells of the first table whose header starts with `heading`."""
    block = text[text.index(f"| {heading}") :].split("\n\n")[0]
    return [line[2:-2].split(" | ") for line in block.splitlines()[2:]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("name", [name for name in ENV_NAMES if "Grasped" not in name])
def test_env_page_matches_the_env(name):
    env = gymnasium.make(f"RLManip/{name}-v0").unwrapped
    text = with_sisters(name)
    with_layout = text[text.index("# FetchValveTilted") :] if "Tilted" in name else text
    rows = re.findall(r"\| (\d+)-?(\d*) \| `(\w+)`", with_layout)
    layout = {part: slice(int(first), int(last or first) + 1) for first, last, part in rows}
    assert layout == env.observation_layout

    common = [row[:2] for row in table(read("robots"), "Argument")]
    own = re.findall(r"\| (`\w+`) \| (`[^`]+`) \|", text)
    defaults = {
        key.strip("`"): eval(value.strip("`"), {"pi": np.pi}) for key, value in common + own
    }
    defaults |= dict(re.findall(r'with `(robot)="(\w+)"`', text))
    assert defaults == dataclasses.asdict(env.task)

    assert re.findall(r"Box\(-1, 1, (.*?\))\)", text)[-1] == str(env.action_space.shape)
    assert re.findall(r"Truncated after (\d+)", text)[-1] == str(env.registered_time_limit)
    if env.task.has_motors:
        assert f'`control="{env.task.control_mode}"`](' in text
        assert f"which are {env.registered_time_limit * env.dt:g} s" in text
        text += read("robots")
    for key in {*env.reset()[1], *env.task.option_bounds} - {"is_success", "diverged"}:
        assert f"`{key}`" in text


@pytest.mark.parametrize(("robot", "column"), [("Fetch", 1), ("Panda", 4)])
def test_table_of_limits_matches_the_robot(robot, column):
    mechanism = gymnasium.make(f"RLManip/{robot}ValveTilted-v0").unwrapped.task.mechanism
    stated = [
        [*row[column].replace("endless", "-inf to inf").split(" to "), *row[column + 1 :][:2]]
        for row in table(read("robots"), "Joint")
    ]
    arm = [mechanism.chain.low, mechanism.chain.high, mechanism.speeds, mechanism.torques]
    finger = [0, mechanism.gripper.full_opening, *mechanism.robot.finger_motor]
    np.testing.assert_allclose(np.array(stated, float), [*np.transpose(arm), finger], atol=6e-4)


def test_tables_of_controls_and_readings_match_the_env():
    text = read("robots")
    for control, sizes, _ in table(text, "`control` | Size"):
        envs = [
            gymnasium.make(f"RLManip/Fetch{task}-v0", control=eval(control.strip("`"))).unwrapped
            for task in ("Reach", "Valve")
        ]
        assert {str(env.action_space.shape[0]) for env in envs} == set(sizes.split(" or "))

    varied = {"motor_gain": 0.9, "joint_friction": 0.01}
    env = gymnasium.make("RLManip/PandaReach-v0", control="torque", **varied).unwrapped
    observation, info = env.reset()
    parts = {key: observation["observation"][span] for key, span in env.observation_layout.items()}
    shapes = {"the action's": env.action_space.shape, "a number": ()}
    for heading, readings in (("Part", parts), ("Key", info)):
        for keys, size, _ in table(text, heading):
            for key in re.findall(r"\w+", keys):
                assert np.shape(readings[key]) == (shapes[size] if size in shapes else (int(size),))
