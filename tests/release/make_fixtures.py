"""Makes the files with which tests/test_release.py holds later versions to a release.

It must run on the release's own code. For 0.1.0:

    git worktree add ../release d8b9691
    PYTHONPATH=../release/src python tests/release/make_fixtures.py ../release tests/release/0.1.0

The files are never made again: a test that fails on them has found a broken promise.
"""

import importlib
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import gymnasium
import minari
import numpy as np
from rlmanip.experiment import checkpoint
from rlmanip.experiment.flags import main as run_script

import rlmanip
from rlmanip import wrappers
from rlmanip.cli import main as command
from rlmanip.policy import LAYERS

STOCK_TASKS = ("Reach", "Push", "Slide", "PickAndPlace")
STEPS = 24
FEW = "--evaluations 3 --eval-episodes 4 --num-envs 4"
TINY = f"{FEW} --total-timesteps 600 --hidden-size 8 --num-layers 2"
TORCH_RUNS = {
    "ppo_continuous": f"ppo_continuous {TINY} --num-steps 25 --env-kwargs damping=0.3",
    "ppo_continuous_pendulum": f"ppo_continuous {TINY} --num-steps 25 --env-id Pendulum-v1",
    "ppo_discrete": f"ppo_discrete {TINY} --num-steps 25 --env-id FrozenLake-v1",
    "reinforce": f"reinforce {TINY} --env-id RLManip/FetchReach-v0",
    "cacla": f"cacla {TINY} --activation elu",
    "cacla_predictive": f"cacla_predictive {TINY} --context-size 6",
    "td3_her": f"td3_her {TINY} --learning-starts 150 --buffer-size 250 --batch-size 16 "
    "--no-bfloat16",
    "valve_vision": f"valve_vision {TINY} --channels 1 --buffer-size 4096 --batch-size 8 "
    "--env-kwargs image_size=8",
}
TABULAR_RUNS = {
    "q_learning": f"q_learning {FEW} --total-timesteps 2000 --env-id RLManip/FetchValveGrasped-v0",
    "sarsa": f"sarsa {FEW} --total-timesteps 600 --env-id MountainCar-v0 --tilings 2 --bins 4",
    "value_iteration": "value_iteration --env-kwargs is_slippery=False --eval-episodes 4",
}


class StopError(Exception):
    pass


def trajectory(env_id, arguments):
    """A noisy expert's first steps, which reach contact, and the next episode's start."""
    env = gymnasium.make(env_id, **arguments)
    rng = np.random.default_rng(0)
    env.action_space.seed(0)
    observation, info = env.reset(seed=1)
    moments = [(observation, info)]
    steps = []
    while len(steps) < STEPS and not (steps and steps[-1]["terminated"]):
        if "Fetch" in env_id:
            action = rlmanip.expert(env)(observation)
            action = (action + rng.normal(0, 0.1, action.shape)).astype(np.float32)
        else:
            action = env.action_space.sample()
        observation, reward, terminated, _, info = env.step(action)
        moments.append((observation, info))
        steps.append({"action": action, "reward": reward, "terminated": terminated})
    moments.append(env.reset())

    arrays = {key: np.array([step[key] for step in steps]) for key in steps[0]}
    arrays["time_limit"] = np.array(env.spec.max_episode_steps)
    observations, infos = zip(*moments, strict=True)
    if not isinstance(observation, dict):
        observations = [{"": each} for each in observations]
    for kind, dicts in (("observation", observations), ("info", infos)):
        for key in dicts[0]:
            rows = np.array([each[key] for each in dicts])
            arrays[f"{kind}.{key}"] = rows[::STEPS] if key.endswith("_image") else rows
    return arrays


def make_trajectories():
    arrays = {}
    for env_id, spec in gymnasium.registry.items():
        if spec.namespace == "RLManip":
            is_stock = spec.name.removeprefix("Fetch").removesuffix("Dense") in STOCK_TASKS
            for physics in ("", "reference") if is_stock else ("",):
                columns = trajectory(env_id, {"physics": physics} if physics else {})
                arrays |= {f"{env_id} {physics} {key}": rows for key, rows in columns.items()}
    np.savez_compressed("trajectories.npz", **arrays)


def train(line, folder, *more):
    script, *flags = line.split()
    module = importlib.import_module(script)
    words = [f"{script}.py", "--exp-name", script, "--run-dir", folder, *flags, *more]
    with mock.patch.object(sys, "argv", words):
        run_script(module.train, module.Args)


def train_and_stop(line, folder):
    save = checkpoint.save

    def save_and_stop(path, parts):
        if parts[0].steps >= 400:
            save(path, parts)
            raise StopError

    with mock.patch.object(checkpoint, "save", save_and_stop):
        try:
            train(line, folder, "--checkpoint-seconds", "0")
        except StopError:
            return
    raise RuntimeError(f"{folder} did not stop")


def save_actions(folder):
    """What the folder's policy does in the first steps of an episode."""
    policy = rlmanip.load_policy(folder)
    env = gymnasium.make(policy.env_id, **policy.env_kwargs)
    observation, _ = env.reset(seed=0)
    observations, actions = [], []
    for _ in range(5):
        observations.append(observation if isinstance(observation, dict) else {"": observation})
        actions.append(policy(observation))
        observation = env.step(actions[-1])[0]
    inputs = {f"observation.{key}": [each[key] for each in observations] for key in observations[0]}
    np.savez_compressed(Path(folder, "actions.npz"), action=actions, **inputs)
    return {kind for kind, _ in policy.layers}


def make_runs():
    kinds = set()
    for name, line in (TORCH_RUNS | TABULAR_RUNS).items():
        train(line, f"finished/{name}")
        kinds |= save_actions(f"finished/{name}")
    for name, line in TORCH_RUNS.items():
        train_and_stop(line, f"stopped/{name}")

    # No script's actor has a layer norm.
    policy = rlmanip.load_policy("finished/td3_her")
    policy.layers.insert(3, ("layer_norm", {}))
    Path("policies/layer_norm").mkdir(parents=True)
    policy.save(Path("policies/layer_norm/policy.safetensors"))
    kinds |= save_actions("policies/layer_norm")
    assert kinds == {*LAYERS, "elman", "valve_estimator"}, kinds

    for pattern in ("events.out.*", "*.png"):
        for path in list(Path().rglob(pattern)):
            path.unlink()


def make_data_sets():
    command("record RLManip/FetchValve-v0 --episodes 2 --noise 0.1 --out recording.npz".split())
    os.environ["MINARI_DATASETS_PATH"] = str(Path("minari").resolve())
    command("record RLManip/FetchReach-v0 --episodes 1 --minari reach/recorded-v0".split())

    env = gymnasium.make("RLManip/FetchValve-v0", damping=0.3, max_episode_steps=20)
    env = wrappers.StartStateCurriculum(env, episodes=7)
    env = wrappers.HindsightRelabel(wrappers.StagedReward(env, reach=1), strategy="final")
    env = minari.DataCollector(wrappers.FlattenGoal(wrappers.DelayedSensor(env, 2, 0.01)))
    env.reset(seed=3)
    env.action_space.seed(3)
    for _ in range(20):
        env.step(env.action_space.sample())
    env.create_dataset("valve/wrapped-v0")
    env.close()

    env = wrappers.DenseReward(wrappers.SparseReward(gymnasium.make("RLManip/FetchReach-v0")))
    env = wrappers.TileCoding(wrappers.DiscreteAction(env), 2, 5, -0.2, 0.2, entries=[-4, -5])
    specs = [wrappers.DiscreteState(env).spec, gymnasium.make_vec("RLManip/FetchPush-v0", 2).spec]
    Path("specs.json").write_text(json.dumps([spec.to_json() for spec in specs]))


def main(release, out):
    release, out = Path(release).resolve(), Path(out).resolve()
    assert Path(rlmanip.__file__).is_relative_to(release), "set PYTHONPATH to the release's src"
    sys.path.insert(0, str(release / "baselines"))
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        make_trajectories()
        make_runs()
        make_data_sets()
        shutil.make_archive(str(out), "zip")


if __name__ == "__main__":
    main(*sys.argv[1:])
