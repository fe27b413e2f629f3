import json
import os
from unittest import mock

import pytest

from helpers import python
from rlmanip.cli import main
from rlmanip.cli.sweep import settings
from rlmanip.experiment.sweep import grid

# Stands in for a learner: it notes how it was started, and finishes at its second try.
SCRIPT = """
import json, os, pathlib, sys
flags = dict(word[2:].split("=") for word in sys.argv[1:] if word.startswith("--") and "=" in word)
folder = pathlib.Path(flags["run-dir"])
with (folder / "calls").open("a") as file:
    print(os.environ["OMP_NUM_THREADS"], os.environ.get("NODE"), *sys.argv[1:], file=file)
if flags["seed"] == "2" and len((folder / "calls").read_text().splitlines()) == 1:
    sys.exit("the first try fails")
result = {"format_version": 1, "args": {"seed": 0}, "curve": [], "success_rate": 0.5}
(folder / "result.json").write_text(json.dumps(result))
"""


def calls(root):
    return {path.parent.name: path.read_text().splitlines() for path in root.rglob("calls")}


def test_flags_as_people_type_them():
    typed = ("--anneal_lr=True,false", "gamma = 0.9, ", "env-kwargs.friction_torque=1", "bins=3 4")
    rest = ["--bins", "3", "4", "--gamma", "0.9", "--env-kwargs", "friction_torque=1"]
    assert settings(typed) == [["--anneal-lr", *rest], ["--no-anneal-lr", *rest]]


def test_every_job_has_its_own_folder_inside_the_sweeps(tmp_path):
    values = ("a/b", "a_b", "../../x", "x" * 300, "x" * 301)
    jobs = grid(["sarsa"], ["A/B-v0"], [["--exp-name", value] for value in values], [1, 1, 2])
    folders = {job.folder(tmp_path).resolve() for job in jobs}
    assert len(folders) == len(jobs) == 10
    assert {folder.parents[3] for folder in folders} == {tmp_path}


def test_failed_runs_are_reported_and_only_they_run_again(tmp_path, capsys):
    (script := tmp_path / "my learner.py").write_text(SCRIPT)
    words = ["sweep", "--scripts", str(script), "--env-ids", "CartPole-v1", "--seeds", "1", "2"]
    words += ["--flags", "note=$(x);y", "--threads", "3", "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match="1 of 2 runs failed"):
        main(words)
    assert "the first try fails" in capsys.readouterr().err
    main(words)
    assert capsys.readouterr().out.count("success 50.0%") == 2
    seen = calls(tmp_path)
    assert {seed: len(lines) for seed, lines in seen.items()} == {"seed-1": 1, "seed-2": 2}
    assert seen["seed-1"][0].startswith("3 ")
    assert seen["seed-1"][0].endswith("--threads=3 --resume --note $(x);y")


def test_from_a_sweep_of_real_scripts_to_a_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = "total-timesteps=2000 evaluations=2 env-kwargs.is_slippery=false"
    line = f"sweep --scripts sarsa q_learning --env-ids FrozenLake-v1 --seeds 1 --flags {flags}"
    main(line.split())
    main(["plot", "runs/sweep"])
    assert "| FrozenLake-v1 | sarsa      | 1 " in capsys.readouterr().out
    for path in tmp_path.rglob("result.json"):
        assert json.loads(path.read_text())["env_kwargs"] == {"is_slippery": False}


def test_ray_runs_jobs_on_both_nodes_and_brings_them_back(tmp_path):
    # Ray stays on loopback if it takes this for a machine without clusters. Without that file in
    # the home folder, it would ask cloud metadata addresses where it is running.
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    variables["HOME"] = str(tmp_path)
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with mock.patch.dict(os.environ, variables):
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for name in ("first", "second"):
                with mock.patch.dict(os.environ, NODE=name):
                    cluster.add_node(
                        num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False
                    )
            (script := tmp_path / "learner.py").write_text("import time; time.sleep(1)" + SCRIPT)
            words = "-m", "rlmanip", "sweep", "--env-ids", "FrozenLake-v1", "--ray", cluster.address
            first = python(*words, "--scripts", script, "--seeds", *"1234", cwd=tmp_path)
            again = python(
                *words, "--scripts", script, "value_iteration", "--seeds", "2", cwd=tmp_path
            )
        finally:
            cluster.shutdown()
    assert "1 of 4 runs failed" in first.stderr
    assert again.returncode == 0, again.stderr
    seen = calls(tmp_path)
    assert {line.split()[1] for lines in seen.values() for line in lines} == {"first", "second"}
    assert len(seen["seed-2"]) == 2  # its folder went back out with it
    assert list(tmp_path.glob("runs/sweep/value_iteration/*/*/*/policy.safetensors"))
