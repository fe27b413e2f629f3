"""What a valve estimator reads and writes, and how a saved one runs, in NumPy.

The estimator reads both cameras side by side and the robot's own state. Its answer stands in for
the parts of FetchValve's observation that FetchValvePixels leaves out.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlmanip.envs.geometry import sine_and_cosine, wrap

OFFSET_UNIT, SPIN_UNIT = 0.05, 0.2  # m and rad per step, which make the targets about 1 in size
# Of FetchValvePixels's `observation`.
_POSITION, _FINGERS, _YAW, _RATES = slice(0, 3), slice(3, 5), slice(5, 6), slice(6, 12)
_TABLE_CENTRE = (1.3, 0.75, 0.55)  # m
_RATE_UNITS = (0.02, 0.02, 0.02, 0.02, 0.02, SPIN_UNIT)


def estimator_inputs(observation: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For a batch: `(n, height, 2 * width, 3)` bytes, and the robot's state, scaled."""
    own = observation["observation"]
    parts = (
        (own[:, _POSITION] - _TABLE_CENTRE) / 0.1,
        own[:, _FINGERS] / 0.02,
        sine_and_cosine(own[:, _YAW]),
        own[:, _RATES] / _RATE_UNITS,
    )
    pictures = np.concatenate([observation["head_image"], observation["wrist_image"]], axis=2)
    return pictures, np.concatenate(parts, axis=1, dtype=np.float32)


def estimator_targets(observation: Mapping[str, np.ndarray], info: Mapping[str, Any]) -> np.ndarray:
    """The valve as seen from the gripper: its offset, its twist, twice that, and its speed.

    The doubled twist needs only the handle's line. The twist itself also needs its white tip.
    """
    own = observation["observation"]
    twist = info["achieved_goal"] - own[:, _YAW]
    parts = (
        (info["valve_position"] - own[:, _POSITION]) / OFFSET_UNIT,
        sine_and_cosine(twist),
        sine_and_cosine(2 * twist),
        info["valve_velocity"] / SPIN_UNIT,
    )
    return np.concatenate(parts, axis=1, dtype=np.float32)


def as_valve_observation(observation: Mapping[str, np.ndarray], estimate: np.ndarray) -> Any:
    """What FetchValve would observe, if `estimate` of the targets were right."""
    own, goal = observation["observation"], observation["desired_goal"]
    offset, rough, doubled, speed = np.split(estimate, (3, 5, 7), axis=1)
    rough, doubled = (np.arctan2(pair[:, :1], pair[:, 1:]) for pair in (rough, doubled))
    twist = rough + wrap(doubled / 2 - rough, np.pi)
    angle = goal + wrap(own[:, _YAW] + twist - goal)  # a goal is at most half a turn away
    parts = (
        own[:, _POSITION],
        own[:, _POSITION] + OFFSET_UNIT * offset,
        OFFSET_UNIT * offset,
        own[:, _FINGERS],
        own[:, _YAW],
        angle,
        sine_and_cosine(2 * twist),
        own[:, _RATES],
        SPIN_UNIT * speed,
    )
    return {"observation": np.hstack(parts), "achieved_goal": angle, "desired_goal": goal}


def run_estimator(pictures: np.ndarray, own: np.ndarray, arrays: Mapping[str, np.ndarray]) -> Any:
    """Convolutions of stride 2 and padding 1, then linear layers, with ReLU between them all."""
    size = tuple(arrays["size"])
    if pictures.shape[1:3] != size:
        raise ValueError(f"this policy reads pictures of {size[0]} pixels, not {pictures.shape[1]}")
    x: Any = pictures * np.float32(2 / 255) - 1
    for index in itertools.takewhile(lambda i: f"weight{i}" in arrays, itertools.count()):
        weight, x = arrays[f"weight{index}"], np.maximum(x, 0) if index else x
        if weight.ndim == 4:
            padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
            patches = sliding_window_view(padded, weight.shape[1:], (1, 2, 3))[:, ::2, ::2]
            x = patches.reshape(*patches.shape[:3], -1)
        elif x.ndim == 4:
            x = np.hstack([x.reshape(len(x), -1), own])
        x = x @ weight.reshape(len(weight), -1).T + arrays[f"bias{index}"]
    return x


def see_valve(observation: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    """From an observation of FetchValvePixels, single or batched, to one of FetchValve."""
    is_single = np.ndim(observation["observation"]) == 1
    batch = {
        key: np.asarray(value)[None] if is_single else value for key, value in observation.items()
    }
    seen = as_valve_observation(batch, run_estimator(*estimator_inputs(batch), arrays))
    return {key: rows[0] for key, rows in seen.items()} if is_single else seen
