import os
import re
import signal
import subprocess
import sys
from unittest import mock

import pytest

from helpers import ROOT, VALVE, python, run_script

EXTRAS = ["h5py", "imageio_ffmpeg", "matplotlib", "minari", "ray", "scipy", "tensorboard", "torch"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("baseline ppo", "one of the baselines: actor_critic"),
        ("eval nowhere", "no policy file at nowhere"),
        ("eval RLManip/FetchValv-v0", "Did you mean RLManip/FetchValve-v0"),
        ("eval RLManip/FetchValvePixels-v0", "add --expert"),
        ("eval Pendulum-v1", "no policy ships for Pendulum-v1"),
        ("eval runs/RLManip_FetchValve-v0__ppo__1__17", "no policy file at runs"),
        ("eval Pendulum-v1 --expert", "only RLManip tasks"),
        (f"eval {VALVE} --episodes 0", "--episodes must be at least"),
        (f"eval {VALVE} --env-id RLManip/FetchPush-v0", "reads inputs of shape"),
        (f"eval {VALVE} --env-kwargs physics=reference", "no stock counterpart"),
        (f"video {VALVE} --out a.avi", "must end in .mp4 or .gif"),
        (f"video {VALVE} --out .", "exists already"),
        (f"record {VALVE} --minari no_version", "needs an id like"),
        (
            f"record {VALVE} --successes-only --env-kwargs max_episode_steps=1",
            "in a row have failed",
        ),
        (f"record {VALVE} --out a.npz --minari a/b-v0", "not both"),
        (f"record {VALVE} --out {__file__}/a.npz", "cannot write"),
        (f"video {VALVE} --out {__file__}/a.gif", "cannot write"),
        (f"video {VALVE} --env-kwargs render_mode=depth_array", "needs render_mode=rgb_array"),
        ("plot .", "no finished run"),
        ("plot missing", "no folder missing"),
        ("sweep --scripts sarsa --env-ids Taxi-v4 --flags gamma", "name=value"),
        ("sweep --scripts sarsa --env-ids Taxi-v4 --flags seed=1,2", "may not set seed"),
    ],
)
def test_mistake_gets_one_message_and_leaves_no_file(line, message, run, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run(line)
    assert not list(tmp_path.iterdir())


def with_room_for(size, *words, cwd):
    """Runs Python where no file can grow past `size` bytes, as on a disk that fills."""
    resource = pytest.importorskip("resource")

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    process = python(*words, cwd=cwd, preexec_fn=limit, env={"TQDM_DISABLE": "1"})
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    return process.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_video_on_a_full_disk_is_an_error_and_leaves_no_file(name, tmp_path):
    words = f"-m rlmanip video {VALVE} --episodes 1 --out {name} --env-kwargs width=128 height=128"
    assert with_room_for(3000, *words.split(), cwd=tmp_path).startswith(
        f"error: cannot write {name}"
    )
    assert not list(tmp_path.iterdir())


def test_log_on_a_full_disk_gets_one_line(tmp_path):
    line = with_room_for(20_000, ROOT / "baselines/sarsa.py", cwd=tmp_path)
    assert line.startswith("error: cannot write runs")
    assert "tfevents" in line


def test_buffer_that_no_memory_holds_gets_one_line():
    with (
        mock.patch("rlmanip.wrappers.HerReplayBuffer", side_effect=MemoryError("19 GiB")),
        pytest.raises(SystemExit, match="out of memory; lower --buffer-size"),
    ):
        run_script("td3_her")


@pytest.mark.parametrize("line", ["list", "baseline td3_her"])
def test_output_into_a_closed_pipe_is_no_error_to_read(line):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "rlmanip", *line.split()]
    assert subprocess.run(command, stdout=writing, stderr=subprocess.PIPE).stderr == b""
    os.close(writing)


@pytest.mark.parametrize("name", ["learning_curve.png", "grid.png"])
def test_run_leaves_a_picture_of_the_users_alone(name, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(SystemExit, match=f"would overwrite .*{name}"):
        run_script("q_learning", "--total-timesteps", 100, "--run-dir", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_help_eval_and_video_load_only_the_cores_dependencies(tmp_path):
    for name in EXTRAS:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    code = f"""
import contextlib, sys
from rlmanip.cli import COMMANDS, main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert not [name for name in COMMANDS if f"rlmanip.cli.{{name}}" in sys.modules]
assert "mujoco" not in sys.modules
main("eval {VALVE} --episodes 2".split())
main("video {VALVE} --episodes 1 --env-kwargs max_episode_steps=1".split())
main(["plot", "."])
"""
    process = python("-c", code, cwd=tmp_path)
    assert re.search("(?s)sweep.*Success:.*Saved video.gif", process.stdout), process.stderr
    assert process.stderr.endswith('run pip install "rlmanip[tabular]"\n')
