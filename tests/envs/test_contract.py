"""What holds for every registered id."""

import copy
import pickle
import warnings

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import rlmanip
from helpers import (
    IDS,
    MODES,
    SPARSE_IDS,
    STATE_IDS,
    VARIANTS,
    achieved,
    assert_same,
    cases,
    has_motors,
    noisy_expert,
    part,
    play,
    row,
)
from policies import SCRIPTS
from rest import action_change
from rlmanip import wrappers
from rlmanip.envs.curriculum import KINDS
from runs import env_id_of

ENVS, TASKS = IDS + VARIANTS, SPARSE_IDS + VARIANTS
REFERENCE_IDS = [env_id for env_id in TASKS if has_motors(env_id) or "Valve" not in env_id]


def every_id(quick):
    return pytest.mark.parametrize("env_id", cases(ENVS, quick=quick))


def every_task(quick):
    return pytest.mark.parametrize("env_id", cases(TASKS, quick=quick))


def every_setup(quick, ids=ENVS):
    reference = cases(REFERENCE_IDS, ["reference"], quick=np.s_[quick.start : quick.start + 1])
    return pytest.mark.parametrize(
        ("env_id", "physics"), cases(ids, ["fast"], quick=quick) + reference
    )


def trajectory(env, observation, steps, seed=0):
    policy, results = noisy_expert(env, seed), []
    for _ in range(steps):
        results.append(env.step(policy(observation)))
        observation = results[-1][0]
    return results


def check_for_sb3(env):
    """Its checker demands that an env with `compute_reward` shows the achieved goal."""
    if "achieved_goal" in env.observation_space.keys():  # noqa: SIM118
        sb3_check_env(env)


@every_setup(np.s_[0::3])
def test_checkers_pass_without_warnings(env_id, physics):
    env = gymnasium.make(env_id, physics=physics).unwrapped
    with warnings.catch_warnings(action="error"):
        check_env(env, skip_render_check=True)
        check_for_sb3(env)


@pytest.mark.parametrize(("env_id", "kind"), cases(TASKS, KINDS, quick=np.s_[12::20]))
def test_checkers_pass_under_wrappers_and_the_spec_rebuilds_them(env_id, kind):
    env = wrappers.StartStateCurriculum(wrappers.StagedReward(gymnasium.make(env_id), move=3), kind)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        check_env(env, skip_render_check=True)
        check_for_sb3(env)
    rebuilt = gymnasium.make(type(env.spec).from_json(env.spec.to_json()))
    assert_same(*(trajectory(each, each.reset(seed=1)[0], 5) for each in (env, rebuilt)))


@every_setup(np.s_[1::6])
def test_nothing_survives_a_seeded_reset(env_id, physics):
    used, fresh = (gymnasium.make(env_id, physics=physics) for _ in range(2))
    trajectory(used, used.reset(seed=1)[0], 20)
    results = [
        (start := env.reset(seed=2**64 - 1), trajectory(env, start[0], 15), env.reset())
        for env in (used, fresh)
    ]
    assert_same(*results)
    assert not np.array_equal(results[0][0][0]["desired_goal"], results[0][2][0]["desired_goal"])


@pytest.mark.parametrize(("env_id", "mode"), cases(ENVS, MODES, quick=np.s_[31:57:4]))
def test_batch_equals_single_across_episode_ends(env_id, mode):
    """With wrappers, and with early termination so that the envs fall out of step."""
    kind = KINDS[(ENVS.index(env_id) + MODES.index(mode)) % len(KINDS)]
    arguments = {"terminate_on_success": True, "max_episode_steps": 16}

    def wrap(env, forms):
        env = env if "Dense" in env_id else forms.StagedReward(env)
        return forms.StartStateCurriculum(env, kind, episodes=4)

    envs = gymnasium.make_vec(env_id, 5, autoreset_mode=mode, num_threads=2, **arguments)
    envs = wrap(envs, wrappers.vector)
    singles = gymnasium.vector.SyncVectorEnv(
        [lambda: wrap(gymnasium.make(env_id, **arguments), wrappers)] * 5, autoreset_mode=mode
    )
    observation, info = envs.reset(seed=7)
    assert_same((observation, info), singles.reset(seed=7))
    policy, episodes = noisy_expert(envs, noise=0.2), 0
    for _ in range(45):
        action = policy(observation)
        result = envs.step(action)
        assert_same(result, singles.step(action))
        observation, ended = result[0], result[2] | result[3]
        episodes += ended.sum()
        if mode == "Disabled" and ended.any():
            observation, info = envs.reset(options={"reset_mask": ended})
            assert_same((observation, info), singles.reset(options={"reset_mask": ended}))
    assert episodes >= 10


@every_task(np.s_[7:8])
def test_results_do_not_depend_on_batch_size_or_threads(env_id):
    first = 4 if "Pixels" in env_id else 64
    batches = [
        gymnasium.make_vec(env_id, count, num_threads=threads, max_episode_steps=50)
        for count, threads in ((first + 3, 3), (3, 1))
    ]
    ends = [
        play(envs, rlmanip.expert(envs), seed, 70)[1]
        for envs, seed in zip(batches, (0, first), strict=True)
    ]
    assert_same(row(ends[0], slice(first, None)), ends[1])


@every_setup(np.s_[2::13])
@pytest.mark.parametrize("num_envs", [None, 3])
def test_restored_pickled_and_copied_envs_continue_bit_for_bit(env_id, physics, num_envs):
    def make():
        if num_envs:
            return gymnasium.make_vec(env_id, num_envs, physics=physics, max_episode_steps=14)
        return gymnasium.make(env_id, physics=physics, max_episode_steps=-1)

    env, other = make(), make()
    observation = trajectory(env, env.reset(seed=3)[0], 10)[-1][0]
    state = pickle.loads(pickle.dumps(env.unwrapped.get_state()))
    other.reset(seed=99)
    other.unwrapped.set_state(state)
    twins = [other, pickle.loads(pickle.dumps(env)), copy.deepcopy(env)]
    expected = trajectory(env, observation, 8), env.reset()
    env.unwrapped.set_state(state)
    for twin in (env, *twins):
        assert_same((trajectory(twin, observation, 8), twin.reset()), expected)


STACKS = [
    [],
    ["SparseReward"],
    ["DenseReward"],
    ["StagedReward"],
    ["DenseReward", "StagedReward", "StartStateCurriculum"],
    ["StagedReward", "StartStateCurriculum", "SparseReward"],
]


@pytest.mark.parametrize(
    ("env_id", "stack"),
    cases(ENVS, STACKS, quick=np.s_[4::29]),
    ids=lambda value: value if isinstance(value, str) else "+".join(value) or "plain",
)
def test_compute_reward_equals_the_stepped_reward(env_id, stack):
    env = gymnasium.make(env_id, terminate_on_success=True)
    envs = gymnasium.make_vec(env_id, 2, terminate_on_success=True, autoreset_mode="SameStep")
    for name in stack:
        env, envs = getattr(wrappers, name)(env), getattr(wrappers.vector, name)(envs)
    observations, rewards, terminated, _, infos = zip(
        *trajectory(env, env.reset(seed=0)[0], 25), strict=True
    )
    goals = [
        np.array(list(map(achieved, observations, infos, strict=True))),
        np.array([each["desired_goal"] for each in observations]),
    ]
    compute_reward = env.get_wrapper_attr("compute_reward")
    assert compute_reward(*goals, np.array(infos)).tolist() == list(rewards)
    assert compute_reward(goals[0][3], goals[1][3], infos[3]) == rewards[3]
    assert env.get_wrapper_attr("compute_terminated")(*goals, infos).tolist() == list(terminated)
    assert env.get_wrapper_attr("compute_truncated")(*goals, infos).tolist() == [False] * 25
    low, high = env.get_wrapper_attr("reward_bounds")
    assert low <= min(rewards) <= max(rewards) <= high == 0

    for observation, reward, done, truncated, info in trajectory(envs, envs.reset(seed=0)[0], 25):
        if done[0] or truncated[0]:
            observation, info = info["final_obs"][0], row(info["final_info"], 0)
        else:
            observation, info = (
                row(observation, 0),
                {k: v[0] for k, v in info.items() if "final" not in k},
            )
        goals = achieved(observation, info), observation["desired_goal"]
        assert envs.compute_reward(*goals, info) == reward[0]


@every_id(np.s_[3::7])
def test_rewards_and_success_follow_the_distance(env_id):
    envs = gymnasium.make_vec(env_id, 4 if "Pixels" in env_id else 16)
    horizon = 150 if "MultiTurn" in env_id else 50
    tolerance = 0.1 if "Valve" in env_id else 0.05
    observation, reset_info = envs.reset(seed=0)
    steps = trajectory(envs, observation, horizon)
    for step, (observation, reward, terminated, truncated, info) in enumerate(steps, 1):
        distance = np.linalg.norm(achieved(observation, info) - observation["desired_goal"], axis=1)
        expected = -distance if "Dense" in env_id else -1.0 * (distance > tolerance)
        np.testing.assert_allclose(reward, expected, atol=1e-6)
        assert (info["is_success"] == (distance <= tolerance)).all()
        assert observation in envs.observation_space
        assert info.keys() == reset_info.keys()
        assert not terminated.any()
        assert (truncated == (step == horizon)).all()
    arrays = [array for step in steps[:3] for array in (*step[0].values(), *step[4].values())]
    for index, array in enumerate(arrays):
        assert not any(np.shares_memory(array, other) for other in arrays[:index])


def yaw_once_upright(tool):
    upright, _ = Rotation.align_vectors([0, 0, -1], tool[:, 0])
    across = upright.apply(tool[:, 1].copy())  # along y at yaw 0
    return np.arctan2(-across[0], across[1])


def tilted_valve_parts(data, grip, kind, observed_yaw):
    stem, handle = data.joint("valve:stem"), data.body("valve:handle")
    tool = grip.xmat.reshape(3, 3)
    held = handle.xpos + 0.06 * kind[1] * handle.xmat[::3]  # a lever is held at its middle
    yaw = yaw_once_upright(tool)
    misalignment = 0 if kind[2] else 2 * (stem.qpos[0] - yaw)
    return {
        "valve_position": handle.xpos,
        "valve_axis": stem.xaxis,
        "stem_offset": (handle.xpos - grip.xpos) @ tool,
        "grip_offset": (held - grip.xpos) @ tool,
        "stem_direction": stem.xaxis @ tool,
        "handle_kind": np.eye(3)[kind.argmax()],
        "gripper_yaw": yaw + 2 * np.pi * np.round((observed_yaw - yaw) / (2 * np.pi)),
        "valve_angle": stem.qpos,
        "handle_alignment": [np.sin(misalignment), np.cos(misalignment)],
        "valve_velocity": 0.1 * stem.qvel,
    }


@every_setup(np.s_[0::2], TASKS)
def test_named_slices_equal_the_simulators_values(env_id, physics):
    env = gymnasium.make(env_id, physics=physics)
    observation = trajectory(env, env.reset(seed=5)[0], 10)[-1][0]
    action = noisy_expert(env, seed=1)(observation)
    observation = env.step(action)[0]
    dt = 0.1 if has_motors(env_id) else 0.04
    model = env.unwrapped.batch.sim.model
    data = mujoco.MjData(model)
    integration = mujoco.mjtState.mjSTATE_INTEGRATION
    mujoco.mj_setState(model, data, env.unwrapped.get_state()["physics"][0], integration)
    mujoco.mj_forward(model, data)

    def motion(kind, element):
        spin_and_velocity = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, kind, element.id, spin_and_velocity, 0)
        return dt * spin_and_velocity.reshape(2, 3)

    grip = data.site("robot0:tool frame" if has_motors(env_id) else "robot0:grip")
    spin, velocity = motion(mujoco.mjtObj.mjOBJ_SITE, grip)
    fingers = [data.joint(i) for i in range(model.njnt) if "finger" in model.joint(i).name]
    expected = {
        "gripper_position": grip.xpos,
        "gripper_velocity": velocity,
        "finger_positions": [finger.qpos[0] for finger in fingers] or [0, 0],
        "finger_velocities": [dt * finger.qvel[0] for finger in fingers] or [0, 0],
    }
    if "Tilted" in env_id:
        kind = part(env, observation, "handle_kind")
        expected = {name: expected[name] for name in ("gripper_position", "finger_positions")}
        expected |= tilted_valve_parts(data, grip, kind, part(env, observation, "gripper_yaw"))
    elif "Valve" in env_id:
        stem, handle = data.joint("valve:stem"), data.body("valve:handle")
        yaw = yaw_once_upright(grip.xmat.reshape(3, 3))
        turns = np.round((part(env, observation, "gripper_yaw") - yaw) / (2 * np.pi))
        ends = 4 if "MultiTurn" in env_id else 2
        expected |= {
            "valve_position": handle.xpos,
            "valve_offset": handle.xpos - grip.xpos,
            "gripper_yaw": yaw + 2 * np.pi * turns,
            "valve_angle": stem.qpos,
            "handle_alignment": [f(ends * (stem.qpos[0] - yaw)) for f in (np.sin, np.cos)],
            "yaw_velocity": spin[2:],
            "valve_velocity": dt * stem.qvel,
        }
        if "MultiTurn" in env_id:
            bearing = np.arctan2(*(grip.xpos - handle.xpos)[1::-1])
            expected["spoke_alignment"] = [
                f(4 * (stem.qpos[0] - bearing)) for f in (np.sin, np.cos)
            ]
            expected["stem_distance"] = np.hypot(*(grip.xpos - handle.xpos)[:2])
        if "Randomized" in env_id:
            sizes = env.unwrapped.get_state()["fields"]["geom_size"][0]
            radius, half_length, _ = sizes[model.geom("valve:handle").id]
            expected["valve_axis"] = stem.xaxis
            expected |= {
                "handle_length": 2 * (half_length + radius),
                "handle_thickness": 2 * radius,
            }
        if "Pixels" in env_id:
            expected = {k: v for k, v in expected.items() if not k.startswith(("valve", "handle"))}
    elif "Reach" not in env_id:
        block, rotation, quat = (
            data.body("object0"),
            part(env, observation, "object_rotation"),
            np.zeros(4),
        )
        mujoco.mju_euler2Quat(quat, rotation.astype(float), "xyz")
        assert abs(quat @ block.xquat) == pytest.approx(1, abs=1e-9)
        block_spin, block_velocity = motion(mujoco.mjtObj.mjOBJ_XBODY, block)
        expected |= {
            "object_position": block.xpos,
            "object_offset": block.xpos - grip.xpos,
            "object_rotation": rotation,
            "object_velocity": block_velocity - velocity,
            "object_spin": block_spin,
        }
    if has_motors(env_id):
        joints = [data.joint(name) for name in env.unwrapped.task.mechanism.joints]
        expected |= {
            "joint_positions": [joint.qpos[0] for joint in joints],
            "joint_velocities": [dt * joint.qvel[0] for joint in joints],
            "tool_orientation": grip.xmat.reshape(3, 3).T[:2].ravel(),
            "last_action": np.clip(action, -1, 1),
        }
    layout = dict(env.unwrapped.observation_layout)
    layout.pop("external_torques", None)  # of the last substep; test_motors.py checks them
    assert layout.keys() == expected.keys()
    spans = env.unwrapped.observation_layout.values()
    assert sum(span.stop - span.start for span in spans) == len(observation["observation"])
    for name, value in expected.items():
        error = 1e-6
        if has_motors(env_id) and name.startswith("finger"):  # one is read, and the other follows
            error = 1e-4
            if name == "finger_positions":  # which are read within their travel
                value = np.clip(value, 0, 0.04 if "Panda" in env_id else 0.05)
        np.testing.assert_allclose(part(env, observation, name), value, atol=error, err_msg=name)


@every_task(np.s_[0::3])
def test_observation_and_features_do_not_depend_on_the_goal(env_id):
    env = gymnasium.make(env_id)
    observation, _ = env.reset(seed=0)
    options = {"valve_angle": 0.3} if "Valve" in env_id else {}
    runs = []
    for shift in (0, 0.03):
        goal = observation["desired_goal"] + shift * (
            np.arange(len(observation["desired_goal"])) == 0
        )
        first, _ = env.reset(seed=0, options=options | {"goal": goal})
        np.testing.assert_allclose(first["desired_goal"], goal)
        last, *_, info = env.step(np.full(env.action_space.shape, 0.3))
        runs.append((first["observation"], last["observation"], info | {"is_success": None}))
    assert_same(*runs)


@every_task(np.s_[5:6])
def test_rendering_leaves_the_trajectory_unchanged(env_id):
    plain, drawn = (
        gymnasium.make(env_id),
        gymnasium.make(env_id, render_mode="rgb_array_list", width=64, height=48),
    )
    assert_same(*(trajectory(env, env.reset(seed=0)[0], 10) for env in (plain, drawn)))
    frames = np.array(drawn.render())
    drawn.close()
    assert (frames.shape, frames.dtype) == ((11, 48, 64, 3), np.uint8)
    assert (frames[0] != frames[-1]).any()


@pytest.mark.parametrize("env_id", cases(SPARSE_IDS, quick=np.s_[:0]))
def test_expert_succeeds(env_id):
    envs = gymnasium.make_vec(env_id, 20 if "Pixels" in env_id else 1000)  # the same task as Valve
    _, _, info = play(envs, rlmanip.expert(envs), seed=50_000)
    least = 0.7 if "Slide" in env_id else 0.98 if has_motors(env_id) else 0.99
    assert info["is_success"].mean() >= least


@pytest.mark.parametrize("env_id", STATE_IDS)
def test_shipped_policy_succeeds(env_id):
    policy = rlmanip.load_policy(env_id)
    _, _, info = play(gymnasium.make_vec(env_id, 300), policy, seed=50_000)
    assert info["is_success"].mean() >= (0.88 if "Slide" in env_id else 0.95)
    assert policy.env_id == env_id


@pytest.mark.parametrize("task", [task for task in SCRIPTS if SCRIPTS[task] == "ppo_continuous"])
def test_shipped_ppo_policy_comes_to_rest(task):
    assert action_change(rlmanip.load_policy(env_id_of(task)), 100) <= 0.1
