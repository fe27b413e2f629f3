import json
import os
import re
import signal
import subprocess
import sys
import time
from unittest import mock

import gymnasium
import psutil
import pytest

from helpers import VALVE, python
from rlmanip.cli import main
from rlmanip.cli.sweep import settings
from rlmanip.errors import UsageError
from rlmanip.sweeps.jobs import grid
from rlmanip.sweeps.runners import _pack, _unpack
from rlmanip.training.scripts import find_script

# Stands in for a learner: it notes how it was started, and finishes at its second try.
SCRIPT = """
import json, os, pathlib, sys
flags = dict(word[2:].split("=") for word in sys.argv[1:] if word.startswith("--") and "=" in word)
folder = pathlib.Path(flags["run-dir"])
with (folder / "calls").open("a") as file:
    print(os.environ["OMP_NUM_THREADS"], os.environ.get("NODE"), *sys.argv[1:], file=file)
if flags["seed"] == "2" and len((folder / "calls").read_text().splitlines()) == 1:
    sys.exit("the first try fails")
scores = {"success_rate": 0.5, "mean_return": 0}
result = {"format_version": 1, "env_id": "", "seed": 0, "steps": 1, "train_seconds": 1, **scores}
result |= {"args": {"exp_name": "", "env_kwargs": {}}, "curve": [dict(scores, step=1, seconds=1)]}
(folder / "result.json").write_text(json.dumps(result))
"""


def calls(root):
    return {path.parent.name: path.read_text().splitlines() for path in root.rglob("calls")}


def test_flags_as_people_type_them():
    typed = ("--anneal_lr=True,false", "gamma = 0.9, ", "env-kwargs.friction_torque=1", "bins=3 4")
    rest = ["--bins", "3", "4", "--gamma", "0.9", "--env-kwargs", "friction_torque=1"]
    assert settings(typed) == [["--anneal-lr", *rest], ["--no-anneal-lr", *rest]]


@pytest.mark.parametrize("values", ["yes,no", "On,OFF"])
def test_other_words_for_true_and_false(values):
    assert settings([f"aids={values}"]) == [["--aids"], ["--no-aids"]]


def test_flag_that_takes_text_keeps_a_value_that_looks_like_a_boolean(tmp_path):
    own = tmp_path / "mine.py"
    own.write_text('class Args:\n    noise_mode: str = "on"\n    aids: bool = True')
    for script, flag, words in [
        ("cacla_predictive", "input=true", ("--input", "true")),
        (own, "noise-mode=off", ("--noise-mode", "off")),
        (own, "aids=off", ("--no-aids",)),
    ]:
        with mock.patch("rlmanip.cli.sweep.run_here", return_value=(each for each in ())) as run:
            sweep(script, "--flags", flag, "--out", str(tmp_path))
        assert [job.flags for job in run.call_args.args[0]] == [words]


def test_every_job_has_its_own_folder_inside_the_sweeps(tmp_path):
    values = ("a/b", "a_b", "../../x", "x" * 300, "x" * 301)
    jobs = grid(
        ["sarsa"], ["A/B-v0"], [["--exp-name", value] for value in values], [1, 1, 2], tmp_path
    )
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
    printed = capsys.readouterr().out
    assert (printed.count("success 50.0%"), printed.count("skipped: finished earlier")) == (2, 1)
    seen = calls(tmp_path)
    assert {seed: len(lines) for seed, lines in seen.items()} == {"seed-1": 1, "seed-2": 2}
    assert seen["seed-1"][0].startswith("3 ")
    assert seen["seed-1"][0].endswith("--threads=3 --note $(x);y")


def test_from_a_sweep_of_real_scripts_to_a_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = 'total-timesteps=2000 env-kwargs.desc=["SF","FG"] --flags env-kwargs.is_slippery=no'
    line = f"sweep --scripts sarsa q_learning --env-ids FrozenLake-v1 --seeds 1 --flags {flags}"
    main(line.split())
    main(["plot", "runs/sweep"])
    assert "| FrozenLake-v1 | sarsa      | 1 " in capsys.readouterr().out
    paths = list(tmp_path.rglob("result.json"))
    assert len(paths) == 2
    for path in paths:
        assert json.loads(path.read_text())["env_kwargs"] == {
            "is_slippery": False,
            "desc": ["SF", "FG"],
        }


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


def sweep(script, *words):
    main(["sweep", "--scripts", str(script), "--env-ids", "CartPole-v1", "--seeds", "1", *words])


def test_edited_script_never_gets_the_old_ones_results(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script, printed = tmp_path / "mine.py", []
    script.write_text("raise SystemExit('a mistake, which leaves nothing to keep')")
    with pytest.raises(SystemExit, match="1 of 1 runs failed"):
        sweep(script)
    for rate in (0.5, 0.75, 0.75, 0.5):
        script.write_text(SCRIPT.replace("0.5", str(rate)))
        sweep(script)
        printed.append(capsys.readouterr().out.splitlines()[-1])
    assert ["skipped" in line for line in printed] == [False, False, True, True]
    assert ["75.0%" in line for line in printed] == [False, True, True, False]
    assert ["sweep/mine/" in line for line in printed] == [True, False, False, True]

    for note in tmp_path.rglob("script_version.txt"):  # as 0.1.0 left its folders
        note.unlink()
    sweep(script)
    assert "by an unknown version of the script" in capsys.readouterr().out


def test_job_that_fails_after_its_result_is_a_failure_and_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "uploader.py").write_text(SCRIPT + "sys.exit('--resume' not in sys.argv)")
    with pytest.raises(SystemExit, match="1 of 1 runs failed"):
        sweep(script)
    sweep(script)
    sweep(script)
    assert len(calls(tmp_path)["seed-1"]) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_jobs_end_with_the_sweep(number, tmp_path):
    (script := tmp_path / "endless.py").write_text(
        "open('begun', 'w'); import time; time.sleep(1e4)"
    )
    words = "-m rlmanip sweep --env-ids CartPole-v1 --workers 2 --scripts".split()
    process = subprocess.Popen([sys.executable, *words, script], cwd=tmp_path)
    while not (tmp_path / "begun").exists():
        assert process.poll() is None
        time.sleep(0.01)
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert process.wait(timeout=60) != 0
    deadline = time.monotonic() + 60
    while any(map(is_alive, jobs)):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert 1 <= len(list(tmp_path.rglob("log.txt"))) <= 2


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_only_the_cpus_that_the_process_may_use_count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {4, 5, 6}, raising=False)
    with mock.patch("rlmanip.cli.sweep.run_here", return_value=(each for each in ())) as run:
        sweep("sarsa")
    assert run.call_args.args[-1] == 3
    assert gymnasium.make_vec(VALVE, 16).batch.sim._batch.nthread == 3


def test_folder_with_a_link_travels_whole(tmp_path):
    (folder := tmp_path / "run/wandb").mkdir(parents=True)
    (folder / "debug-core.log").symlink_to(tmp_path / "elsewhere.log")
    (folder / "run.wandb").write_text("kept")
    _unpack(_pack(tmp_path / "run"), tmp_path / "copy")
    assert [path.read_text() for path in (tmp_path / "copy/wandb").iterdir()] == ["kept"]


@pytest.mark.parametrize(
    ("cuda", "gpus", "asked"), [("true", 2, 1), ("false", 2, 0), ("true", 0, 0)]
)
def test_cuda_job_asks_ray_for_a_gpu_if_there_is_one(cuda, gpus, asked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ray = mock.Mock(**{"cluster_resources.return_value": {"GPU": gpus}})
    ray.wait.side_effect = UsageError("enough")
    monkeypatch.setitem(sys.modules, "ray", ray)
    with pytest.raises(SystemExit, match="enough"):
        sweep("ppo_discrete", "--ray", "auto", "--flags", f"cuda={cuda}")
    ray.remote.assert_called_once_with(num_cpus=1, num_gpus=asked)


def test_edited_defaults_take_effect_after_a_job_that_broke_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, script = find_script("value_iteration").read_text(), tmp_path / "mine.py"
    words = ["sweep", "--scripts", str(script), "--env-ids", "FrozenLake-v1", "--seeds", "1"]
    script.write_text(re.sub(r"(max_sweeps: .* = )200_000", r"\g<1>2", source))
    with pytest.raises(SystemExit, match="1 of 1 runs failed"):
        main(words)
    assert list(tmp_path.rglob("progress.json"))
    script.write_text(source)
    main(words)
    (result,) = tmp_path.rglob("result.json")
    assert json.loads(result.read_text())["args"]["max_sweeps"] == 200_000


def test_sweep_over_nothing_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="at least one"):
        main(["sweep", "--scripts", "sarsa", "--env-ids", "Taxi-v4", "--seeds"])
