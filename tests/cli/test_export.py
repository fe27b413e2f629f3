import re
import shutil

import numpy as np
import pytest

import rlmanip
from helpers import ROOT, VALVE
from rlmanip.policy import shipped_path
from rlmanip.policy.network import onnxruntime
from rlmanip.training.envs import add_sensor, make_plain

SHIPPED = sorted(f"RLManip/{path.stem}" for path in shipped_path("any").parent.iterdir())
NETWORKS = "cacla cacla_predictive ppo_continuous ppo_continuous_pendulum ppo_discrete reinforce"
STORED = [f"finished/{name}" for name in [*NETWORKS.split(), "td3_her", "valve_vision"]]


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ROOT / "tests/release/0.1.0.zip", tmp_path)


@pytest.mark.parametrize("source", [*SHIPPED, *STORED, "policies/layer_norm"])
def test_exported_file_acts_as_its_policy_does(source, run, stored):
    printed = run("export", source)
    session = onnxruntime.InferenceSession("policy.onnx")
    policy, loaded = rlmanip.load_policy(source), rlmanip.load_policy("policy.onnx")
    assert (loaded.env_id, loaded.env_kwargs) == (policy.env_id, policy.env_kwargs)
    for node in (*session.get_inputs(), *session.get_outputs()):
        assert f" {node.name}: {node.type}, shape (" in printed

    envs = add_sensor(make_plain(policy.env_id, policy.env_kwargs, 3), policy.sensor)
    memory = {
        node.name: np.zeros((3, *node.shape[1:]), np.float32)
        for node in session.get_inputs()
        if node.name.startswith("memory_")
    }
    assert bool(memory) == policy.has_memory
    observation, _ = envs.reset(seed=0)
    for _ in range(3 if "vision" in source else 20):  # rendering is slow
        inputs = observation if isinstance(observation, dict) else {"observation": observation}
        outputs = ["action", *(f"next_{name}" for name in memory)]
        action, *next_memory = session.run(outputs, inputs | memory)
        memory = dict(zip(memory, next_memory, strict=True))
        expected = policy(observation)
        np.testing.assert_allclose(action, expected, atol=1e-5, rtol=0, strict=True)
        np.testing.assert_allclose(loaded(observation), expected, atol=1e-5, rtol=0)
        observation = envs.step(action)[0]
    envs.close()


def test_example_in_the_docs_runs_and_the_file_is_a_source_and_is_kept(run, tmp_path, capsys):
    page = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    run(re.search(r"^rlmanip (export .*)", page, re.MULTILINE)[1])
    exec(re.search(r"```python notest\n(.*?)```", page, re.DOTALL)[1], {})
    assert capsys.readouterr().out in ("True\n", "1.0\n")
    assert "(4 of 4;" in run("eval policy.onnx --episodes 4")
    before = (tmp_path / "policy.onnx").read_bytes()
    with pytest.raises(SystemExit, match="exists already"):
        run("export RLManip/FetchReach-v0")
    assert (tmp_path / "policy.onnx").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("finished/q_learning", "table"),
        ("finished/sarsa", "table"),
        ("finished/value_iteration", "table"),
        ("nowhere", "no policy file at nowhere"),
        (f"{VALVE} --out policy.pt", r"must end in \.onnx"),
        (f"{VALVE} --env-id RLManip/FetchPush-v0", "cannot act in"),
    ],
)
def test_mistake_gets_one_line_and_leaves_no_file(line, message, run, stored, tmp_path):
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*$"):
        run(f"export {line}")
    assert not list(tmp_path.glob("policy.*"))


@pytest.mark.parametrize(
    ("line", "env_id", "env_kwargs"),
    [
        (f"{VALVE} --env-kwargs friction_torque=6", VALVE, {"friction_torque": 6}),
        (f"{VALVE} --env-id RLManip/FetchValveDense-v0", "RLManip/FetchValveDense-v0", {}),
        ("RLManip/FetchValveDense-v0", "RLManip/FetchValveDense-v0", {}),
    ],
)
def test_file_names_the_env_that_was_asked_for(line, env_id, env_kwargs, run):
    run(f"export {line}")
    policy = rlmanip.load_policy("policy.onnx")
    assert (policy.env_id, policy.env_kwargs) == (env_id, env_kwargs)
