import gymnasium
import mujoco
import numpy as np
import pytest

import rlmanip
from helpers import VALVE, assert_same, noisy_expert, play
from rlmanip import wrappers
from rlmanip.analysis.motion import Motion, describe_motion, measure_motion

PUSH = "RLManip/PandaPush-v0"
SPEEDS = np.repeat([2.175, 2.61], [4, 3])
TORQUES = np.repeat([87, 12], [4, 3])


@pytest.mark.parametrize(
    ("env_id", "control"), [("PandaPickAndPlace", "torque"), ("FetchValveTilted", "pose")]
)
def test_watching_leaves_the_trajectory_unchanged(env_id, control):
    envs = gymnasium.make_vec(f"RLManip/{env_id}-v0", 3, control=control)
    plain = play(envs, noisy_expert(envs, noise=0.1), steps=25), envs.get_state()["physics"]
    forces = []
    envs.batch.sim.after_substep = lambda: forces.append(envs.batch.robot.contact_force)
    watched = play(envs, noisy_expert(envs, noise=0.1), steps=25), envs.get_state()["physics"]
    assert_same(plain, watched)
    assert len(forces) == 25 * 10
    assert np.max(forces) > 10


def replay_in_mujoco(model, before, after):
    """Each substep's joint speed, torque, force on the robot and tool speed, by plain `mj_step`."""
    data, ended = mujoco.MjData(model), mujoco.MjData(model)
    for each, state in ((data, before), (ended, after)):
        mujoco.mj_setState(model, each, state, mujoco.mjtState.mjSTATE_INTEGRATION)
    data.ctrl = ended.ctrl
    dofs = [model.joint(f"robot0:joint{number}").dofadr[0] for number in range(1, 8)]
    rows = []
    for _ in range(10):
        mujoco.mj_step(model, data)
        loads = {}
        for index, contact in enumerate(data.contact):
            wrench = np.zeros(6)
            mujoco.mj_contactForce(model, data, index, wrench)
            for sign, geom in zip((-1, 1), contact.geom, strict=True):
                body = model.body(model.geom_bodyid[geom]).name
                if body.startswith("robot0:"):
                    key = body if "finger" in body else "arm"
                    loads[key] = loads.get(key, 0) + sign * wrench[:3] @ contact.frame.reshape(3, 3)
        force = sum(map(np.linalg.norm, loads.values()))
        torque = np.abs(data.qfrc_actuator[dofs] / TORQUES).max()
        mujoco.mj_step1(model, data)
        velocity = np.zeros(6)
        site = model.site("robot0:tool frame").id
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_SITE, site, velocity, 0)
        speed = np.abs(data.qvel[dofs] / SPEEDS).max()
        rows.append((speed, torque, force, np.linalg.norm(velocity[3:])))
    return rows


def imperfect(env, forms):
    return forms.SensorNoise(forms.ActionDelay(env, 1), {"m": 0.001, "rad": 0.01})


def eager_expert(env):
    """Its actions pass 1."""
    expert = rlmanip.expert(env)
    return lambda observation: 1.1 * expert(observation)


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_motion_equals_a_replay_of_each_episode(mode):
    arguments = {"terminate_on_success": True, "max_episode_steps": 22}
    envs = gymnasium.make_vec(PUSH, 3, autoreset_mode=mode, **arguments)
    envs = imperfect(envs, wrappers.vector)
    score, motion = measure_motion(eager_expert(envs), envs, 7, seed=4)
    assert 0 < score.successes.sum() < 7

    env = imperfect(gymnasium.make(PUSH, **arguments), wrappers)
    policy, core = eager_expert(env), env.unwrapped
    for episode in range(7):
        observation, _ = env.reset(seed=4 + episode)
        sent, substeps, has_ended = [np.zeros(4)] * 2, [], False
        while not has_ended:
            before = core.get_state()["physics"][0]
            sent.append(policy(observation))
            observation, _, terminated, truncated, _ = env.step(sent[-1])
            after = core.get_state()["physics"][0]
            substeps += replay_in_mujoco(core.batch.sim.model, before, after)
            has_ended = terminated or truncated
        changes = np.abs(np.diff(np.clip(sent[:-1], -1, 1), axis=0)).max(axis=1)
        at_goal = changes[-10:].mean(), np.mean(substeps[-100:], axis=0)[3]
        expected = *np.max(substeps, axis=0)[:3], *(at_goal if terminated else [np.nan] * 2)
        np.testing.assert_allclose(np.array(motion)[:, episode], expected, rtol=1e-5)


def test_table_has_the_median_the_99th_percentile_and_the_worst():
    values = np.arange(101.0)
    some = np.append(values[:11], np.full(90, np.nan))
    lines = describe_motion(Motion(values / 100, values, values, some, values * np.nan)).split("\n")
    cells = [line.replace(" ", "").split("|")[2:5] for line in lines]
    assert cells[2] == ["0.50", "0.99", "1.00"]
    assert cells[4:] == [["50", "99", "100"], ["5.000", "9.900", "10.000"], ["-"] * 3]


def test_mocap_and_eased_starts_are_refused():
    with pytest.raises(ValueError, match="needs motors"):
        measure_motion(None, gymnasium.make_vec(VALVE), 2)
    with pytest.raises(ValueError, match="plain starts"):
        measure_motion(None, wrappers.vector.StartStateCurriculum(gymnasium.make_vec(PUSH)), 2)
