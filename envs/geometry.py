"""Small batched vector helpers."""

import numpy as np

DOWN = np.array([[0.0, 0.0, -1.0]])
_CROSS_FIRST, _CROSS_SECOND = np.array([[1, 2, 0, 2, 0, 1], [2, 0, 1, 1, 2, 0]])
_QUARTER_APART = np.array([0, np.pi / 2])
_EULER_SINES = np.array([5, 2, 1])
_EULER_COSINES = np.array([8, 8, 0])
_EULER_SIGNS = np.array([[-1.0, 1.0, -1.0]])


def length(vectors: np.ndarray) -> np.ndarray:
    """Euclidean norm over the last axis, at half the overhead of `np.linalg.norm`."""
    return np.sqrt(np.add.reduce(vectors * vectors, axis=-1))


def clip(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """At half the overhead of `np.clip`."""
    return np.minimum(np.maximum(values, low), high)


def direction(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors; zero stays zero."""
    return vectors / np.maximum(length(vectors), 1e-12)[..., None]


def limit_norm(vectors: np.ndarray, limit: float = 1.0) -> np.ndarray:
    """Shrink vectors until no component exceeds `limit`. Unlike clipping, this keeps direction."""
    return vectors / np.maximum(np.abs(vectors).max(axis=-1, keepdims=True) / limit, 1.0)


def euler_angles(matrices: np.ndarray) -> np.ndarray:
    """Intrinsic x-y-z angles, as stock Fetch reports them, of `(n, 9)` rotation matrices."""
    sines, cosines = matrices.take(_EULER_SINES, axis=1), matrices.take(_EULER_COSINES, axis=1)
    cosines[:, 1] = np.hypot(sines[:, 0], cosines[:, 0])
    return np.arctan2(sines * _EULER_SIGNS, cosines)


def sine_and_cosine(angle: np.ndarray) -> np.ndarray:
    """`(n, 2)`, of `(n, 1)` angles."""
    return np.sin(angle + _QUARTER_APART)


def wrap(angle: np.ndarray, period: float = 2 * np.pi) -> np.ndarray:
    """The angle nearest to 0 that is a whole number of periods away."""
    return (angle + period / 2) % period - period / 2


def saturate(distance: np.ndarray, halfway: float) -> np.ndarray:
    """Rises from 0 towards 1, through 1/2 at `halfway`, and never goes flat."""
    return distance / (distance + halfway)


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Over the last axis, at a fifth of the overhead of `np.cross`."""
    products = first.take(_CROSS_FIRST, axis=-1) * second.take(_CROSS_SECOND, axis=-1)
    return products[..., :3] - products[..., 3:]


def rotate(rotations: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each of the `(n, 3, 3)` rotations times its `(n, 3)` vector."""
    return np.add.reduce(rotations * vectors[:, None], axis=2)


def swing(axis: np.ndarray) -> np.ndarray:
    """The `(n, 3, 3)` least rotations that take the z axis to the `(n, 3)` unit vectors."""
    halfway = axis + (0, 0, 1)
    mirror = np.eye(3) - halfway[:, :, None] * halfway[:, None] / halfway[:, 2:, None]
    return mirror * (1, 1, -1)


def pointing(aim: np.ndarray, yaw: np.ndarray) -> np.ndarray:
    """The rotations of a tool that points down, turns by `yaw`, and then swings to its `aim`."""
    tilt = swing(-aim)
    sine, cosine = np.sin(yaw), np.cos(yaw)
    across = cosine * tilt[:, :, 1] - sine * tilt[:, :, 0]
    return np.stack([aim, across, cross(aim, across)], axis=2)


def swing_quaternion(axis: np.ndarray, yaw: np.ndarray | float = 0.0) -> np.ndarray:
    """Of a turn by `yaw` about z, and then `swing(axis)`."""
    x, y, z = np.hsplit(axis, 3)
    sine, cosine = np.sin(yaw / 2), np.cos(yaw / 2)
    parts = (1 + z) * cosine, x * sine - y * cosine, x * cosine + y * sine, (1 + z) * sine
    return direction(np.hstack(parts))
