"""Checks that a task's scene behaves as it was written."""

import contextlib
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from rlmanip.envs.batch import DEEPEST_START_OVERLAP, EpisodeBatch
from rlmanip.envs.robot import BASE, CONTROL_PERIOD, FINGERS, PALM, TARGET
from rlmanip.envs.scene import scene_spec
from rlmanip.envs.visual_model import pose_each, visual_spec
from rlmanip.experiment.subject import FaultError, Subject

_DEEPEST_HELD = 0.008  # m, for `_HELD_STEPS` steps on end
_HELD_STEPS = 5
_HIGHEST_FORCE = 5000  # N
_FURTHEST_APART = 0.01  # m, from where plain MuJoCo has a shape
_PLAIN_TIME_STEP = 0.0005  # s
_ALOFT = (0.55, 0.0, 0.85)  # m from the robot's base: a place for the gripper, clear of the scene
_GRIPPER = (*FINGERS, PALM)
_FINER_STEPS = 'Give the scene a shorter step, such as <option timestep="0.001"/>'


def starts_are_physically_sound(subject: Subject) -> None:
    with _started(subject, 100) as batch:
        for first, second, depth in batch.sim.overlaps(batch.everyone):
            if depth > DEEPEST_START_OVERLAP:
                raise FaultError(f"{first!r} starts {1000 * depth:.0f} mm inside {second!r}")
        rng, data = np.random.default_rng(0), _drawn_data(batch)
        for _ in range(20):
            _step(batch, rng.uniform(-1, 1, (100, 5)))
        batch.reset(batch.everyone)
        for _ in range(10):
            _step(batch, np.zeros((100, 5)))
        mujoco.mj_kinematics(data.model, data)
        centre, half_size = data.geom("table").xpos, data.model.geom("table").size
        for name, position in _loose_positions(batch):
            is_over_table = (np.abs(position - centre) < half_size - 0.01)[:, :2].all(axis=1)
            if (is_over_table & (position[:, 2] < centre[2] + half_size[2] - 0.05)).any():
                raise FaultError(f"{name!r} falls through the table: give it a geom that collides")


def scene_moves_as_in_plain_mujoco(subject: Subject) -> None:
    """Half of the trials are left alone, and half begin with a shove at every joint."""
    with _started(subject, 16) as batch:
        if batch.task.varied_fields:  # each env has another model
            return
        sim, rng, count = batch.sim, np.random.default_rng(0), len(batch.everyone)
        aloft = np.tile(np.add(batch.robot.arm.base, _ALOFT), (count, 1))
        batch.robot.place(batch.everyone, aloft, np.zeros((count, 1)), np.zeros((count, 1)))
        plain = _plain_model(batch)
        for joint in map(plain.joint, range(plain.njnt)):
            is_hinge = joint.type[0] == int(mujoco.mjtJoint.mjJNT_HINGE)
            shoved = sim.qvel[joint.name][count // 2 :]
            shoved += rng.uniform(-1, 1, shoved.shape) * (5 if is_hinge else 0.3)  # rad/s, m/s
        sim.refresh()
        trials = [_copy_into(mujoco.MjData(plain), batch, index) for index in range(count)]
        for _ in range(15):
            _step(batch, np.zeros((count, 5)))
        gaps = np.zeros((count, plain.ngeom))
        for index, data in enumerate(trials):
            mujoco.mj_step(plain, data, nstep=round(15 * CONTROL_PERIOD / plain.opt.timestep))
            mujoco.mj_kinematics(plain, data)
            ours = _copy_into(mujoco.MjData(plain), batch, index)
            gaps[index] = np.linalg.norm(ours.geom_xpos - data.geom_xpos, axis=1)
        # Tumbling is chaotic, so a few trials may differ.
        usual = np.maximum(*(np.quantile(half, 0.7, axis=0) for half in np.split(gaps, 2)))
        if usual.max() > _FURTHEST_APART:
            raise FaultError(
                f"after 0.6 s, {plain.geom(int(usual.argmax())).name!r} is "
                f"{1000 * usual.max():.0f} mm from where plain MuJoCo has it. {_FINER_STEPS}, "
                "or see what tune_fast_scene changes"
            )


def nothing_gives_way_to_the_gripper(subject: Subject) -> None:
    with _started(subject, 24) as batch:
        data = _drawn_data(batch)
        model, held = data.model, dict[tuple[int, int, int], int]()
        is_arm = [
            name.startswith("robot0:") and name not in _GRIPPER
            for name in (model.geom(index).name for index in range(model.ngeom))
        ]
        forces = []
        for _ in _handle_roughly(batch):
            deep = {}
            for index, _ in enumerate(pose_each(data, batch, batch.everyone)):
                mujoco.mj_collision(model, data)
                for (first, second), gap in zip(
                    data.contact.geom.tolist(), data.contact.dist, strict=True
                ):
                    if -gap > _DEEPEST_HELD and not (is_arm[first] or is_arm[second]):
                        deep[index, first, second] = -gap
            held = {contact: held.get(contact, 0) + 1 for contact in deep}
            for contact in (contact for contact, steps in held.items() if steps == _HELD_STEPS):
                first, second = (model.geom(geom).name for geom in contact[1:])
                raise FaultError(
                    f"{first!r} is held {1000 * deep[contact]:.0f} mm inside {second!r}. Leave "
                    "solimp and solref at their defaults, and the arm at an ordinary force_limit"
                )
            if batch.task.object_body:
                forces.append(batch.robot.contact_force)
            # Over two steps: at the instant of a blow, any force is high.
            if len(forces) > 1 and (force := np.minimum(*forces[-2:]).max()) > _HIGHEST_FORCE:
                raise FaultError(
                    f"the gripper presses on {batch.task.object_body!r} with {force:,.0f} N: "
                    "give the task's arm an ordinary force_limit"
                )
        _check_object_is_solid(batch, model)


def _check_object_is_solid(batch: EpisodeBatch, model: mujoco.MjModel) -> None:
    if batch.task.object_body is None:
        return
    body = scene_spec(batch.task).body(batch.task.object_body)
    geoms = [model.geom(geom.name) for geom in body.find_all("geom")]
    if not any((geom.contype[0] | geom.conaffinity[0]) & 1 for geom in geoms):
        raise FaultError(f"the gripper cannot touch {body.name!r}: give it a geom that collides")


def _handle_roughly(batch: EpisodeBatch) -> Iterator[None]:
    """Yields after each step of grasping a part of the scene, and then heaving at it."""
    robot, rng = batch.robot, np.random.default_rng(0)
    count = len(batch.everyone)
    data = _drawn_data(batch)
    moving = [
        geom
        for geom in range(data.model.ngeom)
        if not data.model.geom(geom).name.startswith("robot0:")
        and data.model.body_dofnum[data.model.body_weldid[data.model.geom_bodyid[geom]]]
    ]
    targets = robot.position.copy()
    for index, _ in enumerate(pose_each(data, batch, batch.everyone) if moving else ()):
        targets[index] = data.geom_xpos[moving[index % len(moving)]]
    heave = rng.uniform(-1, 1, (count, 3))
    heave /= np.abs(heave).max(axis=1, keepdims=True)
    for step in range(40):
        above = (0, 0, 0.08) if step < 8 else (0, 0, 0)
        move = (targets + above - robot.position) / 0.04 if step < 24 else heave
        grip = np.full((count, 1), 1 if step < 14 else -1)
        _step(batch, np.hstack([np.clip(move, -1, 1), grip, np.zeros((count, 1))]))
        yield


@contextlib.contextmanager
def _started(subject: Subject, count: int) -> Iterator[EpisodeBatch]:
    envs: Any = subject.make_batch(count)
    with contextlib.closing(envs):
        envs.batch.reset(envs.batch.everyone, range(count))
        yield envs.batch


def _step(batch: EpisodeBatch, actions: np.ndarray) -> None:
    if batch.robot.step(actions).any():
        raise FaultError(f"the simulation diverges. {_FINER_STEPS}")


def _drawn_data(batch: EpisodeBatch) -> mujoco.MjData:
    """Of the model that is drawn, whose shapes collide by MuJoCo's own rules."""
    return mujoco.MjData(visual_spec(batch.task).compile())


def _loose_positions(batch: EpisodeBatch) -> Iterator[tuple[str, np.ndarray]]:
    model = batch.sim.model
    for joint in map(model.joint, range(model.njnt)):
        if joint.type[0] == int(mujoco.mjtJoint.mjJNT_FREE):
            yield model.body(joint.bodyid[0]).name, batch.sim.qpos[joint.name][:, :3]


def _plain_model(batch: EpisodeBatch) -> mujoco.MjModel:
    """The scene as it was written, without the robot, and with a small time step."""
    spec, own = scene_spec(batch.task), batch.sim.model
    for name in (BASE, TARGET, batch.task.goal_body):
        if body := spec.body(name):
            spec.delete(body)
    for pair in map(own.pair, range(own.npair)):  # another friction is a choice, not a fault
        first, second = own.geom(pair.geom1[0]).name, own.geom(pair.geom2[0]).name
        if " on " in pair.name and spec.geom(first) and spec.geom(second):
            spec.add_pair(
                geomname1=first, geomname2=second, condim=pair.dim[0], friction=pair.friction
            )
    spec.option.timestep = min(_PLAIN_TIME_STEP, own.opt.timestep)
    spec.option.integrator = own.opt.integrator
    return spec.compile()


def _copy_into(data: mujoco.MjData, batch: EpisodeBatch, index: int) -> mujoco.MjData:
    model, sim = data.model, batch.sim
    for name in (model.joint(joint).name for joint in range(model.njnt)):
        data.joint(name).qpos, data.joint(name).qvel = sim.qpos[name][index], sim.qvel[name][index]
    for name in (model.actuator(actuator).name for actuator in range(model.nactuator)):
        data.actuator(name).ctrl = sim.ctrl[name][index]
    for name in sim.mocap_position.keys() - {TARGET}:
        (mocap,) = model.body(name).mocapid
        data.mocap_pos[mocap] = sim.mocap_position[name][index]
        data.mocap_quat[mocap] = sim.mocap_quat[name][index]
    mujoco.mj_kinematics(model, data)
    return data
