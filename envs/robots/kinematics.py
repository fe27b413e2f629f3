"""Batched kinematics of any serial arm.

Products are of one small matrix per row, so a row's result does not depend on its batch.
"""

from collections.abc import Sequence

import mujoco
import numpy as np

from rlmanip.envs.geometry import cross, length

LEVER = 0.2  # m: a radian counts as much as this distance
_TWIST_WEIGHTS = np.array([1, 1, 1, LEVER, LEVER, LEVER])
_CLOSE_ENOUGH = 1e-5  # m
_LONGEST_STRIDE = 0.15  # m, of one iteration
_SEARCH_DAMPING = 0.01  # m
_MOST_ITERATIONS = 40

# A joint's motion about or along z is the sum of these, times 1, its sine, its cosine and itself.
_HINGE, _SLIDE = np.zeros((2, 4, 4, 4))
_HINGE[0, 2, 2] = _HINGE[0, 3, 3] = 1
_HINGE[1, 1, 0], _HINGE[1, 0, 1] = 1, -1
_HINGE[2, 0, 0] = _HINGE[2, 1, 1] = 1
_SLIDE[0] = np.eye(4)
_SLIDE[3, 2, 3] = 1


class Chain:
    """The `joints` of a model, which lead to its `site`. Poses are `(n, 4, 4)`, in the world."""

    def __init__(self, model: mujoco.MjModel, joints: Sequence[str], site: str):
        ids = [model.joint(name).id for name in joints]
        self.low, self.high = np.where(
            model.jnt_limited[ids], model.jnt_range[ids].T, [[-np.inf], [np.inf]]
        )
        self._slides = model.jnt_type[ids] == int(mujoco.mjtJoint.mjJNT_SLIDE)
        self._has_slides = bool(self._slides.any())

        data = mujoco.MjData(model)
        data.qpos[model.jnt_qposadr[ids]] = 0
        mujoco.mj_kinematics(model, data)
        before = np.eye(4)
        terms = []
        for joint, slides in zip(ids, self._slides, strict=True):
            frame = _frame_along(data.xaxis[joint], data.xanchor[joint])
            terms.append(np.linalg.inv(before) @ frame @ (_SLIDE if slides else _HINGE))
            before = frame
        self._terms = np.array(terms).reshape(len(ids), 4, 16)
        tool = np.eye(4)
        tool[:3, :3] = data.site(site).xmat.reshape(3, 3)
        tool[:3, 3] = data.site(site).xpos
        self._tool = np.linalg.inv(before) @ tool

    def forward(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The site's poses at `(n, k)` joint positions, and its `(n, 6, k)` Jacobians."""
        count, joints = positions.shape
        factors = np.ones((count, joints, 1, 4))
        np.sin(positions, out=factors[:, :, 0, 1])
        np.cos(positions, out=factors[:, :, 0, 2])
        factors[:, :, 0, 3] = positions
        frames = (factors @ self._terms).reshape(count, joints, 4, 4)
        for joint in range(1, joints):
            frames[:, joint] = frames[:, joint - 1] @ frames[:, joint]
        pose = frames[:, -1] @ self._tool

        axes = frames[:, :, :3, 2]
        moves = cross(axes, pose[:, None, :3, 3] - frames[:, :, :3, 3])
        if self._has_slides:
            moves[:, self._slides] = axes[:, self._slides]
            axes[:, self._slides] = 0
        return pose, np.concatenate([moves, axes], axis=2).mT

    def inverse(self, point: np.ndarray, rotation: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Joint positions near the `guess` that give the site these `(n, 3)` points and
        `(n, 3, 3)` rotations. Rows for which there are none are NaN.
        """
        solution = np.full(guess.shape, np.nan)
        rows = np.arange(len(guess))
        positions = np.clip(guess, self.low, self.high)
        for _ in range(_MOST_ITERATIONS):
            pose, jacobian = self.forward(positions)
            turn = _turn_between(pose[:, :3, :3], rotation[rows])
            error = np.concatenate([point[rows] - pose[:, :3, 3], turn], axis=1)
            distance = length(error * _TWIST_WEIGHTS)
            is_far = distance > _CLOSE_ENOUGH
            solution[rows[~is_far]] = positions[~is_far]
            if not is_far.any():
                break
            stride = error / np.maximum(distance / _LONGEST_STRIDE, 1)[:, None]
            rows, positions = rows[is_far], positions[is_far]
            room = self.low - positions, self.high - positions
            positions += least_squares(jacobian[is_far], stride[is_far], room, _SEARCH_DAMPING)
        return solution


def least_squares(
    jacobian: np.ndarray, twist: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], damping: float
) -> np.ndarray:
    """The joints' least motion that gives the `(n, 6)` twists, within `(n, k)` bounds.

    A joint that would pass a bound is held at it, and the others make up for it if they can.
    """
    jacobian = jacobian * _TWIST_WEIGHTS[:, None]
    twist = twist * _TWIST_WEIGHTS
    wanted = _solve(jacobian, twist, damping)
    motion = np.minimum(np.maximum(wanted, bounds[0]), bounds[1])
    is_held = motion != wanted
    (rows,) = is_held.any(axis=1).nonzero()
    if len(rows):
        held = motion[rows] * is_held[rows]
        rest = twist[rows] - np.vecdot(jacobian[rows], held[:, None])
        others = _solve(jacobian[rows] * ~is_held[rows, None], rest, damping)
        motion[rows] = np.clip(held + others, bounds[0][rows], bounds[1][rows])
    return motion


def _solve(jacobian: np.ndarray, twist: np.ndarray, damping: float) -> np.ndarray:
    """Damped least squares, which stays finite at a singularity."""
    jacobian = np.ascontiguousarray(jacobian)
    transposed = jacobian.mT.copy()
    square = jacobian @ transposed + damping**2 * np.eye(6)
    return (transposed @ np.linalg.solve(square, twist[..., None]))[..., 0]


def _turn_between(rotation: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Rotation vectors, in the world's frame."""
    sine = 0.5 * cross(rotation.mT, target.mT).sum(axis=1)
    cosine = 0.5 * ((rotation * target).sum(axis=2).sum(axis=1) - 1)
    for row in np.flatnonzero(cosine < -1 + 1e-12):  # the sine of half a turn has no direction
        along_axis = target[row] @ rotation[row].T + np.eye(3)
        sine[row] = 1e-9 * along_axis[length(along_axis).argmax()]
    size = length(sine)
    return sine * (np.arctan2(size, cosine) / np.maximum(size, 1e-12))[:, None]


def _frame_along(axis: np.ndarray, origin: np.ndarray) -> np.ndarray:
    quat, rotation = np.zeros(4), np.zeros(9)
    mujoco.mju_quatZ2Vec(quat, axis)
    mujoco.mju_quat2Mat(rotation, quat)
    frame = np.eye(4)
    frame[:3, :3] = rotation.reshape(3, 3)
    frame[:3, 3] = origin
    return frame
