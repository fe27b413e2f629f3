"""Checks that a robot can take up the poses of its task, and looks for a better place for it."""

import contextlib
import itertools

import mujoco
import numpy as np

from rlmanip.analysis.subject import FaultError, Subject
from rlmanip.envs.geometry import DOWN, direction, length
from rlmanip.envs.robots.description import PREFIX, is_robot_part
from rlmanip.envs.robots.parts import posed
from rlmanip.envs.sim.scene import scene_spec
from rlmanip.envs.task import Arrays, BatchRng, Task

_STARTS = 100
_MOST_MISSED = {"starts": 0.0, "objects": 0.03, "goals": 0.03}  # as shares
_PUSHING_SLACK = 0.08  # m, that shut fingers can make up by leaning
_DEEPEST = 0.005  # m
_SHIFTS = sorted(  # m, of the base, from the least
    itertools.product(np.arange(-0.3, 0.31, 0.05), [0], np.arange(-0.4, 0.41, 0.1)),
    key=np.linalg.norm,
)
_QUICK_TRIAL = 4  # poses, which spare most shifts the whole trial


def starts_and_goals_are_within_reach(subject: Subject) -> None:
    task = subject.make_task()
    trial = _Trial(task)
    if fault := trial.find_fault(np.zeros(3)):
        raise FaultError(f"{fault}. {trial.advice()}")


class _Trial:
    """Poses the robot beside its table. The task's objects are left out."""

    def __init__(self, task: Task):
        self._task = task
        self._poses = _poses_of(task)
        self._model = model = scene_spec(task, is_simplified=True).compile()
        self._base = model.body(task.mechanism.base_body)
        self._usual_place = self._base.pos.copy()
        self._hardest = self._poses["starts"]

    def find_fault(self, shift: np.ndarray) -> str | None:
        """With the base moved by `shift`."""
        for kind, poses in self._poses.items():
            positions = self._solve(poses, shift)
            is_missed = np.isnan(positions[:, 0])
            if is_missed.mean() > _MOST_MISSED[kind]:
                self._hardest = {
                    name: rows[is_missed][:_QUICK_TRIAL] for name, rows in poses.items()
                }
                point = self._hardest["gripper_position"][0].round(2).tolist()
                return f"{is_missed.mean():.0%} of the {kind} are out of reach, such as {point}"
            hits = [hit for row in positions[~is_missed] if (hit := self._collision(row, shift))]
            share = len(hits) / len(positions)
            if share > _MOST_MISSED[kind]:
                return f"at {share:.0%} of the {kind}, {hits[0]}"
        return None

    def advice(self) -> str:
        hardest = {name: rows[:_QUICK_TRIAL] for name, rows in self._hardest.items()}
        for_each_shift = {name: np.tile(rows, (len(_SHIFTS), 1)) for name, rows in hardest.items()}
        shifts = np.repeat(_SHIFTS, len(hardest["gripper_position"]), axis=0)
        mechanism = self._task.mechanism
        positions = self._solve(for_each_shift, shifts, guess=mechanism.home)
        is_promising = np.isfinite(positions).reshape(len(_SHIFTS), -1).all(axis=1)
        for shift in np.array(_SHIFTS)[is_promising]:
            if not self.find_fault(shift):
                place = (mechanism.robot.base_position + shift).round(3) + 0
                return f"Try base_position = {tuple(place.tolist())}"
        return "No base_position nearby mends that: look at the robot's `home` and its ranges"

    def _solve(
        self, poses: Arrays, shift: np.ndarray, guess: np.ndarray | None = None
    ) -> np.ndarray:
        """As the controller does: from the posture at the task's home."""
        solve = self._task.mechanism.inverse_kinematics
        offset = shift + self._task.arm.base_offset
        if guess is None:
            home = np.array([self._task.home]) - offset
            (guess,) = solve(home, DOWN, np.zeros((1, 1)), self._task.mechanism.home)
        position = poses["gripper_position"] - offset
        if np.isnan(guess).any():
            return np.full((len(position), len(guess)), np.nan)
        return solve(position, poses["gripper_aim"], poses["gripper_yaw"], guess)

    def _collision(self, positions: np.ndarray, shift: np.ndarray) -> str | None:
        mechanism, model = self._task.mechanism, self._model
        self._base.pos = self._usual_place + shift
        names = (*mechanism.joints, *(PREFIX + name for name in mechanism.gripper.joints))
        row = np.append(positions, mechanism.gripper.positions(np.zeros((1, 1))))
        data = posed(model, dict(zip(names, row, strict=True)))
        mujoco.mj_collision(model, data)
        for pair in data.contact.geom[data.contact.dist < -_DEEPEST].tolist():
            first, second = (model.geom(geom).name for geom in pair)
            if all(is_robot_part(name) or name in ("table", "floor") for name in (first, second)):
                return f"{first!r} is inside {second!r}"
        return None


def _poses_of(task: Task) -> dict[str, Arrays]:
    """Of the gripper: where it starts, where it meets the object, and where goals would take it."""
    plain = {
        "gripper_position": np.tile(task.home, (_STARTS, 1)),
        "gripper_aim": np.tile(DOWN, (_STARTS, 1)),
        "gripper_yaw": np.zeros((_STARTS, 1)),
        "gripper_opening": np.zeros((_STARTS, 1)),
    }
    rng = BatchRng([np.random.default_rng(seed) for seed in range(_STARTS)])
    start = plain | task.sample_start(rng, {})
    poses = {"starts": start}
    with contextlib.suppress(NotImplementedError):
        slack = 0 if task.arm.moves_fingers else _PUSHING_SLACK
        poses["objects"] = _near(start | task.ready_pose(start), slack, task)
    is_carried = task.object_body is None or task.arm.moves_fingers
    if task.has_built_in_scene and is_carried and start["goal"].shape[1] == 3:
        at_goal = start | {"gripper_position": start["goal"]}
        poses["goals"] = _near(at_goal, task.tolerance / 2, task)
    return {kind: {name: each[name] for name in plain} for kind, each in poses.items()}


def _near(pose: Arrays, slack: float, task: Task) -> Arrays:
    """Up to `slack` metres nearer to home, and with the fingers clear of the table."""
    to_home = task.home - pose["gripper_position"]
    shift = direction(to_home) * np.minimum(length(to_home), slack)[:, None]
    lowest = (-np.inf, -np.inf, task.lowest_grip)
    return pose | {"gripper_position": np.maximum(pose["gripper_position"] + shift, lowest)}
