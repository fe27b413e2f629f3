"""Small batched vector helpers."""

import numpy as np

_QUARTER_APART = np.array([0, np.pi / 2])
_EULER_SINES = np.array([5, 2, 1])
_EULER_COSINES = np.array([8, 8, 0])
_EULER_SIGNS = np.array([[-1.0, 1.0, -1.0]])


def length(vectors: np.ndarray) -> np.ndarray:
    """Euclidean norm over the last axis, at half the overhead of `np.linalg.norm`."""
    return np.sqrt(np.add.reduce(vectors * vectors, axis=-1))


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
