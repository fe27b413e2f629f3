import json

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

import rlmanip
from rlmanip.policy import Policy
from rlmanip.training.export import export_layers


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    activations = nn.ELU(), nn.ReLU(), nn.SiLU(), nn.Tanh()
    network = nn.Sequential(*(nn.Sequential(nn.Linear(6, 6), each) for each in activations))
    layers = export_layers(network, np.ones((1, 6), np.float32))
    Policy(layers, (2, 3), (6,), "Some-v0", {"size": 2}).save(tmp_path / "policy.safetensors")
    return network, tmp_path / "policy.safetensors"


def test_loaded_policy_acts_as_the_network_on_single_and_batched_inputs(saved):
    network, path = saved
    policy, inputs = rlmanip.load_policy(str(path.parent)), 30 * torch.randn(9, 2, 3)
    expected = network(inputs.flatten(1)).detach().numpy()
    np.testing.assert_allclose(policy(inputs.numpy()), expected, atol=1e-5)
    np.testing.assert_allclose(policy(inputs[4].tolist()), expected[4], atol=1e-5)
    assert (policy.env_id, policy.env_kwargs) == ("Some-v0", {"size": 2})
    with pytest.raises(ValueError, match=r"Some-v0.*\(2, 3\)"):
        policy(np.zeros(7))


def test_export_refuses_what_the_file_would_not_reproduce():
    inputs = np.full((1, 2), -50, np.float32)
    with pytest.raises(TypeError, match="GELU"):
        export_layers(nn.Sequential(nn.GELU()), inputs)
    with pytest.raises(RuntimeError, match="does not act as"):
        export_layers(nn.Sequential(nn.ELU(alpha=3)), inputs)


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
        (lambda path: rewrite(path, layers=[{"kind": "eval", "arrays": []}]), "damaged"),
        (lambda path: rewrite(path, format_version=2), "upgrade RLManip"),
    ],
)
def test_unusable_file_is_explained(saved, damage, message):
    damage(saved[1])
    with pytest.raises(ValueError, match=message):
        rlmanip.load_policy(saved[1])
