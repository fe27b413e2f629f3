"""The docs' examples run, their links lead somewhere, and their tables match the envs."""

import dataclasses
import re

import gymnasium
import pytest

from helpers import ROOT, SPARSE_IDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("env_id", [env_id for env_id in SPARSE_IDS if "Grasped" not in env_id])
def test_env_page_matches_the_env(env_id):
    env = gymnasium.make(env_id).unwrapped
    text = (ROOT / f"docs/envs/{env.spec.name}.md").read_text(encoding="utf-8")
    if env.spec.name.removeprefix("FetchValve") in ("MultiTurn", "Randomized"):
        text = (ROOT / "docs/envs/FetchValve.md").read_text(
            encoding="utf-8"
        ) + text  # they add to it
    rows = re.findall(r"\| (\d+)-?(\d*) \| `(\w+)`", text)
    layout = {name: slice(int(first), int(last or first) + 1) for first, last, name in rows}
    assert layout == env.observation_layout
    defaults = {name: eval(value) for name, value in re.findall(r"\| `(\w+)` \| `(\S+)`", text)}
    assert defaults == dataclasses.asdict(env.task)
    assert f"Box(-1, 1, {env.action_space.shape})" in text
    for name in {*env.reset()[1], *env.task.option_bounds} - {"is_success", "diverged"}:
        assert f"`{name}`" in text
