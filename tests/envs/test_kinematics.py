"""The Panda against Franka's published figures, and `Chain` against MuJoCo."""

import gymnasium
import mujoco
import numpy as np
import pytest

from helpers import part
from rlmanip.envs.robots.kinematics import Chain
from rlmanip.envs.robots.panda import Panda

# Craig's convention, from Franka's "Robot and interface specifications": a, d and alpha.
DENAVIT_HARTENBERG = [
    (0, 0.333, 0),
    (0, 0, -np.pi / 2),
    (0, 0.316, np.pi / 2),
    (0.0825, 0, np.pi / 2),
    (-0.0825, 0.384, -np.pi / 2),
    (0, 0, np.pi / 2),
    (0.088, 0, np.pi / 2),
]
FLANGE, HAND = (0, 0.107, 0, 0), (0, 0.1034, 0, -np.pi / 4)  # and theta
LOW = (-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973)
HIGH = (2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973)
LINK_MASSES = (4.971, 0.647, 3.229, 3.588, 1.226, 1.667, 0.736)  # Gaz et al. (2019)

ODD_ARM = """
<mujoco><worldbody>
  <body pos="0.1 0.2 0.3" euler="10 20 30"><geom size="0.1"/>
    <joint name="a" axis="1 2 3" pos="0.05 0 0" ref="20"/>
    <joint name="b" type="slide" axis="0 1 1" ref="0.1" range="-1 1"/>
    <body pos="0.3 0 0"><geom size="0.1"/><joint name="c" axis="0 0 -1" range="-100 100"/>
      <body pos="0 0.2 0.1" euler="50 0 0"><geom size="0.1"/>
        <joint name="d" axis="1 0 0"/><joint name="e" axis="0 1 0"/><joint name="f"/>
        <site name="tip" pos="0.1 0 0.1" euler="0 40 0"/>
      </body>
    </body>
  </body>
</worldbody></mujoco>"""


def link(a, d, alpha, theta):
    ca, sa, ct, st = np.cos(alpha), np.sin(alpha), np.cos(theta), np.sin(theta)
    rows = [[ct, -st, 0, a], [st * ca, ct * ca, -sa, -d * sa], [st * sa, ct * sa, ca, d * ca]]
    return np.array([*rows, [0, 0, 0, 1]])


def published_flange(angles):
    links = [link(*row, angle) for row, angle in zip(DENAVIT_HARTENBERG, angles, strict=True)]
    return np.linalg.multi_dot([*links, link(*FLANGE)])


@pytest.fixture(scope="module")
def panda():
    return Panda().load().compile()


@pytest.fixture(scope="module")
def odd_arm():
    model = mujoco.MjModel.from_xml_string(ODD_ARM)
    return model, Chain(model, "abcdef", "tip")


def test_pandas_flange_and_tool_are_where_frankas_parameters_put_them(panda):
    data = mujoco.MjData(panda)
    for angles in np.random.default_rng(0).uniform(LOW, HIGH, (50, 7)):
        data.qpos[:7] = angles
        mujoco.mj_kinematics(panda, data)
        flange = published_flange(angles)
        tool = flange @ link(*HAND)
        assert data.body("hand").xpos == pytest.approx(flange[:3, 3], abs=1e-9)
        assert data.site("tcp").xpos == pytest.approx(tool[:3, 3], abs=1e-9)
        assert data.site("tcp").xmat == pytest.approx(tool[:3, :3].ravel(), abs=1e-9)


def test_pandas_ranges_limits_and_masses_are_the_published_ones(panda):
    assert panda.jnt_range.T.tolist() == [[*LOW, 0, 0], [*HIGH, 0.04, 0.04]]
    assert list(Panda.joints.values()) == [(2.175, 87)] * 4 + [(2.61, 12)] * 3
    masses = [panda.body(f"link{number}").mass[0] for number in range(1, 8)]
    assert masses == pytest.approx(LINK_MASSES, abs=0.001)
    assert panda.body("hand").mass == pytest.approx(0.73)


def test_pandas_observed_tool_follows_from_its_observed_joints():
    env = gymnasium.make("RLManip/PandaReach-v0", control="joint_velocity")
    env.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-1, 1, (10, 8)):
        observation, *_ = env.step(action)
        tool = published_flange(part(env, observation, "joint_positions")) @ link(*HAND)
        position = tool[:3, 3] + (0.85, 0.75, 0.4)
        assert part(env, observation, "gripper_position") == pytest.approx(position, abs=2e-4)
        assert part(env, observation, "tool_orientation")[:3] == pytest.approx(
            tool[:3, 2], abs=1e-5
        )


def test_chain_has_mujocos_poses_and_jacobians(odd_arm):
    model, chain = odd_arm
    data, jacobian = mujoco.MjData(model), np.zeros((6, 6))
    positions = np.random.default_rng(0).uniform(-3, 3, (20, 6))
    for data.qpos, pose, ours in zip(positions, *chain.forward(positions), strict=True):
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], 0)
        assert pose[:3, 3] == pytest.approx(data.site_xpos[0], abs=1e-12)
        assert pose[:3, :3].ravel() == pytest.approx(data.site_xmat[0], abs=1e-12)
        assert ours == pytest.approx(jacobian, abs=1e-12)


def test_inverse_finds_the_pose_within_the_ranges_or_gives_nan(panda):
    chain = Chain(panda, list(Panda.joints), "tcp")
    rng = np.random.default_rng(0)
    poses, _ = chain.forward(Panda.home + rng.uniform(-0.6, 0.6, (100, 7)))
    poses[-1, :3, 3] = (2, 0, 0)
    *found, missed = chain.inverse(poses[:, :3, 3], poses[:, :3, :3], np.tile(Panda.home, (100, 1)))
    assert np.isnan(missed).all()
    assert chain.forward(np.array(found))[0] == pytest.approx(poses[:-1], abs=1e-4)
    assert np.array_equal(np.clip(found, LOW, HIGH), found)


def test_inverse_does_not_take_half_a_turn_for_none():
    text = '<body><geom size="1"/><joint name="a"/><site name="tip"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{text}</worldbody></mujoco>")
    turned = np.diag([-1.0, -1.0, 1.0])[None]
    found = Chain(model, "a", "tip").inverse(np.zeros((1, 3)), turned, np.zeros((1, 1)))
    assert np.abs(found) == pytest.approx(np.pi, abs=1e-3)


def test_each_row_is_exactly_what_it_would_be_alone(odd_arm):
    _, chain = odd_arm
    positions = np.random.default_rng(0).uniform(-1, 1, (9, 6))

    def results(rows):
        pose, jacobian = chain.forward(rows)
        return pose, jacobian, chain.inverse(pose[:, :3, 3], pose[:, :3, :3], 0.7 * rows)

    together = results(positions)
    for index, row in enumerate(positions):
        for whole, alone in zip(together, results(row[None]), strict=True):
            np.testing.assert_array_equal(whole[index], alone[0])
