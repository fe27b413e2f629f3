import csv
import json
import os
import re

import imageio.v3 as imageio
import numpy as np
import pytest
from scipy import stats

from rlmanip.analysis.comparison import bootstrap
from rlmanip.cli import main


def fake_run(folder, seed, scores, env_id="A-v0", steps=(10, 20, 30), **flags):
    curve = [
        {"step": step, "seconds": step / 10, "success_rate": score, "mean_return": -score}
        for step, score in zip(steps, scores, strict=True)
    ]
    args = {"seed": seed, "exp_name": "ppo", "env_kwargs": {}, "run_dir": str(folder), **flags}
    result = {"format_version": 1, "env_id": env_id, "seed": seed, "args": args, "curve": curve}
    folder.mkdir(parents=True)
    result |= curve[-1] | {"steps": steps[-1], "train_seconds": 3}
    (folder / "result.json").write_text(json.dumps(result))


def test_plot_groups_by_what_differs_and_averages_seeds(run, tmp_path):
    fake_run(tmp_path / "r/1", 1, [0, 0.4, 0.8], reward="dense", gamma=0.9)
    fake_run(tmp_path / "r/2", 2, [0.2, 1], steps=(10, 50), reward="dense", gamma=0.9)
    fake_run(tmp_path / "r/x/3", 1, [0, 0, 0.1], reward="sparse", gamma=0.5)
    fake_run(tmp_path / "r/4", 1, [1, 1, 1], env_id="B-v0", exp_name="=$x^$")
    assert "| A-v0 | reward dense  | 2    | success_rate | 0.9 " in run("plot r r/1 --out f/a.png")
    with (tmp_path / "f/a.csv").open() as file:
        rows = list(csv.DictReader(file))
    dense = [[float(row[key]) for key in ("steps", "mean", "low", "high")] for row in rows[:3]]
    np.testing.assert_allclose(dense, [[10, 0.1, 0, 0.2], [20, 0.4, 0.4, 0.4], [30, 0.7, 0.6, 0.8]])
    assert {row["group"] for row in rows} == {"reward dense", "reward sparse", "'=$x^$"}
    assert (tmp_path / "f/a.pdf").read_bytes().startswith(b"%PDF")
    assert imageio.imread(tmp_path / "f/a.png").std() > 0
    assert "| gamma 0.5 | 1    | mean_return" in run(
        "plot r --group-by gamma --x seconds --y return"
    )


def test_bootstrap_band_agrees_with_scipy():
    scores = np.random.default_rng(0).exponential(size=20)
    expected = stats.bootstrap([scores], np.mean, method="percentile", rng=0).confidence_interval
    assert bootstrap(scores)[1:] == pytest.approx(expected, rel=0.04)


def test_seed_that_was_run_again_counts_once_and_one_run_has_no_interval(run, tmp_path):
    for index, score in enumerate((0.5, 0.5, 0.7)):
        fake_run(tmp_path / f"r/{index}", 1, [0, 0, score])
        os.utime(tmp_path / f"r/{index}/result.json", (index, index))
    assert "| 1    | success_rate | 0.7  |     |      |" in run("plot r")
    with (tmp_path / "comparison.csv").open() as file:
        assert {(row["low"], row["high"]) for row in csv.DictReader(file)} == {("", "")}


def test_versions_of_a_script_are_plotted_apart(run, tmp_path):
    for seed, version in enumerate(("aaaa", "aaaa", "bbbb")):
        fake_run(folder := tmp_path / f"r/{seed}", seed, [0, 0, 1])
        result = json.loads((folder / "result.json").read_text())
        result["script"] = {"name": "ppo", "version": version}
        (folder / "result.json").write_text(json.dumps(result))
    assert "| version aaaa | 2 " in run("plot r")
    assert "| ppo   | 3 " in run("plot r --group-by script")


@pytest.mark.parametrize("name", ["paper.png", "paper.pdf", "paper.csv", "paper-summary.csv"])
def test_plot_replaces_only_its_own_files(name, run, tmp_path):
    fake_run(tmp_path / "r/1", 1, [0, 0, 1])
    run("plot r --out paper.png")
    run("plot r --out paper.png --y return")
    (tmp_path / name).write_text("my own")
    before = {path: path.read_bytes() for path in tmp_path.glob("paper*")}
    with pytest.raises(SystemExit, match=f"{name} was not made by rlmanip plot"):
        run("plot r --out paper.png")
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"curve": [', '"curve": [], "was": [', "curve is empty"),
        ('"mean_return": -1', '"mean_return": "-1"', "mean_return cannot be '-1'"),
        ('"success_rate": 1', '"success_rate": 100', "success_rate cannot be 100"),
        ('"exp_name"', '"name"', "exp_name is missing"),
        ('"steps": 30', '"steps": null', "steps cannot be None"),
        ('"steps": 30', '"steps": Infinity', "steps cannot be inf"),
        ('"seed": 1,', '"seed": 1,,', "line 1"),
    ],
)
def test_edited_result_gets_one_line(right, wrong, message, run, tmp_path, capsys):
    fake_run(tmp_path / "r", 1, [0, 0, 1])
    path = tmp_path / "r/result.json"
    path.write_text(path.read_text().replace(right, wrong))
    with pytest.raises(SystemExit, match="no finished run"):
        run("plot r")
    assert re.fullmatch(
        rf"Left out.*result\.json is damaged.*{message}.*\n", capsys.readouterr().err
    )


@pytest.mark.parametrize("content", [b'{"loss": 1}', b"[]", b"\xff\x00", b'{"format_version": 99}'])
def test_foreign_result_is_left_out_and_named(content, tmp_path, capsys):
    fake_run(tmp_path / "r/1", 1, [0, 0, 1])
    (tmp_path / "r/result.json").write_bytes(content)
    main(["plot", str(tmp_path), "--out", str(tmp_path / "comparison")])
    printed = capsys.readouterr()
    assert "| ppo   | 1 " in printed.out
    assert printed.err.startswith(f"Left out, because {tmp_path / 'r/result.json'} ")


def test_null_of_the_first_release_is_the_same_setting_as_none_and_zero(run, tmp_path):
    fake_run(tmp_path / "r/1", 1, [0, 0, 1], curriculum=None, episode_steps=None)
    fake_run(tmp_path / "r/2", 2, [0, 0, 1], curriculum="none", episode_steps=0)
    assert "| ppo   | 2 " in run("plot r")
    assert "| curriculum none | 2 " in run("plot r --group-by curriculum")


def test_flag_that_one_version_lacks_is_not_the_label(run, tmp_path):
    fake_run(tmp_path / "r/1", 1, [0, 0, 1])
    fake_run(tmp_path / "r/2", 2, [0, 0, 1], new_flag=3)
    assert "| new_flag 3 | 1 " in run("plot r")  # nothing else tells them apart
    path = tmp_path / "r/2/result.json"
    script = {"name": "ppo", "version": "aaaa"}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"script": script}))
    assert "| version aaaa    | 1 " in run("plot r")
