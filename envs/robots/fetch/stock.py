"""What makes the four stock tasks behave as in gymnasium-robotics."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import mujoco
import numpy as np

from rlmanip.envs.control.drive import Drive
from rlmanip.envs.control.mocap import DOWN
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.fetch import stock_model as fetch
from rlmanip.envs.sim.model import mocap_spec, set_time_step
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_number


@dataclass(frozen=True, kw_only=True)
class StockTask(Task):
    """A task with a counterpart in stock Fetch. Its goal is a point, which a ball marks."""

    goal_spread: float = 0.15  # m, each way

    adjustable: ClassVar[tuple[str, ...]] = ("tolerance", "goal_spread")
    stock_arm: ClassVar[Arm] = Arm()
    stock_lift: ClassVar[float] = 0.2  # m, the stock env's `gripper_extra_height`

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("goal_spread", self.goal_spread, 0, 1)

    @cached_property
    def arm(self) -> Arm:
        """As strong as the stock arm, except with motors or in a scene that a user has changed."""
        if not self.has_fitted_physics:
            return self.stock_arm
        return replace(self.stock_arm, force_limit=None, grip_force=fetch.GRIP_FORCE)

    def build_scene(self, spec: mujoco.MjSpec) -> None:
        goal = spec.worldbody.add_body(name="goal", mocap=True)
        goal.add_geom(size=(0.02, 0, 0), rgba=(0.1, 0.8, 0.25, 0.7), contype=0, conaffinity=0)


def fuse_fingers(spec: mujoco.MjSpec) -> None:
    """One rigid box for two shut fingers, which is faster. For `Task.tune_fast_scene`."""
    right, left = fetch.PADS
    for joint in fetch.FINGER_JOINTS:
        spec.delete(spec.joint(joint))
    for pair in spec.pairs:
        if pair.geomname1 == left:
            spec.delete(pair)
    spec.delete(spec.geom(left))
    spec.geom(right).pos[1] = -0.0159  # m, to the middle of the two
    spec.geom(right).size[1] = 0.0149  # m, half their width


def reference_model(task: Task) -> tuple[mujoco.MjModel, Arm]:
    """The stock model, with the state that the stock env starts from as its keyframe."""
    if not isinstance(task, StockTask):
        raise ValueError(
            f"physics='reference' is for the four stock tasks; {type(task).__name__} has no "
            "stock counterpart, so use physics='fast', or a control with motors"
        )
    arm = task.arm
    if task.overrides("arm") and (arm.force_limit, arm.grip_force) != (None, fetch.GRIP_FORCE):
        raise ValueError(
            "physics='reference' has the stock arm's strength: use physics='fast', or an Arm with "
            f"force_limit=None and grip_force={fetch.GRIP_FORCE:g}"
        )
    model = mocap_spec(task).compile()
    # With moving fingers, stock aims from where the gripper was one substep ago.
    lead = -0.002 if arm.moves_fingers else 0.0
    anywhere = ((-np.inf,) * 3, (np.inf,) * 3)
    drive = Drive(substeps=20, time_constant=0.02, gain=0.05, lead=lead, workspace=anywhere)
    drive = set_time_step(model, drive, drive.substeps)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    # The stock env finds its start by this move, cut off after ten steps.
    (target,) = model.body(fetch.TARGET).mocapid
    move = (-0.498, 0.005, task.stock_lift - 0.431)
    data.mocap_pos[target] = data.site(fetch.GRIP_SITE).xpos + move
    data.mocap_quat[target] = DOWN
    mujoco.mj_step(model, data, nstep=10 * drive.substeps)
    model.key_qpos[0], model.key_qvel[0] = data.qpos, data.qvel
    model.key_mpos[0], model.key_mquat[0] = data.mocap_pos.ravel(), data.mocap_quat.ravel()
    return model, replace(arm, drive=drive)
