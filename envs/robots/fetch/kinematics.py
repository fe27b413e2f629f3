"""Closed-form inverse kinematics of the Fetch arm, with the gripper pointing down.

Every operation is elementwise, so a row's result does not depend on the size of its batch.
"""

import numpy as np

# Link lengths of the Fetch model, in metres.
_BASE_TO_PAN_AXIS = np.array([0.0326, 0.0, 0.786])
_PAN_TO_SHOULDER = 0.117
_UPPER_ARM = 0.352
_FOREARM = 0.3215
_WRIST_TO_GRIP = 0.3249

_LIMITS = {"pan": 1.6056, "lift": 1.221, "elbow": 2.251, "flex": 2.16}

# Seven joints leave one freedom. Where an upright elbow would break a joint limit, the
# shoulder pans past the target by the first of these angles that works.
_SWIVELS = np.linspace(0.0, 1.0, 51)

_Quaternion = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def arm_angles(grip: np.ndarray, yaw: np.ndarray) -> np.ndarray:
    """The `(n, 7)` joint angles for `(n, 3)` grip points, measured from the robot's base, and
    `(n, 1)` yaws. Rows that the arm cannot reach are NaN.
    """
    x, y, z = (grip - _BASE_TO_PAN_AXIS).T[:, :, None]
    radius = np.hypot(x, y)
    height = z + _WRIST_TO_GRIP
    pan = np.arctan2(y, x) - _SWIVELS
    ahead = radius * np.cos(_SWIVELS) - _PAN_TO_SHOULDER
    aside = radius * np.sin(_SWIVELS)

    with np.errstate(invalid="ignore", divide="ignore"):
        span = ahead**2 + aside**2 + height**2
        elbow = np.arccos((span - _UPPER_ARM**2 - _FOREARM**2) / (2 * _UPPER_ARM * _FOREARM))
        along = _UPPER_ARM + _FOREARM * np.cos(elbow)
        across = _FOREARM * np.sin(elbow)
        upper_roll = np.arcsin(aside / across)
    lift = -np.arctan2(height, ahead) - np.arctan2(across * np.cos(upper_roll), along)

    allowed = (np.abs(pan) < _LIMITS["pan"]) & (np.abs(lift) < _LIMITS["lift"])
    allowed &= elbow < _LIMITS["elbow"]
    first = np.arange(len(grip)), allowed.argmax(axis=1)
    pan, lift, upper_roll, elbow = pan[first], lift[first], upper_roll[first], elbow[first]

    # What the wrist's roll, flex and roll must add for the gripper to point down.
    rest = _pitched((np.ones(1), np.zeros(1), np.zeros(1), np.zeros(1)), np.pi / 2 - lift)
    w, i, j, k = _pitched(_rolled(rest, -upper_roll), -elbow)
    half_sum, half_difference = np.arctan2(i, w), np.arctan2(k, j)
    flex = 2 * np.arctan2(np.hypot(j, k), np.hypot(w, i))
    forearm_roll = half_sum + half_difference
    wrist_roll = half_sum - half_difference + pan - yaw[:, 0]

    angles = np.stack([pan, lift, upper_roll, elbow, forearm_roll, flex, wrist_roll], axis=1)
    angles[~(allowed[first] & (flex < _LIMITS["flex"]))] = np.nan
    return angles


def _pitched(q: _Quaternion, angle: np.ndarray) -> _Quaternion:
    """A rotation about y, times `q`."""
    w, x, y, z = q
    c, s = np.cos(angle / 2), np.sin(angle / 2)
    return c * w - s * y, c * x + s * z, c * y + s * w, c * z - s * x


def _rolled(q: _Quaternion, angle: np.ndarray) -> _Quaternion:
    """A rotation about x, times `q`."""
    w, x, y, z = q
    c, s = np.cos(angle / 2), np.sin(angle / 2)
    return c * w - s * x, c * x + s * w, c * y - s * z, c * z + s * y
