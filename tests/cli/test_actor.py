import sys
import zipfile

import numpy as np
import onnx
import pytest

import rlmanip
from helpers import ROOT, VALVE, run_script


def test_dense_id_means_the_dense_env(run):
    dense = "RLManip/FetchValveDense-v0"
    assert rlmanip.load_policy(f"rlmanip:{dense}").env_id == dense
    run(f"record {dense} --episodes 4 --seed 3")
    data = np.load("demonstrations.npz")
    distances = np.abs(data["next_achieved_goal"] - data["next_desired_goal"])[:, 0]
    np.testing.assert_allclose(data["reward"], -distances, atol=1e-6)
    assert f"Return: {-distances.sum() / 4:.4g} " in run(f"eval {dense} --episodes 4 --seed 3")


@pytest.mark.parametrize("command", ["eval", "play", "video", "record", "export"])
@pytest.mark.parametrize("place", ["env_id", "task", "robot"])
def test_module_that_a_file_names_is_imported_only_once_it_is_typed(
    command, place, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    module = f"sent_{command}_{place}"
    source = "open('ran', 'w').close()\nfrom rlmanip.envs.tasks.valve import Valve"
    (tmp_path / f"{module}.py").write_text(source)
    policy = rlmanip.load_policy(VALVE)
    policy.env_kwargs = {"friction_torque": 1000}
    if place == "env_id":
        policy.env_id = f"{module}:{VALVE}"
    else:
        policy.env_kwargs[place] = f"{module}:Valve"
    policy.save(tmp_path / "policy.safetensors")
    line = "export ." if command == "export" else f"{command} . --episodes 2"
    with pytest.raises(SystemExit, match=f"run: rlmanip {line} --env") as stop:
        run(line)
    assert not (tmp_path / "ran").exists()
    if command == "eval" and place != "robot":  # for which this policy was not made
        assert "(0 of 2;" in run(stop.value.code.partition("run: rlmanip ")[2])


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_policy_with_broken_weights_gets_one_line(poison, run, tmp_path):
    zipfile.ZipFile(ROOT / "tests/release/0.1.0.zip").extractall(tmp_path)
    policy = rlmanip.load_policy(tmp_path / "finished/ppo_continuous")
    policy.layers[2][1]["weight"][0, 0] = poison
    policy.save(tmp_path / "policy.safetensors")
    with pytest.raises(SystemExit, match=r"its 2\.weight is not finite"):
        run("eval .")


def test_graph_with_broken_weights_gets_one_line(run, tmp_path):
    model = onnx.load_from_string(rlmanip.load_policy(VALVE).graph)
    weight = next(each for each in model.graph.initializer if len(each.dims) == 2)
    weight.raw_data = np.full(weight.dims, np.nan, np.float32).tobytes()
    onnx.save(model, tmp_path / "policy.onnx")
    with pytest.raises(SystemExit, match="its action is not finite"):
        run("eval policy.onnx")


@pytest.mark.parametrize("script", ["q_learning", "ppo_discrete"])
@pytest.mark.parametrize(("own", "other"), [("4x4", "8x8"), ("8x8", "4x4")])
def test_policy_for_other_numbered_states_is_refused(script, own, other, run):
    flags = f"--env-id FrozenLake-v1 --total-timesteps 100 --run-dir r --env-kwargs map_name={own}"
    run_script(script, *flags.split())
    assert "Return" in run("eval r --episodes 2")
    with pytest.raises(SystemExit, match=r"knows (16|64) states, and this env has"):
        run(f"eval r --env-kwargs map_name={other}")
