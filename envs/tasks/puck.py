"""How Slide's puck slides. Velocities are in metres per step, of `dt` seconds."""

import numpy as np

from rlmanip.envs.task import Arrays

BRAKING = 0.1 * 9.81  # m/s^2


def velocity(state: Arrays) -> np.ndarray:
    return (state["object_velocity"] + state["gripper_velocity"])[:, :2]


def coast(state: Arrays, dt: float) -> np.ndarray:
    """How much further the puck would slide if left alone.

    MuJoCo's friction pyramid brakes the faster of x and y first, then both at half the rate.
    """
    braking = BRAKING * dt**2
    x, y = velocity(state).T
    major = (x * x + y * y) / (2 * braking)
    minor = np.abs(x * y) / braking
    distances = np.where(np.abs(x) > np.abs(y), (major, minor), (minor, major))
    return np.copysign(distances, (x, y)).T


def launch_velocity(goal_delta: np.ndarray, dt: float) -> np.ndarray:
    """The inverse of `coast`."""
    size = np.abs(goal_delta)
    lead = size - size[:, ::-1]
    speed = np.sqrt(size.sum(axis=1, keepdims=True)) + np.sign(lead) * np.sqrt(np.abs(lead))
    return np.sign(goal_delta) * np.sqrt(BRAKING * dt**2 / 2) * speed
