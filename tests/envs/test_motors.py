"""Motors and controls, against the makers' figures and against plain MuJoCo."""

import functools
import itertools

import gymnasium
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rlmanip
from helpers import CONTROLS, part, play
from rlmanip.envs.rendering.visual_model import VisualModel

ROBOTS = ["fetch", "panda"]
# From Fetch Robotics' fetch.urdf, and from Franka's data sheet and robot description.
SPEEDS = {
    "fetch": np.array([1.256, 1.454, 1.571, 1.521, 1.571, 2.268, 2.268]),
    "panda": np.array([2.175] * 4 + [2.61] * 3),
}
TORQUES = {
    "fetch": np.array([33.82, 131.76, 76.94, 66.18, 29.35, 25.7, 7.36]),
    "panda": np.array([87] * 4 + [12] * 3),
}
RANGES = {
    "fetch": (
        [-1.6056, -1.221, -np.inf, -2.251, -np.inf, -2.16, -np.inf],
        [1.6056, 1.518, np.inf, 2.251, np.inf, 2.16, np.inf],
    ),
    "panda": (
        [-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973],
        [2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973],
    ),
}
MOVING_MASSES = {"fetch": 14.88, "panda": 16.82}  # kg
FINGER_FORCES = {"fetch": 60, "panda": 70}  # N
BLOCK_WEIGHT = 2 * 9.81  # N
IN_THE_AIR = {"gripper_position": (1.3, 0.75, 0.68)}
COUNT = 7  # envs: one for each joint

every_robot = pytest.mark.parametrize("robot", ROBOTS)
every_control = pytest.mark.parametrize(
    ("robot", "control"), [*itertools.product(ROBOTS, CONTROLS)]
)


@functools.cache
def make(robot, control, task="PickAndPlace", **arguments):
    arguments |= {"robot": robot, "control": control, "max_episode_steps": -1, "num_threads": 1}
    return gymnasium.make_vec(f"RLManip/Fetch{task}-v0", COUNT, **arguments)


def hold(envs, action, steps=1):
    """The last observation and info."""
    for _ in range(steps):
        observation, *_, info = envs.step(np.broadcast_to(action, envs.action_space.shape))
    return observation, info


def only_fingers(envs, value):
    action = np.zeros(envs.action_space.shape)
    action[:, 3 if envs.task.control == "tool" else -1] = value
    return action


def tool_rotation(envs, observation):
    along, across = np.hsplit(part(envs, observation, "tool_orientation"), 2)
    return Rotation.from_matrix(np.stack([along, across, np.cross(along, across)], axis=2))


def in_mujoco(envs):
    """Each env's state in plain MuJoCo, and the arm's degrees of freedom."""
    model = envs.batch.sim.model
    dofs = [model.joint(name).dofadr[0] for name in envs.task.mechanism.joints]
    data = mujoco.MjData(model)
    for state in envs.get_state()["physics"]:
        mujoco.mj_setState(model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        yield model, data, dofs


def torques_by_newton(envs):
    """What the motors must give in the next substep, to move the arm as it then moves."""
    torques = []
    for model, data, dofs in in_mujoco(envs):
        before, inertial = data.qvel.copy(), np.zeros(model.nv)
        mujoco.mj_step(model, data)
        mujoco.mj_mulM(model, data, inertial, (data.qvel - before) / model.opt.timestep)
        torques.append((inertial + data.qfrc_bias - data.qfrc_constraint)[dofs])
    return np.array(torques)


def gravity_torques(envs):
    torques = []
    for model, data, dofs in in_mujoco(envs):
        data.qvel = 0
        mujoco.mj_forward(model, data)
        torques.append(data.qfrc_bias[dofs])
    return np.array(torques)


def play_roughly(envs, steps, watch, monkeypatch):
    """Two envs act at random, two swing between corners of the action cube, and three hold one."""
    rng = np.random.default_rng(0)
    corners = rng.choice((-1.0, 1.0), envs.action_space.shape)
    envs.reset(seed=0)
    monkeypatch.setattr(envs.batch.sim, "after_substep", watch)
    for step in range(steps):
        action = corners.copy()
        action[:2] = rng.uniform(-1, 1, action[:2].shape)
        action[2:4] *= (-1) ** (step // 2)
        envs.step(action)


def lift_the_block(envs):
    options = {"goal": (1.3, 0.75, 0.6)}
    _, _, info = play(envs, rlmanip.expert(envs), steps=45, options=options)
    assert info["is_grasped"].all()
    return hold(envs, only_fingers(envs, -1), 5)


@every_control
def test_torques_never_pass_their_limits(robot, control, monkeypatch):
    envs, reported, needed = make(robot, control), [], []

    def watch():
        reported.append(envs.batch.robot.joint_torques.copy())
        needed.append(torques_by_newton(envs))

    play_roughly(envs, 12, watch, monkeypatch)
    for torques in reported, needed:
        assert np.abs(torques / TORQUES[robot]).max() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("robot", "control"), [("fetch", "joint_position"), ("panda", "torque")])
def test_stronger_motors_keep_to_the_limits_too(robot, control, monkeypatch):
    envs, torques = make(robot, control, motor_gain=1.5), []
    play_roughly(
        envs, 10, lambda: torques.append(envs.batch.robot.joint_torques.copy()), monkeypatch
    )
    assert np.abs(torques / TORQUES[robot]).max() == pytest.approx(1)


@every_control
def test_joints_keep_to_their_speeds_and_ranges_until_they_hit_something(
    robot, control, monkeypatch
):
    envs, speeds, positions = make(robot, control), [], []
    sensors, is_free = envs.batch.robot, np.ones(COUNT, bool)

    def watch():
        is_free[sensors.contact_force > 0] = False
        speeds.extend(sensors.joint_speeds[is_free])
        positions.extend(sensors.joint_positions[is_free])

    play_roughly(envs, 30, watch, monkeypatch)
    # When all joints reverse at once, the strong ones fling the weak ones for a moment.
    assert 0.95 < np.abs(speeds / SPEEDS[robot]).max() < 1.25
    np.testing.assert_array_equal(positions, np.clip(positions, *RANGES[robot]))


@every_robot
@pytest.mark.parametrize("control", CONTROLS[2:])
def test_joint_that_is_driven_on_runs_at_its_top_speed_and_stops_within_its_range(robot, control):
    envs, joints = make(robot, control), [0, 4, 6]  # that hit nothing
    envs.reset(seed=0, options=IN_THE_AIR)
    action = np.zeros((COUNT, 8))
    action[range(6), joints * 2] = [1, 1, 1, -1, -1, -1]
    observations = [hold(envs, action)[0] for _ in range(30)]
    speeds, positions = (
        np.array([part(envs, each, name)[range(6), joints * 2] for each in observations])
        for name in ("joint_velocities", "joint_positions")
    )
    shares = np.abs(speeds / 0.1).max(axis=0) / SPEEDS[robot][joints * 2]
    assert shares.max() < 1.05
    mean_speed = np.abs(positions[5, [2, 5]] - positions[2, [2, 5]]) / 0.3
    share = 0.82 if control == "joint_position" else 1  # whose servos slow down near their targets
    np.testing.assert_allclose(mean_speed, share * SPEEDS[robot][6], rtol=0.02)
    low, high = np.array(RANGES[robot])[:, joints * 2]
    np.testing.assert_array_equal(positions, np.clip(positions, low, high))
    if robot == "panda":
        np.testing.assert_allclose(positions[-1, [2, 5]], [2.8973, -2.8973], atol=0.02)


@every_control
def test_zeros_hold_still_with_the_torques_of_gravity(robot, control):
    envs = make(robot, control)
    first, _ = envs.reset(seed=0, options=IN_THE_AIR)
    last, info = hold(envs, 0.0, 20)
    for name in ("joint_positions", "finger_positions"):
        np.testing.assert_allclose(part(envs, last, name), part(envs, first, name), atol=1e-4)
    np.testing.assert_allclose(info["joint_torques"], gravity_torques(envs), atol=1e-3)
    assert np.abs(info["joint_torques"]).max() > 15


@every_robot
def test_arm_has_its_true_mass(robot):
    envs = make(robot, "tool")
    model = envs.batch.sim.model
    shoulder = model.body(model.joint(envs.task.mechanism.joints[0]).bodyid[0])
    assert shoulder.subtreemass[0] == pytest.approx(MOVING_MASSES[robot], abs=0.01)


@every_robot
@pytest.mark.parametrize("control", CONTROLS[:-1])  # "torque" bears no load
def test_still_arm_holds_the_block_up_and_its_wrist_feels_the_weight(robot, control):
    envs = make(robot, control)
    first, _ = lift_the_block(envs)
    last, info = hold(envs, only_fingers(envs, -1), 30)
    sag = part(envs, last, "gripper_position") - part(envs, first, "gripper_position")
    assert np.abs(sag).max() < 0.001
    creep = last["achieved_goal"] - first["achieved_goal"]
    assert np.abs(creep).max() / 3 < 0.003  # m/s. MuJoCo's soft contacts never quite stick

    to_tool = tool_rotation(envs, last).inv()
    weight = np.array([0, 0, -BLOCK_WEIGHT])
    np.testing.assert_allclose(info["wrist_force"], to_tool.apply(weight), atol=0.1)
    wrists = envs.batch.sim.body_position[envs.task.mechanism.hand_body]
    moment = np.cross(last["achieved_goal"] - wrists, weight)
    np.testing.assert_allclose(info["wrist_torque"], to_tool.apply(moment), atol=0.01)


@every_robot
def test_wrist_feels_what_mujocos_own_sensors_would(robot):
    """Tilted, and pressed on the table. Those sensors also count the hand's weight."""
    envs = make(robot, "pose")
    envs.reset(seed=0, options={"object_position": (1.2, 0.5, 0.425)})
    hold(envs, [0, 0, 0, 0.3, 0.3, 0.3, 0], 4)
    observation, info = hold(envs, [0.15, 0, 0, 0, 0, 0, 0], 30)
    to_tool = tool_rotation(envs, observation).inv()
    for index, (model, data, _) in enumerate(in_mujoco(envs)):
        mujoco.mj_forward(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        hand = model.body(envs.task.mechanism.hand_body)
        torque, force = data.cfrc_ext[hand.id :].sum(axis=0).reshape(2, 3)
        torque += np.cross(data.subtree_com[hand.rootid[0]] - data.xpos[hand.id], force)
        assert force[2] > 20
        np.testing.assert_allclose(info["wrist_force"][index], to_tool[index].apply(force), atol=2)
        np.testing.assert_allclose(
            info["wrist_torque"][index], to_tool[index].apply(torque), atol=0.5
        )


@every_robot
def test_peak_contact_force_is_the_hardest_blow_of_the_step(robot):
    envs, pressing = make(robot, "tool"), np.zeros(6)
    envs.reset(seed=0, options={"object_position": (1.2, 0.5, 0.425)})
    peaks, ends = [], []
    for _ in range(6):
        model, data, _ = next(in_mujoco(envs))
        _, info = hold(envs, [0, 0, -1, 0])
        data.ctrl = next(in_mujoco(envs))[1].ctrl
        lifts = []
        for _ in range(10):
            mujoco.mj_step(model, data)
            lifts.append(0.0)
            for index, contact in enumerate(data.contact):
                if "robot0:" in model.geom(contact.geom1).name + model.geom(contact.geom2).name:
                    mujoco.mj_contactForce(model, data, index, pressing)
                    lifts[-1] += pressing[0]
        # The lift leaves friction out, which at most equals it.
        assert max(lifts) - 1e-6 <= info["peak_contact_force"][0] <= np.sqrt(2) * max(lifts)
        peaks.append(info["peak_contact_force"][0])
        ends.append(info["contact_force"][0])
    assert max(peaks) > 1.5 * max(ends) > 0
    assert not envs.reset()[1]["peak_contact_force"].any()


@every_robot
def test_fingers_have_their_speed_and_force(robot):
    envs = make(robot, "tool")
    envs.reset(seed=0, options=IN_THE_AIR)
    shares = np.linspace(0.25, 1, COUNT)
    before, after = (hold(envs, only_fingers(envs, shares), 2)[0] for _ in range(2))
    opened = part(envs, after, "finger_positions") - part(envs, before, "finger_positions")
    np.testing.assert_allclose(opened[:, 0] / 0.2, 0.05 * shares, rtol=0.01)
    widest = part(envs, hold(envs, only_fingers(envs, 1), 12)[0], "finger_positions")
    np.testing.assert_allclose(widest, 0.05 if robot == "fetch" else 0.04, atol=1e-4)

    observation, _ = lift_the_block(envs)
    across = tool_rotation(envs, observation).apply([0, 1, 0])
    for pad in ("right_force", "left_force"):
        squeeze = np.abs(np.vecdot(envs.batch.sim.sensor[pad], across))
        np.testing.assert_allclose(squeeze, FINGER_FORCES[robot], rtol=0.02)


@every_robot
@pytest.mark.parametrize(("control", "axes"), [("tool", [0, 1, 2, 4]), ("pose", range(6))])
def test_tool_moves_and_turns_as_asked(robot, control, axes):
    """A full action is 0.4 m/s or 2.5 rad/s: in the world's axes, or under "pose" in the tool's."""
    envs = make(robot, control, "Valve")
    envs.reset(seed=0, options=IN_THE_AIR)
    action = 0.2 * np.eye(COUNT, envs.action_space.shape[1])[[*axes, *[0] * (COUNT - len(axes))]]
    before, after = (hold(envs, action, 2)[0] for _ in range(2))
    move = part(envs, after, "gripper_position") - part(envs, before, "gripper_position")
    turn = (tool_rotation(envs, after) * tool_rotation(envs, before).inv()).as_rotvec()
    if control == "pose":
        move, turn = map(tool_rotation(envs, before).inv().apply, (move.astype(float), turn))
        asked_turn = action[:, 3:6]
    else:
        asked_turn = action[:, 4:] * (0, 0, 1)
    np.testing.assert_allclose(move / 0.2, 0.4 * action[:, :3], atol=0.005)
    np.testing.assert_allclose(turn / 0.2, 2.5 * asked_turn, atol=0.03)


@every_robot
@pytest.mark.parametrize(("control", "least"), [("joint_velocity", 0.99), ("joint_position", 0.55)])
def test_each_joint_moves_by_its_share_of_its_speed(robot, control, least):
    """A position servo is still on its way to the target as the step ends."""
    envs = make(robot, control)
    envs.reset(seed=0, options=IN_THE_AIR)
    action = -0.2 * np.eye(COUNT, 8)
    before, after = (hold(envs, action, 2)[0] for _ in range(2))
    moved = part(envs, after, "joint_positions") - part(envs, before, "joint_positions")
    shares = moved / (-0.2 * SPEEDS[robot] * 0.2)
    assert least < shares.diagonal().min() <= shares.diagonal().max() < 1.01
    np.testing.assert_allclose(shares - np.diag(shares.diagonal()), 0, atol=0.05)


@every_robot
def test_torque_control_adds_the_asked_torque_to_gravitys(robot):
    envs = make(robot, "torque", control_period=0.01)
    envs.reset(seed=0, options=IN_THE_AIR)
    action = np.random.default_rng(0).uniform(-0.3, 0.3, (COUNT, 8))
    expected = gravity_torques(envs) + action[:, :7] * TORQUES[robot]
    np.testing.assert_allclose(hold(envs, action)[1]["joint_torques"], expected, atol=1e-6)
    expected = gravity_torques(envs) + action[:, :7] * TORQUES[robot]
    np.testing.assert_allclose(torques_by_newton(envs), expected, atol=1e-6)


@every_robot
def test_external_torques_are_those_of_the_held_block(robot):
    envs = make(robot, "torque")
    options = {"goal": (1.3, 0.75, 0.6)}
    _, observation, _ = play(envs, rlmanip.expert(envs), options=options)
    for index, (model, data, dofs) in enumerate(in_mujoco(envs)):
        mujoco.mj_forward(model, data)
        jacobian, hand = np.zeros((3, model.nv)), model.body(envs.task.mechanism.hand_body)
        mujoco.mj_jac(model, data, jacobian, None, data.body("object0").xpos, hand.id)
        observed = part(envs, observation, "external_torques")[index] * TORQUES[robot]
        force = (0, 0, -BLOCK_WEIGHT) - 2 * data.joint("object0:joint").qacc[:3]
        np.testing.assert_allclose(observed, force @ jacobian[:, dofs], atol=0.3)


@every_robot
def test_links_collide_with_the_table_the_scene_and_the_robot(robot):
    envs, touched = make(robot, "joint_velocity", "Valve"), set()
    model, rng = envs.batch.sim.model, np.random.default_rng(0)
    for seed in range(0, 12 * COUNT, COUNT):
        envs.reset(seed=seed)
        corners = rng.choice((-1.0, 1.0), (COUNT, 8))
        for _ in range(10):
            hold(envs, corners, 2)
            for *pair, _ in envs.batch.sim.overlaps(envs.batch.everyone):
                touched |= {tuple(pair), tuple(pair[::-1])}
    joints = [model.joint(name) for name in envs.task.mechanism.joints[:-1]]
    links = {model.geom(model.body_geomadr[joint.bodyid[0]]).name for joint in joints}
    others = {second.partition(":")[0] for first, second in touched if first in links}
    assert others >= {"table", "valve", "robot0"}


@pytest.mark.parametrize(("robot", "period"), [("fetch", 0.05), ("panda", 0.025), ("panda", 0.4)])
def test_control_period_is_the_time_that_a_step_takes(robot, period):
    envs = make(robot, "tool", control_period=period)
    envs.reset(seed=0, options=IN_THE_AIR)
    before, after = (hold(envs, [0, 0.25, 0, 0], round(0.4 / period))[0] for _ in range(2))
    moved = part(envs, after, "gripper_position") - part(envs, before, "gripper_position")
    np.testing.assert_allclose(moved[:, 1], 0.04, rtol=0.03)
    np.testing.assert_allclose(part(envs, after, "gripper_velocity")[:, 1], 0.1 * period, rtol=0.05)
    assert next(in_mujoco(envs))[1].time == pytest.approx(0.8)
    assert envs.dt == period == 1 / envs.metadata["render_fps"]


def test_gain_and_friction_are_drawn_for_each_joint_and_act_as_reported():
    envs = make("panda", "torque", control_period=0.01, motor_gain=(0.5, 1.5))
    start, info = envs.reset(seed=0, options=IN_THE_AIR)
    gains = info["motor_gain"]
    assert 0.5 < gains.min() < 0.6 < 1.4 < gains.max() < 1.5
    assert len(np.unique(gains)) == gains.size
    expected = gravity_torques(envs) + 0.2 * gains * TORQUES["panda"]
    np.testing.assert_allclose(hold(envs, 0.2)[1]["joint_torques"], expected, atol=1e-6)
    assert (envs.reset()[1]["motor_gain"] != gains).all()
    plain_start, _ = make("panda", "torque", control_period=0.01).reset(seed=0, options=IN_THE_AIR)
    np.testing.assert_equal(start, plain_start)

    envs = make("fetch", "joint_velocity", joint_friction=(0.05, 0.2))
    envs.reset(seed=0, options=IN_THE_AIR)
    _, info = hold(envs, 0.3 * np.eye(COUNT, 8)[-1], 5)
    drag = (info["joint_torques"] - gravity_torques(envs)) / TORQUES["fetch"]
    np.testing.assert_allclose(drag[:, -1], info["joint_friction"][:, -1], atol=0.002)


@every_robot
def test_reference_physics_has_the_meshes_and_ends_where_fast_physics_does(robot):
    fast, reference = make(robot, "pose"), make(robot, "pose", physics="reference")
    models = [envs.batch.sim.model for envs in (fast, reference)]
    assert [model.opt.timestep for model in models] == pytest.approx([0.01, 0.001])
    drawn = VisualModel(reference.batch).model
    meshes = [
        np.count_nonzero(model.geom_contype[model.geom_type == int(mujoco.mjtGeom.mjGEOM_MESH)])
        for model in (*models, drawn)
    ]
    assert 0 == meshes[0] < meshes[1] == meshes[2]
    ends = []
    for envs in fast, reference:
        envs.reset(seed=0, options=IN_THE_AIR)
        for action in np.random.default_rng(0).uniform(-1, 1, (5, COUNT, 7)):
            observation, _ = hold(envs, action)
        ends.append(part(envs, observation, "gripper_position"))
    np.testing.assert_allclose(*ends, atol=0.005)


@pytest.mark.parametrize("task", ["Push", "Slide", "PickAndPlace"])
def test_object_that_is_left_alone_lies_still(task):
    envs = gymnasium.make_vec(f"RLManip/Fetch{task}-v0", 2, robot="panda")
    envs.reset(seed=0)
    poses = []
    for _ in range(50):
        envs.step(np.zeros(envs.action_space.shape))
        poses.append(envs.batch.sim.qpos["object0:joint"][:, [0, 1, 2, 6]])  # its place and yaw
    np.testing.assert_allclose(poses[-1], poses[20], atol=1e-4)  # the puck settles slowly
