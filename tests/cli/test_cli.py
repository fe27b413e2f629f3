import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

import gymnasium
import imageio.v3 as imageio
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy import stats

import rlmanip
from helpers import ROOT, SPARSE_IDS, VALVE, python, run_script
from rlmanip.analysis.comparison import bootstrap
from rlmanip.cli import main
from rlmanip.cli import record as record_module
from rlmanip.cli.score import wilson_interval


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, *words):
        main([*line.split(), *words])
        return capsys.readouterr().out

    return command


def test_list_and_baseline(run):
    listing = run("list")
    assert all(env_id in listing for env_id in SPARSE_IDS)
    assert "| 150 " in next(line for line in listing.splitlines() if "MultiTurn" in line)
    for script in (ROOT / "baselines").glob("*.py"):
        assert run("baseline", script.name) == script.read_text(encoding="utf-8")


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (7, 20), (995, 1000), (50, 50)])
def test_interval_is_wilsons(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(expected, abs=1e-9)


def test_eval_counts_what_the_plain_env_gives(run):
    env, policy, wins = gymnasium.make(VALVE, tolerance=0.02), rlmanip.load_policy(VALVE), 0
    for seed in range(5, 35):
        observation, _ = env.reset(seed=seed)
        for _ in range(50):
            observation, *_, info = env.step(policy(observation))
        wins += info["is_success"]
    assert 0 < wins < 30
    assert f"({wins} of 30;" in run(
        f"eval {VALVE} --episodes 30 --seed 5 --env-kwargs tolerance=0.02"
    )


def test_eval_under_other_physics_in_another_env_and_of_an_expert(run):
    assert "(4 of 4;" in run(
        "eval RLManip/FetchReach-v0 --episodes 4 --env-kwargs physics=reference"
    )
    assert "(4 of 4;" in run(
        f"eval {VALVE} --episodes 4 --env-id RLManip/FetchValveGraspedDense-v0"
    )
    assert "(0 of 4;" in run(f"eval {VALVE} --expert --episodes 4 --env-kwargs friction_torque=900")


@pytest.mark.parametrize("name", ["-a clip.mp4", "films/a.GIF"])
def test_video(name, run, tmp_path):
    run(f"video {VALVE} --episodes 1 --env-kwargs width=64 height=48", f"--out={name}")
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


def test_recorded_steps_replay_in_the_plain_env(run):
    flags = "--episodes 12 --noise 0.6 --successes-only"
    flags += " --env-kwargs terminate_on_success=true max_episode_steps=22"
    assert "Saved 12 of " in run(f"record {VALVE} --expert {flags}")
    data = np.load("demonstrations.npz")
    about = json.loads(data["about"].item())
    env = gymnasium.make(about["env_id"], **about["env_kwargs"])
    assert data["seeds"].max() > 11  # some were left out
    for number, seed in enumerate(data["seeds"].tolist()):
        observation, _ = env.reset(seed=seed)
        for row in np.flatnonzero(data["episode"] == number):
            np.testing.assert_array_equal(data["observation"][row], observation["observation"])
            observation, reward, terminated, _, info = env.step(data["action"][row])
            np.testing.assert_array_equal(
                data["next_achieved_goal"][row], observation["achieved_goal"]
            )
            assert (reward, terminated) == (data["reward"][row], data["terminated"][row])
        assert info["is_success"]


@pytest.mark.parametrize("source", [VALVE, "RLManip/FetchValvePixels-v0 --expert"])
def test_recorded_minari_data_set_replays(source, run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    line = f"record {source} --episodes 2 --minari valve/demo-v0 --env-kwargs damping=0.3"
    run(line)
    data = minari.load_dataset("valve/demo-v0")
    env = data.recover_environment()
    env.reset(seed=1)
    last = [env.step(action)[0] for action in data[1].actions][-1]
    np.testing.assert_equal(last, {key: rows[-1] for key, rows in data[1].observations.items()})
    with pytest.raises(SystemExit, match="exists already"):
        run(line)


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


def test_baseline_is_saved_as_a_new_file(run, tmp_path):
    run("baseline sarsa --out mine.py")
    assert (tmp_path / "mine.py").read_bytes() == (ROOT / "baselines/sarsa.py").read_bytes()
    with pytest.raises(SystemExit, match="exists already"):
        run("baseline cacla --out mine.py")


def test_dense_id_means_the_dense_env(run):
    dense = "RLManip/FetchValveDense-v0"
    assert rlmanip.load_policy(f"rlmanip:{dense}").env_id == dense
    run(f"record {dense} --episodes 4 --seed 3")
    data = np.load("demonstrations.npz")
    distances = np.abs(data["next_achieved_goal"] - data["next_desired_goal"])[:, 0]
    np.testing.assert_allclose(data["reward"], -distances, atol=1e-6)
    assert f"Return: {-distances.sum() / 4:.4g} " in run(f"eval {dense} --episodes 4 --seed 3")


@pytest.mark.parametrize("command", ["eval", "play", "video", "record"])
@pytest.mark.parametrize("place", ["env_id", "task"])
def test_module_that_a_file_names_is_imported_only_once_it_is_typed(
    command, place, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    module = f"sent_{command}_{place}"
    source = "open('ran', 'w').close()\nfrom rlmanip.envs.tasks.valve import Valve"
    (tmp_path / f"{module}.py").write_text(source)
    policy = rlmanip.load_policy(VALVE)
    policy.env_kwargs = {"friction_torque": 1000}
    if place == "task":
        policy.env_kwargs["task"] = f"{module}:Valve"
    else:
        policy.env_id = f"{module}:{VALVE}"
    policy.save(tmp_path / "policy.safetensors")
    with pytest.raises(SystemExit, match=f"run: rlmanip {command} . --episodes 2 --env") as stop:
        run(f"{command} . --episodes 2")
    assert not (tmp_path / "ran").exists()
    if command == "eval":
        assert "(0 of 2;" in run(stop.value.code.partition("run: rlmanip ")[2])


@pytest.mark.parametrize("env_id", ["Taxi-v4", "Blackjack-v1", "CliffWalking-v1"])
def test_recorded_episodes_of_other_envs_replay_from_their_seeds(
    env_id, run, tmp_path, monkeypatch
):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    run_script(
        "sarsa",
        "--env-id",
        env_id,
        "--run-dir",
        "run",
        *"--total-timesteps 1 --eval-episodes 1".split(),
    )
    run("record run --episodes 20")
    run("record run --episodes 20 --minari other/demo-v0")
    data, stored = np.load("demonstrations.npz"), minari.load_dataset("other/demo-v0")
    env = gymnasium.make(env_id)
    for number, seed in enumerate(data["seeds"].tolist()):
        rows = np.flatnonzero(data["episode"] == number)
        seen = [env.reset(seed=seed)[0], *(env.step(action)[0] for action in data["action"][rows])]
        np.testing.assert_array_equal(seen[:-1], data["observation"][rows])
        np.testing.assert_array_equal(seen, np.transpose(stored[number].observations))
        assert data["terminated"][rows[-1]] or data["truncated"][rows[-1]]


def while_recording(event):
    """Something happens once three episodes have been played."""
    play = record_module.play_episodes

    def play_with_event(*arguments):
        for number, episode in enumerate(play(*arguments)):
            if number == 3:
                event()
            yield episode

    return mock.patch.object(record_module, "play_episodes", play_with_event)


def test_file_that_appears_while_recording_is_kept(run, tmp_path):
    with while_recording(lambda: (tmp_path / "a.npz").write_text("mine")):
        assert run(f"record {VALVE} --episodes 5 --out a.npz").endswith("to a-2.npz\n")
    assert (tmp_path / "a.npz").read_text() == "mine"
    assert len(np.load("a-2.npz")["seeds"]) == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopped_recording_saves_its_finished_episodes(number, run):
    with while_recording(lambda: signal.raise_signal(number)), pytest.raises(SystemExit) as stop:
        run(f"record {VALVE} --episodes 5")
    assert stop.value.code == 128 + number
    assert np.load("demonstrations.npz")["seeds"].tolist() == [0, 1, 2]


def test_recording_for_minari_needs_no_jax(tmp_path):
    (tmp_path / "jax.py").write_text("raise ImportError('no jax')")
    words = f"-m rlmanip record {VALVE} --episodes 1 --minari valve/lean-v0".split()
    process = python(*words, cwd=tmp_path, env={"MINARI_DATASETS_PATH": str(tmp_path)})
    assert process.returncode == 0, process.stderr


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
def test_edited_result_gets_one_line(right, wrong, message, run, tmp_path):
    fake_run(tmp_path / "r", 1, [0, 0, 1])
    path = tmp_path / "r/result.json"
    path.write_text(path.read_text().replace(right, wrong))
    with pytest.raises(SystemExit, match=rf"result\.json is damaged.*{message}"):
        run("plot r")


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_policy_with_broken_weights_gets_one_line(poison, run, tmp_path):
    policy = rlmanip.load_policy(VALVE)
    policy.layers[2][1]["weight"][0, 0] = poison
    policy.save(tmp_path / "policy.safetensors")
    with pytest.raises(SystemExit, match="the weight of layer 2 is not finite"):
        run("eval .")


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


@pytest.mark.parametrize("script", ["q_learning", "ppo_discrete"])
@pytest.mark.parametrize(("own", "other"), [("4x4", "8x8"), ("8x8", "4x4")])
def test_policy_for_other_numbered_states_is_refused(script, own, other, run):
    flags = f"--env-id FrozenLake-v1 --total-timesteps 100 --run-dir r --env-kwargs map_name={own}"
    run_script(script, *flags.split())
    assert "Return" in run("eval r --episodes 2")
    with pytest.raises(SystemExit, match=r"knows (16|64) states, and this env has"):
        run(f"eval r --env-kwargs map_name={other}")


@pytest.mark.parametrize("name", ["learning_curve.png", "grid.png"])
def test_run_leaves_a_picture_of_the_users_alone(name, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(SystemExit, match=f"would overwrite .*{name}"):
        run_script("q_learning", "--total-timesteps", 100, "--run-dir", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_env_that_minari_cannot_name_is_refused_before_recording(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    monkeypatch.setitem(gymnasium.registry, "ByClass-v0", EnvSpec("ByClass-v0", FrozenLakeEnv))
    run_script("value_iteration", "--run-dir", "r")
    with pytest.raises(SystemExit, match='entry_point="module:Class"'):
        run("record r --env-id ByClass-v0 --minari mine/lake-v0")
    assert not (tmp_path / "sets/mine").exists()


def test_gif_keeps_the_colour_of_the_small_goal_marker(run):
    run(f"video {VALVE} --episodes 1 --seed 0 --env-kwargs max_episode_steps=1")
    with gymnasium.make(VALVE, render_mode="rgb_array") as env:
        env.reset(seed=0)
        drawn = env.render().astype(int)
    assert np.abs(imageio.imread("video.gif", index=0)[..., :3] - drawn).max() < 40
