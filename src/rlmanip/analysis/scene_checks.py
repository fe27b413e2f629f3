"""Checks that a task's scene behaves as it was written."""

import collections
from collections.abc import Iterator

import mujoco
import numpy as np

from rlmanip.analysis import driving
from rlmanip.analysis.driving import FINER_STEPS, OPEN, SHUT
from rlmanip.analysis.plain_scene import PlainScene
from rlmanip.analysis.subject import FaultError, SkippedError, Subject
from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.rendering.visual_model import VisualModel
from rlmanip.envs.robots.description import is_robot_part
from rlmanip.envs.sim.scene import scene_spec
from rlmanip.envs.task import Task

_PARKING_DISTANCE, _PARKING_HEIGHTS = 0.55, (0.9, 0.8, 0.7)  # m, from Fetch's base
_SHOVE, _SPIN = 0.3, 5.0  # m/s and rad/s
_COMPARED_TIME = 0.6  # s
_FURTHEST_APART = 0.01  # m, from where plain MuJoCo has a shape
_DEEPEST_HELD, _HELD_STEPS = 0.008, 5  # m, and for how long
_MOST_FALLEN = 0.05  # of the starts
_HIGHEST_FORCE = 5000  # N


def starts_are_physically_sound(subject: Subject) -> None:
    with driving.started(subject, 100) as batch:
        if overlap := batch.find_overlap(batch.everyone):
            raise FaultError(overlap)
        _check_objects_stay_on_the_table(batch)
        for _ in driving.play_at_random(batch, steps=20):
            pass


def scene_moves_as_in_plain_mujoco(subject: Subject) -> None:
    """Half of the trials are left alone, and half begin with a shove at every joint."""
    with driving.started(subject, 16) as batch:
        if batch.task.varied_fields:
            raise SkippedError("with varied_fields, each env has another model")
        count = len(batch.everyone)
        plain = PlainScene(batch)
        rng = np.random.default_rng(0)
        _park(batch)
        for joint in map(plain.model.joint, range(plain.model.njnt)):
            is_hinge = joint.type[0] == int(mujoco.mjtJoint.mjJNT_HINGE)
            shoved = batch.sim.qvel[joint.name][count // 2 :]
            shoved += rng.uniform(-1, 1, shoved.shape) * (_SPIN if is_hinge else _SHOVE)
        batch.sim.refresh()

        seconds = driving.count_steps(batch, _COMPARED_TIME) * batch.task.dt
        expected, nudged = (plain.geom_positions(seconds, speed_up) for speed_up in (1, 1.05))
        driving.idle(batch, seconds)
        # Tumbling is chaotic: what a slightly harder shove would also change does not count, and
        # a few trials of each half may differ.
        gaps = np.linalg.norm(plain.geom_positions() - expected, axis=-1)
        gaps -= np.linalg.norm(nudged - expected, axis=-1)
        usual = np.quantile(np.split(gaps, 2), 0.7, axis=1).max(axis=0)
        if usual.max() > _FURTHEST_APART:
            raise FaultError(
                f"{plain.model.geom(int(usual.argmax())).name!r} ends {1000 * usual.max():.0f} mm "
                f"from where plain MuJoCo has it. {FINER_STEPS}, or look at tune_fast_scene"
            )


def nothing_gives_way_to_the_gripper(subject: Subject) -> None:
    with driving.started(subject, 24) as batch:
        visual = VisualModel(batch)
        target = batch.task.object_body
        _check_what_is_solid(batch.task)
        strength = "torques" if batch.task.has_motors else "force_limit"
        steps_held: dict[tuple[int, str, str], int] = {}
        forces: collections.deque[np.ndarray] = collections.deque(maxlen=2)
        for _ in _handle_roughly(batch, visual):
            depths = _deep_contacts(batch, visual)
            steps_held = {contact: steps_held.get(contact, 0) + 1 for contact in depths}
            for (index, first, second), steps in steps_held.items():
                if steps == _HELD_STEPS:
                    raise FaultError(
                        f"{first!r} is held {1000 * depths[index, first, second]:.0f} mm inside "
                        f"{second!r}. Leave solimp and solref at their defaults, and keep the "
                        f"arm's {strength} ordinary"
                    )
            forces.append(batch.robot.contact_force if target else np.zeros(1))
            force = np.min(forces, axis=0).max()  # at the instant of a blow, any force is high
            if force > _HIGHEST_FORCE:
                raise FaultError(
                    f"the gripper presses on {target!r} with {force:,.0f} N: keep the arm's "
                    f"{strength} ordinary"
                )


def _check_objects_stay_on_the_table(batch: EpisodeBatch) -> None:
    model = batch.sim.model
    data = VisualModel(batch).pose(0)
    centre, half_size = data.geom("table").xpos, data.model.geom("table").size
    loose = {
        model.body(joint.bodyid[0]).name: batch.sim.qpos[joint.name][:, :3]
        for joint in map(model.joint, range(model.njnt))
        if joint.type[0] == int(mujoco.mjtJoint.mjJNT_FREE)
    }
    began_above = {name: rows[:, 2] > centre[2] + half_size[2] for name, rows in loose.items()}
    driving.idle(batch, seconds=0.4)
    for name, position in loose.items():
        has_fallen = began_above[name] & (position[:, 2] < centre[2] + half_size[2] / 2)
        is_within_its_edges = (np.abs(position - centre) < half_size - 0.01)[:, :2].all(axis=1)
        if (has_fallen & is_within_its_edges).any():
            raise FaultError(f"{name!r} falls through the table: give it a geom that collides")
        if has_fallen.mean() > _MOST_FALLEN:
            raise FaultError(f"left alone, {name!r} falls off the table in {has_fallen.mean():.0%}")


def _check_what_is_solid(task: Task) -> None:
    spec = scene_spec(task)

    def is_solid(body: mujoco.MjsBody) -> bool:
        """To the gripper, whose geoms are of MuJoCo's default kind."""
        return any((geom.contype | geom.conaffinity) & 1 for geom in body.find_all("geom"))

    if (marker := spec.body(task.goal_body)) and is_solid(marker):
        raise FaultError(
            f"{marker.name!r} marks the goal, and is only drawn: give its geoms "
            'contype="0" conaffinity="0", or a solid body another name'
        )
    if task.object_body:
        excluded = [{each.bodyname1, each.bodyname2} for each in spec.excludes]
        is_excluded = any({pad, task.object_body} in excluded for pad in task.mechanism.pads)
        if is_excluded or not is_solid(spec.body(task.object_body)):
            raise FaultError(
                f"the gripper cannot touch {task.object_body!r}: let its geoms collide"
            )


def _deep_contacts(batch: EpisodeBatch, visual: VisualModel) -> dict[tuple[int, str, str], float]:
    """By env and geom names. The arm's links are left out, as fast physics leaves them out."""
    model, data = visual.model, visual.data
    mechanism = batch.task.mechanism
    bodies = [model.body(name).id for name in (*mechanism.pads, mechanism.hand_body)]
    is_gripper = np.isin(model.body_weldid[model.geom_bodyid], model.body_weldid[bodies])
    gripper = {model.geom(geom).name for geom in np.flatnonzero(is_gripper)}
    depths = {}
    for index in visual.pose_each(range(len(batch.everyone))):
        mujoco.mj_collision(model, data)
        for pair, gap in zip(data.contact.geom.tolist(), data.contact.dist, strict=True):
            if -gap > _DEEPEST_HELD:
                first, second = (model.geom(geom).name for geom in pair)
                if all(name in gripper or not is_robot_part(name) for name in (first, second)):
                    depths[index, first, second] = -gap
    return depths


def _handle_roughly(batch: EpisodeBatch, visual: VisualModel) -> Iterator[None]:
    """Yields after each step in which the envs grasp the scene's moving shapes, and then pull."""
    model = visual.model
    count = len(batch.everyone)
    can_move = model.body_dofnum[model.body_weldid[model.geom_bodyid]] > 0
    moving = [i for i in np.flatnonzero(can_move) if not is_robot_part(model.geom(i).name)]
    targets = batch.robot.position.copy()
    for index in visual.pose_each(range(count) if moving else ()):
        targets[index] = visual.data.geom_xpos[moving[index % len(moving)]]
    pull = np.random.default_rng(0).uniform(-1, 1, (count, 3))
    pull /= np.abs(pull).max(axis=1, keepdims=True)

    above = targets + (0, 0, 0.08)
    for place, grip, moves in ((above, OPEN, 8), (targets, OPEN, 6), (targets, SHUT, 10)):
        for _ in range(driving.count_moves(batch, moves)):
            driving.move_towards(batch, place, grip)
            yield
    for _ in range(driving.count_moves(batch, 16)):
        driving.move(batch, pull, SHUT)
        yield


def _park(batch: EpisodeBatch) -> None:
    """Put the gripper as far above the scene as it can go."""
    zeros = np.zeros((len(batch.everyone), 1))
    for height in _PARKING_HEIGHTS:
        parked = zeros + batch.task.arm.fetch_base + (_PARKING_DISTANCE, 0, height)
        start = {"gripper_position": parked, "gripper_yaw": zeros, "gripper_opening": zeros}
        if batch.controller.can_reach(start).all():
            batch.controller.place(batch.everyone, start)
            return
    raise SkippedError("the robot cannot lift its gripper clear of the scene")
