"""Any torch network is saved as it acts, and then works wherever a policy does."""

import pickle
from unittest import mock

import gymnasium
import imageio.v3 as imageio
import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import networks
import rlmanip
from helpers import PIXELS, outcome, python, resume, row, train, train_and_look, train_until
from rlmanip import training
from rlmanip.cli import main
from rlmanip.policy import Setting
from rlmanip.training import tracing
from rlmanip.training.torch_policy import TorchPolicy

REACH = "RLManip/FetchReach-v0"
BRIEF = {"evaluations": 1, "eval_episodes": 2}
SHORT = {"max_episode_steps": 4}
# Only torch's slower exporter takes these, so they share one network.
COMPILED = ["rms norm", "attention", "transformer", "dynamo only"]
TRACED = [name for name in networks.BLOCKS if name not in COMPILED]
RUNS = {
    "feed-forward": {"layers": ",".join(TRACED), "env_kwargs": SHORT},
    "dynamo": {"layers": ",".join(COMPILED), "env_kwargs": SHORT},
    "pixels and gru": {"layers": "gru", "env_id": PIXELS, "env_kwargs": SHORT | {"image_size": 8}},
    "lstm": {"layers": "dropout,lstm", "env_kwargs": SHORT},
}


@pytest.fixture(scope="module")
def envs():
    envs = training.Monitor(gymnasium.make_vec(training.env_spec(networks.Args()), 37))
    envs.reset(seed=0)
    return envs


@pytest.mark.parametrize("layers", [*TRACED, *networks.CORES, ",".join([*COMPILED, "lstm"])])
def test_saved_actions_are_the_modules_whatever_the_batch_size(layers, envs, tmp_path, capfd):
    torch.manual_seed(0)
    network = networks.make_network(envs, layers)
    compiling = mock.Mock(wraps=tracing._export_by_compiling)
    with mock.patch.object(tracing, "_export_by_compiling", compiling):
        TorchPolicy(network).export(Setting(REACH, {}), envs).save(tmp_path / "policy")
    assert compiling.called == ("dynamo only" in layers)
    assert capfd.readouterr() == ("", "")
    assert network.training
    network.eval()
    batched, few, single = (rlmanip.load_policy(tmp_path / "policy") for _ in range(3))
    assert networks.__file__.encode() not in batched.graph
    observation, _ = envs.reset(seed=1)
    memory = None
    for _ in range(4):
        expected, memory = networks.act(network, observation, memory)
        action = batched(observation)
        np.testing.assert_allclose(action, expected.detach(), atol=1e-5, rtol=0)
        np.testing.assert_array_equal(few(row(observation, slice(-3, None))), action[-3:])
        np.testing.assert_array_equal(single(row(observation, 5)), action[5])
        observation = envs.step(action)[0]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder, the result and the trained network of each of RUNS."""
    made = {}
    for name, flags in RUNS.items():
        folder = tmp_path_factory.mktemp("run")
        result, parts = train_and_look(networks, folder, **BRIEF, **flags)
        made[name] = folder, result, parts["network"].eval()
    return made


@pytest.mark.parametrize("name", RUNS)
def test_run_resumes_exactly(name, runs, tmp_path):
    train_until(12, networks, tmp_path, **BRIEF, **RUNS[name])
    resume(networks, tmp_path)
    assert outcome(tmp_path) == outcome(runs[name][0])


@pytest.mark.parametrize("name", RUNS)
def test_commands_take_the_run(name, runs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder, result, network = runs[name]
    main(["eval", str(folder), "--episodes", "10"])
    assert f"Return: {result['mean_return']:.4g} " in capsys.readouterr().out
    main(["video", str(folder), "--episodes", "1", "--out", "video.mp4"])
    assert len(imageio.imread("video.mp4")) > 4

    main(["record", str(folder), "--episodes", "2", "--out", "steps.npz"])
    steps = np.load("steps.npz")
    env = gymnasium.make(result["env_id"], **result["env_kwargs"])
    observation, _ = env.reset(seed=int(steps["seeds"][1]))
    batch = {key: values[None] for key, values in observation.items()}
    expected = networks.act(network, batch, None)[0].detach()
    np.testing.assert_allclose(steps["action"][steps["episode"] == 1][:1], expected, atol=1e-5)

    main(["export", str(folder), "--out", "policy.onnx"])
    session = onnxruntime.InferenceSession("policy.onnx", providers=["CPUExecutionProvider"])
    inputs = {key: rows.numpy() for key, rows in training.as_tensors(batch).items()}
    for each in session.get_inputs()[len(inputs) :]:
        inputs[each.name] = np.zeros((1, *each.shape[1:]), np.float32)
    np.testing.assert_allclose(session.run(["action"], inputs)[0], expected, atol=1e-5)


WITHOUT_TORCH = """
import pickle, sys
sys.modules.update(torch=None, onnx=None)
import rlmanip

with open("cases.pickle", "rb") as file:
    for folder, observation, action in pickle.load(file):
        assert abs(rlmanip.load_policy(folder)(observation) - action).max() < 1e-5
"""


def test_policies_act_without_torch(runs, tmp_path):
    cases = []
    for folder, result, network in runs.values():
        observation, _ = gymnasium.make_vec(result["env_id"], 2, **result["env_kwargs"]).reset()
        action, _ = networks.act(network, observation, None)
        cases.append((folder, observation, action.detach().numpy()))
    (tmp_path / "cases.pickle").write_bytes(pickle.dumps(cases))
    process = python("-c", WITHOUT_TORCH, cwd=tmp_path)
    assert process.returncode == 0, process.stderr


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


def branch(x):
    return x if x.abs().max() < 100 else -x


@pytest.mark.parametrize(
    ("last_layer", "message"),
    [
        (networks.Apply(branch), "cannot be saved.*branch"),
        (networks.Apply(lambda x: x + torch.randn_like(x)), "must be deterministic"),
        (networks.Apply(lambda x: x + 1e-4 * torch.randn_like(x)), "must be deterministic"),
        (networks.Apply(lambda x: x - x.mean(0)), "each row"),
        (networks.Apply(torch.special.i0), "cannot be saved.*i0"),
        (Counting(), "keep no state"),
        (networks.Apply(lambda x: (x, x.sum(1))), "the env's action alone"),
        (networks.Apply(torch.squeeze), "batch axis first"),
        (networks.Apply(lambda x: x[:, :2]), "the env's actions, of shape"),
    ],
)
def test_policy_that_cannot_be_saved_gets_one_line_and_no_folder(
    last_layer, message, tmp_path, capfd
):
    def make_network(envs, layers):
        return nn.Sequential(networks.Network(envs, []), last_layer)

    with (
        mock.patch.object(networks, "make_network", make_network),
        pytest.raises(training.UsageError, match=rf"\A.*{message}.*\Z"),
    ):
        train(networks, tmp_path / "run", **BRIEF)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
