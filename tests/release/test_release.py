"""What 0.1.0 promised: its ids behave as they did, and all that it stored still opens.

tests/release/make_fixtures.py made the files, with that release's code.
"""

import json
import re
import shutil
import sys
import zipfile

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import rlmanip
from helpers import ROOT, run_script
from rlmanip.cli import main
from rlmanip.training.envs import describe_env
from rlmanip.training.export import to_onnx

ARCHIVE = ROOT / "tests/release/0.1.0.zip"
NAMES = zipfile.ZipFile(ARCHIVE).namelist()
# Another processor rounds differently, and contacts amplify that. See the test of this figure.
TOLERANCE = 1e-4
STRIKE = 10  # the step in which Slide's expert hits the puck


def folders(kind):
    return sorted({name.split("/")[1] for name in NAMES if re.match(rf"{kind}/\w+/", name)})


def load_trajectories():
    trajectories = {}
    with zipfile.ZipFile(ARCHIVE).open("trajectories.npz") as file:
        for name, rows in np.load(file).items():
            env_id, physics, key = name.split(" ")
            trajectories.setdefault((env_id, physics), {})[key] = rows
    return trajectories


TRAJECTORIES = load_trajectories()


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path


def replay(env_id, physics, nudge, arguments):
    """The columns that were stored for this id, as today's code gives them."""
    env = gymnasium.make(env_id, **arguments, **({"physics": physics} if physics else {}))
    actions = TRAJECTORIES[env_id, physics]["action"]
    start = env.reset(seed=1)
    steps = [env.step(action) for action in (actions.astype(float) + nudge if nudge else actions)]
    observations, infos = zip(start, *(step[::4] for step in steps), env.reset(), strict=True)
    env.close()
    if not isinstance(start[0], dict):
        observations = [{"": each} for each in observations]
    columns = {
        "reward": np.array([step[1] for step in steps]),
        "terminated": np.array([step[2] for step in steps]),
        "time_limit": np.array(env.spec.max_episode_steps),
    }
    for kind, dicts in (("observation", observations), ("info", infos)):
        columns |= {f"{kind}.{key}": np.array([each[key] for each in dicts]) for key in dicts[0]}
    return columns


def assert_replays(env_id, physics, nudge=0.0, **arguments):
    expected, columns = TRAJECTORIES[env_id, physics], replay(env_id, physics, nudge, arguments)
    assert {name for name in columns if name.startswith("observation.")} <= expected.keys()
    for name in expected.keys() - {"action"}:
        rows, wanted = columns[name], expected[name]
        assert rows.dtype == wanted.dtype, name
        if name.endswith("_image"):  # OpenGL drivers differ at edges
            assert np.abs(rows[:: len(expected["action"])] - wanted.astype(int)).mean() < 1.5
            continue
        if "Slide" in env_id and rows.ndim:
            # A struck puck's wobble is chaotic, so from then on only its path is compared.
            if name == "observation.achieved_goal":
                np.testing.assert_allclose(rows, wanted, atol=0.003, rtol=0)
            rows, wanted = (np.delete(each, slice(STRIKE, 25), 0) for each in (rows, wanted))
        scale = 1000 if name == "info.contact_force" else 1  # newtons, by the thousand
        np.testing.assert_allclose(rows, wanted, atol=TOLERANCE * scale, rtol=0, err_msg=name)


@pytest.mark.parametrize(("env_id", "physics"), TRAJECTORIES)
def test_released_id_behaves_as_it_did(env_id, physics):
    assert_replays(env_id, physics)


@pytest.mark.parametrize(("env_id", "physics"), [key for key in TRAJECTORIES if "Fetch" in key[0]])
def test_tolerance_survives_a_thousand_roundings_in_every_action(env_id, physics):
    assert_replays(env_id, physics, nudge=1000 * sys.float_info.epsilon)


@pytest.mark.parametrize("change", [{"damping": 0.41}, {"force_limit": 199}, {"tolerance": 0.5}])
def test_tolerance_does_not_hide_a_small_change(change):
    with pytest.raises(AssertionError):
        assert_replays("RLManip/FetchValve-v0", "", **change)


def stored_steps(folder):
    arrays = dict(np.load(folder / "actions.npz"))
    for index, action in enumerate(arrays.pop("action")):
        observation = {name.partition(".")[2]: rows[index] for name, rows in arrays.items()}
        yield observation.get("", observation), action


@pytest.mark.parametrize(
    "folder", [f"{kind}/{name}" for kind in ("finished", "policies") for name in folders(kind)]
)
def test_policy_acts_as_it_did(folder, stored):
    policy = rlmanip.load_policy(folder)
    for observation, action in stored_steps(stored / folder):
        np.testing.assert_allclose(policy(observation), action, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", folders("finished"))
def test_run_evaluates_to_its_result(name, stored, capsys):
    result = json.loads((stored / "finished" / name / "result.json").read_text())
    main(["eval", f"finished/{name}", "--episodes", "20"])
    printed = re.search(r"Return: (\S+) \(95% interval (\S+) to (\S+)\)", capsys.readouterr().out)
    mean, low, high = map(float, printed.groups())
    # The release drew the sensor's noise and the ice's slips for a whole batch at once.
    is_redrawn = name in ("cacla_predictive", "ppo_discrete")
    margin = high - low + 0.1 if is_redrawn else 0
    assert mean == pytest.approx(result["mean_return"], rel=1e-3, abs=margin)


def test_results_plot(stored, capsys):
    main(["plot", "finished", "stopped", "--y", "return"])
    printed = capsys.readouterr().out
    for name in folders("finished"):
        result = json.loads((stored / "finished" / name / "result.json").read_text())
        mean = float(f"{result['mean_return']:.4g}")
        row = rf"\| {result['env_id']} .*\| {mean} "
        assert re.search(row, printed), printed


def weights_in_format_1(policy):
    """The learned matrices, laid out as torch has them."""
    if policy.estimator:
        count = sum(name.startswith("weight") for name in policy.estimator)
        matrices = [policy.estimator[f"weight{index}"] for index in range(count)]
        return [each.transpose(0, 3, 1, 2) if each.ndim == 4 else each for each in matrices]
    return [arrays["weight"] for _, arrays in policy.layers if "weight" in arrays]


def weights_in_format_2(policy):
    weights = {name.removeprefix("agent."): each for name, each in policy.weights.items()}
    network = "target_actor" if "target_actor.0.weight" in weights else "actor|eye|head"
    names = [name for name in sorted(weights) if re.fullmatch(rf"({network})\.\d\.weight", name)]
    matrices = [weights[name] for name in names]
    if policy.has_memory:
        elman = np.hstack([weights["elman.rnn.weight_ih_l0"], weights["elman.rnn.weight_hh_l0"]])
        return [elman, *matrices]
    return matrices


@pytest.mark.parametrize("name", folders("stopped"))
def test_stopped_run_goes_on_to_the_policy_of_an_unbroken_one(name, stored):
    folder = stored / "stopped" / name
    before = json.loads((folder / "progress.json").read_text())
    stopped = rlmanip.load_policy(folder)
    run_script(before["args"]["exp_name"], "--resume", "--run-dir", folder)
    result = json.loads((folder / "result.json").read_text())
    assert result["steps"] >= 600
    # The seconds show that these evaluations were not made again.
    assert result["curve"][: len(before["curve"])] == before["curve"] != []

    finished = weights_in_format_1(rlmanip.load_policy(f"finished/{name}"))

    def distance(weights):
        pairs = zip(weights, finished, strict=True)
        return sum(np.abs(mine - theirs).sum() for mine, theirs in pairs)

    resumed = weights_in_format_2(rlmanip.load_policy(folder))
    assert distance(resumed) < 0.5 * distance(weights_in_format_1(stopped))


NETWORKS = [f"finished/{name}" for name in folders("stopped")] + ["policies/layer_norm"]


@pytest.mark.parametrize("folder", NETWORKS)
def test_network_exports_to_a_graph_that_acts_as_it_did(folder, stored):
    policy = rlmanip.load_policy(folder)
    space = describe_env(policy.env_id, policy.env_kwargs).observation_space
    (stored / "policy.onnx").write_bytes(to_onnx(policy, space))
    exported = rlmanip.load_policy("policy.onnx")
    assert exported.setting == policy.setting
    for observation, action in stored_steps(stored / folder):
        np.testing.assert_allclose(exported(observation), action, atol=1e-5, rtol=0, strict=True)


def test_finished_run_has_no_checkpoint_to_go_on_from_and_says_what_to_do(stored):
    flags = "--resume", "--run-dir", "finished/cacla", "--total-timesteps", 900
    with pytest.raises(SystemExit, match=r"--init-from finished.cacla$"):
        run_script("cacla", *flags)
    assert (stored / "finished/cacla/result.json").exists()


def test_recording_replays(stored):
    data = np.load("recording.npz")
    about = json.loads(data["about"].item())
    env = gymnasium.make(about["env_id"], **about["env_kwargs"])
    for number, seed in enumerate(data["seeds"].tolist()):
        env.reset(seed=seed)
        for row in np.flatnonzero(data["episode"] == number)[:24]:
            observation = env.step(data["action"][row])[0]["observation"]
            np.testing.assert_allclose(observation, data["next_observation"][row], atol=TOLERANCE)

    main("record RLManip/FetchValve-v0 --episodes 2 --noise 0.1 --out new.npz".split())
    new = np.load("new.npz")
    for key in data.keys() - {"about"}:
        assert (new[key].shape, new[key].dtype) == (data[key].shape, data[key].dtype)
    assert json.loads(new["about"].item()).items() >= about.items()


@pytest.mark.parametrize("name", ["reach/recorded-v0", "valve/wrapped-v0"])
def test_minari_data_set_recovers_its_env_and_replays(name, stored):
    data = minari.load_dataset(name)
    (episode,), (about,) = data.iterate_episodes(), data.storage.get_episode_metadata([0])
    env = data.recover_environment()
    env.reset(seed=int(about["seed"]))
    observations, rewards, _, truncations, _ = zip(*map(env.step, episode.actions), strict=True)
    seen = episode.observations
    if isinstance(seen, dict):
        seen, observations = seen["observation"], [each["observation"] for each in observations]
    np.testing.assert_allclose(observations, seen[1:], atol=TOLERANCE)
    np.testing.assert_allclose(rewards, episode.rewards, atol=TOLERANCE)
    assert list(truncations) == episode.truncations.tolist()


def test_specs_name_classes_that_are_still_there(stored):
    single, vector = map(EnvSpec.from_json, json.loads((stored / "specs.json").read_text()))
    assert gymnasium.make(single).reset(seed=0)[0] in range(72**2)
    single.additional_wrappers = ()
    for envs in gymnasium.make_vec(vector), gymnasium.make_vec(single, 2):
        envs.reset(seed=0)
        ends = [envs.step(np.zeros((2, 4)))[3].all() for _ in range(50)]
        assert ends == [False] * 49 + [True]
