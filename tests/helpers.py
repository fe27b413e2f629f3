import contextlib
import itertools
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import rlmanip
from rlmanip import training
from rlmanip.training import checkpoint

ROOT = Path(__file__).parent.parent
IDS = [name for name in gymnasium.registry if name.startswith(("RLManip/Fetch", "RLManip/Panda"))]
SPARSE_IDS = [env_id for env_id in IDS if "Dense" not in env_id]
STATE_IDS = [env_id for env_id in SPARSE_IDS if "Pixels" not in env_id]
PIXELS = "RLManip/FetchValvePixels-v0"
VALVE = "RLManip/FetchValve-v0"
MODES = ["NextStep", "SameStep", "Disabled"]
CONTROLS = ["tool", "pose", "joint_velocity", "joint_position", "torque"]


def register_variant(name, control):
    """A built-in id under another control, with motors that differ from episode to episode."""
    env_id, robot = f"Tests/{name}_{control}-v0", name[:5].lower()
    task = gymnasium.spec(f"RLManip/Fetch{name[5:]}-v0").kwargs["task"]
    varied = {"motor_gain": [0.9, 1.1], "joint_friction": [0, 0.01]}
    rlmanip.register(env_id, task, robot=robot, control=control, **varied)
    return env_id


# With the built-in ids, these have each robot under each control.
VARIANTS = [
    register_variant("FetchPickAndPlace", "tool"),
    register_variant("PandaValveTilted", "joint_velocity"),
    register_variant("FetchPush", "joint_position"),
    register_variant("PandaPickAndPlace", "torque"),
    register_variant("FetchValve", "joint_velocity"),
    register_variant("PandaValve", "joint_position"),
    register_variant("FetchValveTilted", "torque"),
    register_variant("PandaValvePixels", "tool"),
]


def has_motors(env_id):
    return "Panda" in env_id or "Tilted" in env_id or env_id in VARIANTS


def cases(ids, *choices, quick):
    """Each id with all choices. Of the cases with motors, only the slice `quick` is not slow."""
    products = list(itertools.product(ids, *choices))
    motor_cases = [case for case in products if has_motors(case[0])]
    slow = [case for case in motor_cases if case not in motor_cases[quick]]
    return [pytest.param(*case, marks=[pytest.mark.slow] * (case in slow)) for case in products]


def assert_same(first, second):
    assert data_equivalence(first, second, exact=True), f"{first}\n!=\n{second}"


def row(batch, index):
    return {key: values[index] for key, values in batch.items() if not key.startswith("_")}


def noisy_expert(env, seed=0, noise=0.5):
    """A policy that is in contact much of the time, and different at each call."""
    expert, rng = rlmanip.expert(env), np.random.default_rng(seed)

    def act(observation):
        action = expert(observation)
        return action + noise * rng.normal(size=action.shape)

    return act


def achieved(observation, info):
    return (observation if "achieved_goal" in observation else info)["achieved_goal"]


def play(envs, policy, seed=0, steps=None, options=None):
    """The first and last observations, and the last info, of one episode in each env."""
    first = observation = envs.reset(seed=seed, options=options)[0]
    for _ in range(steps or envs.unwrapped.registered_time_limit):
        observation, _, _, _, info = envs.step(policy(observation))
    return first, observation, info


def part(env, observation, name):
    return observation["observation"][..., env.unwrapped.observation_layout[name]]


def python(*arguments, cwd=None, env=None, **options):
    """Run Python in a new process. A None in `env` removes that variable."""
    variables = {
        key: value for key, value in (os.environ | (env or {})).items() if value is not None
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=variables, **options
    )


def run_script(script, *words):
    """Run a baseline, by name, or a script, by path, in this process, as if from a shell."""
    path = str(ROOT / f"baselines/{script}.py" if isinstance(script, str) else script)
    with mock.patch.object(sys, "argv", [path, *map(str, words)]):
        runpy.run_path(path, run_name="__main__")


def as_words(**flags):
    words = []
    for name, value in flags.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]
    return words


def make_args(script, **flags):
    """What a script's module makes of these flags on its command line."""
    defaults_for = getattr(script, "defaults_for", None)
    return training.parse_args(script.Args, defaults_for, as_words(**flags))


def train(script, folder, **flags):
    return script.train(make_args(script, run_dir=folder, **flags))


def train_and_look(script, folder, **flags):
    """The result, and the parts of the run's last checkpoint by name, such as "agent"."""
    with mock.patch.object(checkpoint, "save", wraps=checkpoint.save) as save:
        result = train(script, folder, **flags)
    return result, save.call_args.args[1]


class PowerCutError(Exception):
    pass


@contextlib.contextmanager
def cut_power_at(step):
    """The run within fails once it has written a checkpoint at or after `step`."""
    save = checkpoint.save

    def save_and_fail(path, parts):
        if parts["envs"].steps >= step:
            save(path, parts)
            raise PowerCutError

    with mock.patch.object(checkpoint, "save", save_and_fail), pytest.raises(PowerCutError):
        yield


def train_until(step, script, folder, **flags):
    with cut_power_at(step):
        train(script, folder, **flags | {"checkpoint_seconds": 0})


def resume(script, folder, **flags):
    return train(script, folder, resume=True, checkpoint_seconds=99, **flags)


def outcome(folder):
    """What two runs that went the same way have in common."""
    curve = json.loads((folder / "result.json").read_text())["curve"]
    scores = [(point["step"], point["mean_return"]) for point in curve]
    return (folder / "policy.safetensors").read_bytes(), scores


class PointEnv(gymnasium.Env):
    """A goal env from elsewhere: float64, its own reward, and `success` only in step infos."""

    distance_threshold = 0.3

    def __init__(self, horizon=4):
        box = gymnasium.spaces.Box(-9, 9, (2,), np.float64)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = gymnasium.spaces.Dict(dict.fromkeys(keys, box))
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))
        self.horizon = horizon

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal, self.steps = np.zeros(2), self.np_random.uniform(-1, 1, 2), 0
        return self.observe(), {}

    def step(self, action):
        self.position, self.steps = self.position + 0.5 * np.asarray(action), self.steps + 1
        reward = float(self.compute_reward(self.position, self.goal, {}))
        return self.observe(), reward, False, self.steps >= self.horizon, {"success": reward > 0}

    def observe(self):
        position = self.position
        return {
            "observation": position.copy(),
            "achieved_goal": position.copy(),
            "desired_goal": self.goal.copy(),
        }

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 7.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) <= 0.3)


def win_rate(policy, steps):
    """The exact chance that `policy` crosses FrozenLake-v1 within `steps`, from `P` alone."""
    outcomes, values = gymnasium.make("FrozenLake-v1").unwrapped.P, [0.0] * 16
    for _ in range(steps):
        values = [
            sum(p * (r + values[s] * (not end)) for p, s, r, end in outcomes[state][policy[state]])
            for state in range(16)
        ]
    return values[0]


class Treadmill(gymnasium.Env):
    """Pays 1 a step. Its actions are between 10 and 30, or are 5 and 6."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, ends=False, discrete=False):
        self.ends, kinds = ends, gymnasium.spaces
        self.action_space = kinds.Discrete(2, start=5) if discrete else kinds.Box(10, 30, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        return np.zeros(1, np.float32), 1.0, self.ends, False, {}


gymnasium.register("Treadmill-v0", Treadmill, max_episode_steps=3)
gymnasium.register("Point-v0", PointEnv)
