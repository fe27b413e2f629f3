"""Each argument of the motors takes effect or is refused, and goes with states and records."""

import json

import gymnasium
import numpy as np
import pytest
from mujoco.batch import Batch, SimulationError

import rlmanip
from helpers import VALVE, assert_same, part
from rlmanip.errors import UsageError
from rlmanip.training.env_kwargs import fit_to_env, with_one_env_kwargs

PANDA, TILTED = "RLManip/PandaValve-v0", "RLManip/PandaValveTilted-v0"
ADDED_SINCE_0_1_0 = ("robot", "control", "control_period", "motor_gain", "joint_friction")


def rollout(env):
    return env.reset(seed=0), env.step(np.full(env.action_space.shape, 0.5))


def typed(env_id, text):
    return fit_to_env(env_id, json.loads(with_one_env_kwargs(["--env-kwargs", text])[-1]))


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        (VALVE, {"motor_gain": 0.9}, "motor_gain=0.9 needs motors"),
        (VALVE, {"joint_friction": np.array([0, 0.1])}, "joint_friction=.* needs motors"),
        (VALVE, {"control_period": 0.1}, "control_period .* needs motors"),
        (PANDA, {"control": "mocap"}, "robot='panda' needs motors"),
        (PANDA, {"force_limit": 100}, 'force_limit=100 is for control="mocap"'),
        (TILTED, {"force_limit": 100}, 'force_limit=100 is for control="mocap"'),
        (TILTED, {"control": "mocap"}, "cannot turn a tilted valve"),
        (PANDA, {"control": "position"}, "control must be one of .*joint_position"),
        (PANDA, {"control": ["tool"]}, "control must be one of"),
        (PANDA, {"robot": "Panda"}, 'robot must be "fetch", "panda" or'),
        (PANDA, {"robot": None}, "robot must be"),
        (PANDA, {"robot": "no_such_module:Arm"}, "cannot import the robot"),
        (PANDA, {"control_period": 0}, "control_period, in seconds, must be between"),
        (PANDA, {"control_period": 20}, "control_period, in seconds, must be between"),
        (PANDA, {"control_period": "0.1"}, "control_period, in seconds, must be a number"),
        (PANDA, {"motor_gain": 0}, "motor_gain must be between"),
        (PANDA, {"motor_gain": np.nan}, "motor_gain must be"),
        (PANDA, {"motor_gain": None}, "motor_gain must be"),
        (PANDA, {"motor_gain": True}, "motor_gain must be"),
        (PANDA, {"motor_gain": "1"}, "motor_gain must be"),
        (PANDA, {"motor_gain": (1.2, 0.8)}, r"motor_gain must be a number or a pair \(low, high"),
        (PANDA, {"motor_gain": [1] * 7}, "motor_gain must be a number or a pair"),
        (PANDA, {"joint_friction": (-0.1, 0.1)}, "joint_friction must be between"),
        (TILTED, {"tilt": 90}, "tilt, in radians, must be between"),
        (TILTED, {"handle": "wheel"}, "handle must be one of .*handwheel"),
        (TILTED, {"breakaway_ratio": 0.5}, "breakaway_ratio must be between"),
    ],
    ids=str,
)
def test_what_cannot_take_effect_is_refused(env_id, arguments, message):
    with pytest.raises(ValueError, match=message):
        gymnasium.make(env_id, **arguments)


def test_pair_may_be_a_list_or_an_array_or_typed_and_the_spec_can_be_stored():
    first = gymnasium.make(TILTED, motor_gain=(0.75, 1.25), tilt=0.5)
    expected = rollout(first)
    for arguments in (
        {"motor_gain": np.float32([0.75, 1.25]), "tilt": np.float32(0.5)},
        {"motor_gain": [0.75, 1.25], "tilt": [0.5, 0.5], "control_period": np.float64(0.1)},
        typed(TILTED, "motor_gain=[0.75,1.25] tilt=.5 control=pose"),
    ):
        env = gymnasium.make(TILTED, **arguments)
        assert_same(rollout(env), expected)
    assert_same(rollout(gymnasium.make(type(env.spec).from_json(env.spec.to_json()))), expected)


def test_typed_pair_needs_its_brackets():
    assert typed(PANDA, "motor_gain=(0.8, 1.2)") == {"motor_gain": [0.8, 1.2]}
    with pytest.raises(UsageError, match=r"lists in \[ \]"):
        typed(PANDA, "motor_gain=0.8,1.2")


def test_motors_are_fixed_once_the_env_is_made_and_its_tolerance_is_not():
    env, twin = (gymnasium.make(TILTED, joint_friction=0.1) for _ in range(2))
    for name in (*ADDED_SINCE_0_1_0, "tilt", "handle", "breakaway_ratio"):
        with pytest.raises(AttributeError, match=f"pass {name}=... to make"):
            env.set_wrapper_attr(name, getattr(env.unwrapped.task, name))
    assert_same(rollout(env), rollout(twin))
    env.unwrapped.tolerance = 1
    assert env.reset(options={"valve_angle": 0, "goal": 0.9})[1]["is_success"]


def test_state_of_another_robot_or_control_is_refused():
    env = gymnasium.make(PANDA, control="joint_velocity")
    env.reset(seed=0)
    before = rlmanip.get_state(env)
    for name, value in (
        ("robot", "fetch"),
        ("control", "pose"),
        ("control_period", 0.05),
        ("physics", "reference"),
        ("motor_gain", 0.9),
    ):
        other = gymnasium.make(PANDA, **{"control": "joint_velocity", name: value})
        with pytest.raises(ValueError, match=f"this state is from {{'{name}': {value!r}}}, not"):
            rlmanip.set_state(env, rlmanip.get_state(other))
    np.testing.assert_equal(rlmanip.get_state(env)["states"], before["states"])


def test_state_fits_an_env_that_spells_out_the_defaults():
    env, spelled = gymnasium.make(PANDA), gymnasium.make(PANDA, control="tool", control_period=0.1)
    rollout(env)
    rlmanip.set_state(spelled, rlmanip.get_state(env))
    assert_same(spelled.step(np.ones(5)), env.step(np.ones(5)))


def test_state_without_the_newer_arguments_is_of_mocap():
    env, other = gymnasium.make(VALVE).unwrapped, gymnasium.make(VALVE).unwrapped
    rollout(env)
    state = env.get_state()
    for name in ADDED_SINCE_0_1_0:
        del state["setup"][name]
    other.set_state(state)
    assert_same(other.step(np.ones(5)), env.step(np.ones(5)))
    with pytest.raises(ValueError, match=r"from {'control': 'mocap'}, not {'control': 'tool'}"):
        gymnasium.make(VALVE, control="tool").unwrapped.set_state(state)


@pytest.mark.parametrize("poison", [np.nan, 1e30])
def test_diverged_env_goes_back_to_its_last_sound_state_while_the_others_go_on(poison):
    envs, twin = (
        gymnasium.make_vec(PANDA, 2, control="torque", motor_gain=(0.8, 1.2)) for _ in range(2)
    )
    rollout(twin)
    _, (before, *_, info_before) = rollout(envs)
    envs.batch.sim.all_qvel[1] = poison
    observation, _, _, truncated, info = envs.step(np.ones((2, 8)))
    assert truncated.tolist() == info["diverged"].tolist() == [False, True]
    assert_same(*(part(envs, each, "joint_positions")[1] for each in (observation, before)))
    assert_same(observation["observation"][0], twin.step(np.ones((2, 8)))[0]["observation"][0])
    assert_same(info["motor_gain"], info_before["motor_gain"])
    assert all(np.isfinite(values).all() for values in info.values())


def test_error_in_one_simulation_costs_the_others_no_substep(monkeypatch):
    envs, twin = (gymnasium.make_vec(PANDA, 2) for _ in range(2))
    _, (expected, *_) = rollout(twin)
    advance = Batch.rollout

    def advance_and_fail(*arguments, **options):
        advance(*arguments, **options)
        raise SimulationError([1], "out of memory")

    monkeypatch.setattr(Batch, "rollout", advance_and_fail)
    _, (observation, *_, info) = rollout(envs)
    assert info["diverged"].tolist() == [False, True]
    assert_same(observation["observation"][0], expected["observation"][0])
