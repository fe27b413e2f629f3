import json
import pickle
import zipfile
from unittest import mock

import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from torch import nn

import rlmanip
from helpers import ROOT, python
from rlmanip.policy import Setting
from rlmanip.training.torch_policy import TorchPolicy


def export(network, shape):
    envs = mock.Mock(single_observation_space=spaces.Box(-9, 9, shape))
    envs.reset.return_value = torch.randn(4, *shape).numpy(), {}
    return TorchPolicy(network).export(Setting("Some-v0", {"size": 2}), envs)


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    activations = nn.ELU(alpha=3), nn.ReLU(), nn.SiLU(), nn.GELU(), nn.Tanh()
    layers = (nn.Sequential(nn.Linear(6, 6), each) for each in activations)
    network = nn.Sequential(nn.Flatten(), *layers)
    export(network, (2, 3)).save(tmp_path / "policy.safetensors")
    return network, tmp_path / "policy.safetensors"


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def any_file(request, tmp_path):
    if request.param == 2:
        return request.getfixturevalue("saved")[1]
    return extract("cacla", tmp_path)


def extract(name, folder):
    """The file of one of 0.1.0's policies."""
    with zipfile.ZipFile(ROOT / "tests/release/0.1.0.zip") as archive:
        return folder / archive.extract(f"finished/{name}/policy.safetensors", folder)


def test_loaded_policy_acts_as_the_network_on_single_and_batched_inputs(saved):
    network, path = saved
    policy, inputs = rlmanip.load_policy(str(path.parent)), 30 * torch.randn(9, 2, 3)
    expected = network(inputs.flatten(1)).detach().numpy()
    np.testing.assert_allclose(policy(inputs.numpy()), expected, atol=1e-5)
    np.testing.assert_allclose(policy(inputs[4].tolist()), expected[4], atol=1e-5)
    assert (policy.env_id, policy.env_kwargs) == ("Some-v0", {"size": 2})
    with pytest.raises(ValueError, match=r"Some-v0.*\(2, 3\)"):
        policy(np.zeros(7))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2)

    def forward(self, observation, memory=None):
        outputs, memory = self.lstm(observation[None], memory)
        return outputs[0], memory


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def recurrent(request, tmp_path):
    """A policy with a memory, and a batch of three observations for it."""
    if request.param == 2:
        return export(Recurrent(), (3,)), np.ones((3, 3))
    policy = rlmanip.load_policy(extract("cacla_predictive", tmp_path))
    return policy, np.ones((3, *policy.input_shape))


def test_reset_forgets_only_in_the_envs_of_its_mask(recurrent):
    policy, observation = recurrent
    first = policy(observation)
    second = policy(observation)
    assert (first != second).any(axis=1).all()
    policy.reset()
    np.testing.assert_array_equal(policy(observation), first)
    policy.reset([False, True, False])
    np.testing.assert_array_equal(policy(observation), [second[0], first[1], second[2]])


def test_pickled_policy_goes_on_with_a_memory_of_its_own(recurrent):
    policy, observation = recurrent
    policy(observation)
    twin = pickle.loads(pickle.dumps(policy))
    assert twin.setting == policy.setting
    np.testing.assert_array_equal(twin(observation), policy(observation))


def rewrite(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["rlmanip"]) | changes
    tensors = safetensors.numpy.load(path.read_bytes())
    path.write_bytes(safetensors.numpy.save(tensors, {"rlmanip": json.dumps(description)}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: torch.save({}, path), "not an RLManip policy"),
        (lambda path: safetensors.numpy.save_file({"a": np.ones(1)}, path), "not an RLManip"),
        (lambda path: rewrite(path, format_version=3), "upgrade RLManip"),
    ],
)
def test_unusable_file_is_explained(any_file, damage, message):
    damage(any_file)
    with pytest.raises(ValueError, match=message):
        rlmanip.load_policy(any_file)


def test_unknown_layer_in_format_1_is_refused(tmp_path):
    path = extract("cacla", tmp_path)
    rewrite(path, layers=[{"kind": "eval", "arrays": []}])
    with pytest.raises(ValueError, match="damaged"):
        rlmanip.load_policy(path)


def with_graph(path, graph):
    """Both kinds of file that hold this graph."""
    policy = rlmanip.load_policy(path)
    policy.graph = graph
    policy.save(path)
    path.with_suffix(".onnx").write_bytes(graph)
    return path, path.with_suffix(".onnx")


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model.Clear(),
        lambda model: model.ClearField("metadata_props"),
        lambda model: model.graph.node.pop(1),
        lambda model: setattr(model.graph.node[1], "op_type", "Unknown"),
        lambda model: setattr(model.graph.initializer[0], "raw_data", b"short"),
    ],
)
def test_damaged_graph_gets_one_line(damage, saved, capfd):
    model = onnx.load_from_string(rlmanip.load_policy(saved[1]).graph)
    damage(model)
    for path in with_graph(saved[1], model.SerializeToString()):
        with pytest.raises(ValueError, match=r"\A.* is damaged.*\Z"):
            rlmanip.load_policy(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("is_a_node", [False, True], ids=["initializer", "constant"])
@pytest.mark.parametrize("location", ["weights.bin", "{}/weights.bin", "../{.name}/weights.bin"])
def test_graph_may_not_read_weights_from_another_file(location, is_a_node, saved, monkeypatch):
    folder = saved[1].parent
    monkeypatch.chdir(folder)
    model = onnx.load_from_string(rlmanip.load_policy(saved[1]).graph)
    weights = model.graph.initializer[0]
    (folder / "weights.bin").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, location.format(folder))
    weights.ClearField("raw_data")
    if is_a_node:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [weights.name], value=weights)
        )
        del model.graph.initializer[0]
    for path in with_graph(saved[1], model.SerializeToString()):
        with pytest.raises(ValueError, match=r"damaged.*(?i:external)"):
            rlmanip.load_policy(path)


TELEMETRY_CHECK = """
import os, sys

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
            sys.exit()  # before it loads, whatever the setting is

sys.meta_path.insert(0, Watcher())
import rlmanip
rlmanip.load_policy(sys.argv[1])
"""


def test_telemetry_is_turned_off_before_onnx_runtime_loads(saved):
    process = python("-c", TELEMETRY_CHECK, saved[1], env={"ORT_DISABLE_TELEMETRY": None})
    assert process.stdout.split() == ["1"], process.stderr
