"""A robot's parts are found by name, wherever the model has them."""

import mujoco
import numpy as np
import pytest

from rlmanip.envs.robots.fetch import stock_model as fetch
from rlmanip.envs.sim.physics import Physics

SLIDER = '<body><joint name="{0}" type="slide"/><geom size="0.1" contype="0"/></body>'
AFTER_A_FREE_BODY = f"""
<mujoco>
  <worldbody>
    <body><freejoint/><geom size="0.1" contype="0"/></body> {"".join(map(SLIDER.format, "abc"))}
  </worldbody>
  <actuator><motor name="first" joint="a"/><motor name="second" joint="b"/></actuator>
</mujoco>"""


def test_named_joints_and_actuators_are_live_and_in_the_order_asked():
    sim = Physics(mujoco.MjModel.from_xml_string(AFTER_A_FREE_BODY), 2, 1, 0.002)
    positions, velocities = sim.joint_state(["c", "a"])
    positions[:] = (1, 2)
    velocities[:] = (3, 4)
    sim.controls(["second", "first"])[:] = (5, 6)
    written = [sim.qpos["c"], sim.qpos["a"], sim.qvel["c"], sim.qvel["a"]]
    written += [sim.ctrl["second"], sim.ctrl["first"]]
    assert np.hstack(written).tolist() == [[1, 2, 3, 4, 5, 6]] * 2
    with pytest.raises(ValueError, match="evenly spaced"):
        sim.joint_state(["a", "c", "b"])


def test_fetchs_description_accounts_for_every_joint_of_its_model():
    model = fetch.load_scene("reach.xml").compile()
    described = [*fetch.BODY_JOINTS, *fetch.ARM_JOINTS, *fetch.FINGER_JOINTS]
    assert [model.joint(i).name for i in range(model.njnt)] == described
    assert model.equality(fetch.WELD).obj2id == model.body(fetch.HAND).id
