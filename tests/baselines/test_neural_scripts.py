"""Every torch script but `ppo_continuous.py` and `valve_vision.py`, which have their own files."""

import json
from unittest import mock

import gymnasium
import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cacla
import cacla_predictive
import ppo_continuous
import ppo_discrete
import reinforce
import rlmanip
import sac_her
import td3_her
from helpers import ROOT, PointEnv, python, train_and_look
from rlmanip.errors import UsageError
from rlmanip.policy import Setting
from rlmanip.training.torch_policy import TorchPolicy
from rlmanip.wrappers import DelayedSensor

SLOW = pytest.mark.slow
SPARSE = {"reward": "sparse", "curriculum": "none"}
HINDSIGHT = pytest.mark.parametrize("script", [td3_her, sac_her], ids=["td3", "sac"])


def train(script, env_id, folder, **flags):
    return train_and_look(script, folder, env_id=env_id, **{"evaluations": 1} | flags)


def fetch(task):
    return f"RLManip/Fetch{task}-v0"


@pytest.mark.parametrize(
    ("script", "env_id", "flags", "least"),
    [
        (td3_her, fetch("Reach"), {}, 0.98),
        (td3_her, "Point-v0", {"total_timesteps": 1500, "learning_starts": 300}, 0.9),
        (sac_her, fetch("Reach"), {}, 0.98),
        (sac_her, "Point-v0", {"total_timesteps": 1500, "learning_starts": 300}, 0.9),
        (reinforce, fetch("Reach"), {}, 0.98),
        (ppo_discrete, "CartPole-v1", {}, 475),
        (cacla, fetch("Reach"), {"total_timesteps": 30_000}, 0.98),
        (cacla, fetch("Reach"), {"total_timesteps": 30_000, "var": False}, 0.98),
        pytest.param(reinforce, "CartPole-v1", {}, 475, marks=SLOW),
        pytest.param(reinforce, "CartPole-v1", {"baseline": False}, 475, marks=SLOW),
        pytest.param(cacla, "InvertedPendulum-v5", {}, 950, marks=SLOW),
        pytest.param(cacla, fetch("ValveGrasped"), {}, 0.95, marks=SLOW),
        pytest.param(cacla_predictive, "RLManip/Docking-v0", {}, 0.95, marks=SLOW),
        pytest.param(sac_her, fetch("Valve"), {}, 0.95, marks=SLOW),
        pytest.param(sac_her, fetch("PickAndPlace"), {}, 0.95, marks=SLOW),
        *(
            pytest.param(td3_her, fetch(task), flags, 0.95, marks=SLOW)
            for task, flags in [("Valve", {}), ("Push", {}), ("PickAndPlace", {}), ("Push", SPARSE)]
        ),
    ],
)
def test_learns(script, env_id, flags, least, tmp_path):
    result, _ = train(script, env_id, tmp_path, seed=17, **flags)
    assert result["success_rate" if least <= 1 else "mean_return"] >= least


@pytest.mark.parametrize(("ends", "value"), [(False, 1 / (1 - 0.8)), (True, 1)])
class TestValueLooksPastATimeLimitButNotPastAnEnd:
    def test_ppo_discrete(self, ends, value, tmp_path):
        flags = {"env_kwargs": {"ends": ends, "discrete": True}, "num_steps": 8, "gamma": 0.8}
        _, parts = train(ppo_discrete, "Treadmill-v0", tmp_path, total_timesteps=4000, **flags)
        assert parts["agent"].value(torch.zeros(1, 1)).item() == pytest.approx(value, rel=0.03)

    def test_cacla(self, ends, value, tmp_path):
        flags = {"env_kwargs": {"ends": ends}, "num_envs": 1, "gamma": 0.8, "learning_rate": 0.01}
        _, parts = train(cacla, "Treadmill-v0", tmp_path, total_timesteps=500, **flags)
        assert parts["agent"].critic(torch.zeros(1)).item() / 0.2 == pytest.approx(value, rel=0.03)

    @HINDSIGHT
    def test_hindsight(self, script, ends, value, tmp_path):
        class Paying(PointEnv):
            def step(self, action):
                return self.observe(), 1.0, ends, True, {}

            def compute_reward(self, achieved_goal, desired_goal, info):
                return np.ones(np.shape(achieved_goal)[:-1])

        env_id = f"Paying{len(gymnasium.registry)}-v0"
        gymnasium.register(env_id, Paying)
        flags = {
            "learning_starts": 0,
            "gamma": 0.8,
            "tau": 0.5,
            "hidden_size": 16,
            "batch_size": 32,
        }
        flags |= {"total_timesteps": 2000, "q_lr": 0.02, "bfloat16": False}
        if script is sac_her:  # or the value would hold the entropy bonus too
            flags |= {"alpha": 1e-6, "autotune": False}
        _, parts = train(script, env_id, tmp_path, **flags)
        q = script.q_values(parts["agent"].critics, torch.zeros(1, 8), torch.zeros(1, 2))
        assert q[0].tolist() == pytest.approx([value] * 2, rel=0.03)


def fake_envs(num_envs, steps, action_space, observation_size=1):
    """They show zeros, and `steps` has the rewards and the ends of each step."""
    observation = np.zeros((num_envs, observation_size), np.float32)
    envs = mock.Mock(num_envs=num_envs, observation=observation, outcome=observation)
    envs.single_observation_space = Box(-9, 9, (observation_size,))
    envs.single_action_space = action_space
    envs.reset.return_value = observation, {}
    envs.step.side_effect = [
        (observation, np.array(rewards), np.array(ends), np.zeros(num_envs, bool), {})
        for rewards, ends in steps
    ]
    return envs


def test_reinforce_returns_stop_at_each_envs_own_end():
    steps = [([1, 1], [False, False]), ([2, 4], [True, False]), ([9, 8], [True, True])]
    envs = fake_envs(2, steps, gymnasium.spaces.Discrete(2))
    agent = reinforce.Agent(envs, reinforce.Args())
    *_, returns, time = reinforce.play(agent, envs, 0.5)
    assert returns.tolist() == [1 + 1, 1 + 2 + 2, 2, 4 + 4, 8]
    assert time.tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(("var", "repeats"), [(False, [0, 1, 1]), (True, [0, 1, 3])])
def test_cacla_moves_only_towards_actions_that_beat_the_critic(var, repeats):
    args = cacla.Args(gamma=0, var=var, var_rate=0)
    envs = fake_envs(3, [([-5, 0.3, 2.1], [False] * 3)], Box(-1, 1, (1,)))
    agent = cacla.Agent(envs, args)
    mean = torch.zeros(3, 1, requires_grad=True)
    agent.actor.forward = lambda _: mean
    with mock.patch.object(torch, "randn_like", torch.ones_like):
        _, policy_loss = cacla.act(agent, envs, torch.zeros(3, 1), 1.0, args)
    policy_loss.backward()
    assert (-1.5 * mean.grad).flatten().tolist() == pytest.approx(repeats)


def test_saved_elman_network_remembers_as_the_torch_one():
    torch.manual_seed(0)
    envs = fake_envs(4, [], Box(-1, 1, (2,)), observation_size=3)
    agent = cacla_predictive.Agent(envs, cacla_predictive.Args(context_size=8))
    torch.nn.init.normal_(agent.elman.readout.weight)
    torch.nn.init.normal_(agent.actor[-1].weight, std=0.1)
    source = TorchPolicy(cacla_predictive.PredictivePolicy(agent))
    policy = source.export(Setting("Some-v0", {}), envs)
    readings = torch.randn(6, 4, 3)
    for _ in range(2):
        action = torch.zeros(4, 2)
        context = None
        policy.reset()
        for reading in readings:
            state, context = agent.elman(torch.cat([reading, action], dim=1)[None], context)
            action = agent.actor(state[0]).detach().clamp(-1, 1)
            np.testing.assert_allclose(policy(reading.numpy()), action, atol=1e-5)


def test_predictor_learns_the_present_from_late_readings(tmp_path):
    flags = {"total_timesteps": 20_000, "eval_episodes": 1}
    train(cacla_predictive, "RLManip/Docking-v0", tmp_path, **flags)
    policy, errors = rlmanip.load_policy(tmp_path), []
    env = DelayedSensor(gymnasium.make("RLManip/Docking-v0"), 4, 0.01)
    weight, bias = (policy.weights[f"agent.elman.readout.{name}"] for name in ("weight", "bias"))
    for seed in range(20):
        reading, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(8):
            action, (x, y, _) = policy(reading), env.unwrapped.pose
            correction = weight @ policy._memory[1].ravel()
            guesses = np.array([reading, reading + correction + bias])
            errors.append(np.abs(np.hypot(*guesses.T[:2]) - np.hypot(x, y)))
            reading = env.step(action)[0]
    late, predicted = np.mean(errors, axis=0)
    assert predicted < late / 3


@pytest.mark.parametrize(
    ("name", "flags", "tags"),
    [
        ("td3_her", "--learning-starts 0 --num-envs 4", {"qf1_values", "qf2_loss", "actor_loss"}),
        ("sac_her", "--learning-starts 0 --num-envs 4", {"qf1_values", "actor_loss", "alpha"}),
        ("reinforce", "--discount-gradient --activation elu --num-layers 3", {"policy_loss"}),
        ("ppo_discrete", "--num-steps 8 --hidden-size 10 --clip-vloss", {"approx_kl", "clipfrac"}),
        ("cacla", "--env-id Pendulum-v1", {"value_loss"}),
        ("cacla_predictive", "--capture-video", {"prediction_loss"}),
    ],
)
def test_script_fills_a_run_folder(name, flags, tags, tmp_path):
    brief = "--total-timesteps 300 --evaluations 2 --eval-episodes 2 " + flags
    process = python(ROOT / f"baselines/{name}.py", "--run-dir", tmp_path, *brief.split())
    assert process.returncode == 0, process.stderr
    result = json.loads((tmp_path / "result.json").read_text())
    policy = rlmanip.load_policy(tmp_path)
    env = gymnasium.make(result["env_id"])
    assert policy(env.reset()[0]) in env.action_space
    logged = EventAccumulator(str(tmp_path)).Reload().Tags()["scalars"]
    assert {f"losses/{tag}" for tag in tags} | {"charts/SPS"} <= set(logged)


def test_network_flags_shape_the_saved_policy(tmp_path):
    flags = {"num_layers": 3, "hidden_size": 10, "activation": "relu", "total_timesteps": 1}
    train(ppo_discrete, "FrozenLake-v1", tmp_path, **flags)
    policy = rlmanip.load_policy(tmp_path)
    shapes = [policy.weights[f"actor.{index}.weight"].shape for index in (0, 2, 4, 6)]
    assert shapes == [(10, 16), (10, 10), (10, 10), (4, 10)]
    operators = [node.op_type for node in onnx.load_from_string(policy.graph).graph.node]
    assert operators.count("Relu") == 3


@HINDSIGHT
def test_sparse_her_uses_no_knowledge_of_the_task(script, tmp_path):
    flags = {"total_timesteps": 200, "num_envs": 2, "eval_episodes": 1}
    result, _ = train(script, fetch("Push"), tmp_path, **flags, **SPARSE)
    assert result["aids"] == ["goal-delta inputs"]
    assert result["args"]["idle_weight"] == script.NO_TASK_KNOWLEDGE.idle_weight


@pytest.mark.parametrize(
    ("script", "env_id", "message"),
    [
        (td3_her, "Pendulum-v1", "needs a goal env"),
        (sac_her, "Pendulum-v1", "needs a goal env"),
        (cacla, "CartPole-v1", "Use ppo_discrete.py"),
        (ppo_discrete, "Pendulum-v1", "Use ppo_continuous.py"),
    ],
)
def test_wrong_kind_of_env_is_named(script, env_id, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(script, env_id, tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "env_id", "flags"),
    [
        (td3_her, fetch("Reach"), {"q_lr": 1e30}),
        (sac_her, fetch("Reach"), {"q_lr": 1e30}),
        (cacla, "Pendulum-v1", {"policy_lr": 1e30}),
        (ppo_discrete, "CartPole-v1", {"learning_rate": 1e30, "activation": "relu"}),
    ],
)
def test_divergence_is_named_and_gives_no_result(script, env_id, flags, tmp_path):
    with pytest.raises(ValueError, match="training has diverged"):
        train(script, env_id, tmp_path, total_timesteps=2000, **flags)
    assert not (tmp_path / "result.json").exists()


@HINDSIGHT
def test_her_with_many_envs_runs_long_enough_to_learn(script, tmp_path):
    flags = {"num_envs": 1024, "updates_per_step": 0.04}
    result, _ = train(script, fetch("Reach"), tmp_path, **flags)
    assert result["success_rate"] > 0.95


@pytest.mark.parametrize(
    ("env_id", "flags", "message"),
    [
        (fetch("Reach"), {"num_envs": 1024, "total_timesteps": 5000}, "come at step 10,240"),
        (fetch("Reach"), {"learning_starts": 9000}, "come at step 9,000"),
        (fetch("Reach"), {"total_episodes": 16}, "before its first update"),
        ("Point-v0", {"num_envs": 64, "total_timesteps": 128}, "before its first update"),
        (fetch("ValveMultiTurn"), {"buffer_size": 100, "episode_steps": 0}, "--buffer-size"),
    ],
)
@HINDSIGHT
def test_her_run_that_cannot_learn_gives_no_result(script, env_id, flags, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        train(script, env_id, tmp_path, **flags)
    assert not (tmp_path / "result.json").exists()


def test_reinforce_counts_only_the_episodes_and_steps_that_it_learns_from(tmp_path):
    learned = []

    def play(*arguments):
        learned.append(original(*arguments))
        return learned[-1]

    original = reinforce.play
    with mock.patch.object(reinforce, "play", play):
        result, _ = train(reinforce, "CartPole-v1", tmp_path, total_episodes=160)
    assert sum(int((time == 0).sum()) for *_, time in learned) == 160
    assert sum(len(time) for *_, time in learned) == result["steps"]
    assert EventAccumulator(str(tmp_path)).Reload().Scalars("charts/episodes")[-1].value == 160


class Target(gymnasium.Env):
    """One step, which pays minus the distance from the best action, in units of `scale`."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, space, best, scale):
        self.action_space, self.best, self.scale = space, best, scale

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        miss = np.abs((action - np.array(self.best)) / self.scale).sum()
        return np.zeros(1, np.float32), -float(miss), True, False, {}


LARGEST = np.finfo(np.float32).max
TARGETS = {
    "mixed": (Box(np.float32([0, -np.inf]), np.float32([100, np.inf])), [70, 3], [50, 1]),
    "largest": (Box(-LARGEST, LARGEST, (1,)), [3], 1),
    "one bound": (Box(np.float32([5, -np.inf]), np.float32([np.inf, 100])), [8, -2], 1),
    "float64": (Box(0.1, 0.7, (2,), np.float64), [0.1, 0.7], 0.3),
    "integer": (Box(-3, 9, (2,), np.int32), [7, -3], 6),
}


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("script", [ppo_continuous, cacla], ids=["ppo", "cacla"])
def test_each_action_entry_is_scaled_by_its_own_bounds(script, kind, tmp_path):
    space, best, scale = TARGETS[kind]
    env_id = f"Target{len(gymnasium.registry)}-v0"
    gymnasium.register(env_id, lambda: Target(space, best, scale))
    flags = {"total_timesteps": 12_000, "num_envs": 16, "eval_episodes": 1}
    if script is ppo_continuous:
        flags |= {"num_steps": 16, "num_minibatches": 2, "learning_rate": 0.003}
    train(script, env_id, tmp_path, **flags)
    action = rlmanip.load_policy(tmp_path)(np.zeros(1))
    assert action in space
    assert np.abs((action - np.array(best)) / scale).max() < 0.25


@HINDSIGHT
def test_her_refuses_unbounded_actions(script, tmp_path):
    def unbounded():
        env = PointEnv()
        env.action_space = Box(-np.inf, np.inf, (2,))
        return env

    env_id = f"Unbounded{len(gymnasium.registry)}-v0"
    gymnasium.register(env_id, unbounded)
    with pytest.raises(UsageError, match="needs bounded actions"):
        train(script, env_id, tmp_path)
