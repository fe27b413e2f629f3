"""Docking: walk a robot on a plane to a pose in front of a shelf, and stop there."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from rlmanip.envs.validation import check_choice, check_names, check_number, read_action

STRIDE = 0.1  # m per step, at a full action
TURN = 0.2  # rad per step
HEADING_WEIGHT = STRIDE / TURN  # m per rad: errors that take as long to undo count alike
GENTLE = 0.25  # the largest action with which the robot can dock
TIME_COST = 0.2  # per step, beside the error
NEAREST, FURTHEST = 0.5, 1.2  # m, of a start from the dock
ROOM = 3.0  # m, each way from the dock
_PIXELS = 400  # each way
_PIXELS_PER_METRE = 150


class Docking(gymnasium.Env):
    """The dock is the origin, facing along x. The robot sees it from its own pose."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, tolerance: float = 0.04, render_mode: str | None = None):
        check_number("tolerance", tolerance, 1e-6, NEAREST / 2)
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        self.tolerance = tolerance
        self.render_mode = render_mode
        bound = np.array([2 * ROOM, 2 * ROOM, math.pi], np.float32)
        self.observation_space = spaces.Box(-bound, bound)
        self.action_space = spaces.Box(-1, 1, (3,), np.float32)
        self.pose: tuple[float, float, float] | None = None  # x, y, heading

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        check_names("reset option", options or {}, ["minari_autoseed"])
        super().reset(seed=seed)
        distance, bearing, heading = self.np_random.uniform((NEAREST, -1, -1), (FURTHEST, 1, 1))
        x, y = -distance * math.cos(bearing), -distance * math.sin(bearing)
        self.pose = float(x), float(y), float(heading)
        return _view_from(*self.pose), {"is_success": False}

    def step(self, action: ArrayLike) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.pose is None:
            raise ResetNeeded("call reset() before step()")
        ahead, aside, turn = read_action(action, (3,)).tolist()
        x, y, heading = self.pose
        cos, sin = math.cos(heading), math.sin(heading)
        x = min(max(x + STRIDE * (ahead * cos - aside * sin), -ROOM), ROOM)
        y = min(max(y + STRIDE * (ahead * sin + aside * cos), -ROOM), ROOM)
        heading = math.remainder(heading + TURN * turn, math.tau)
        self.pose = x, y, heading
        error = math.hypot(x, y, HEADING_WEIGHT * heading)
        docked = error <= self.tolerance and max(abs(ahead), abs(aside), abs(turn)) <= GENTLE
        reward = 0.0 if docked else -error - TIME_COST
        return _view_from(*self.pose), reward, docked, False, {"is_success": docked}

    def get_state(self) -> dict[str, Any]:
        return {"pose": self.pose, "generator": self.np_random.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> None:
        self.pose = state["pose"]
        self.np_random.bit_generator.state = state["generator"]

    def render(self) -> Any:
        if self.render_mode is None or self.pose is None:
            return None
        image = Image.new("RGB", (_PIXELS, _PIXELS), "white")
        for (x, y, heading), colour in (((0, 0, 0), "lightgreen"), (self.pose, "steelblue")):
            angles = heading + np.array([0, 2.5, -2.5])
            corners = np.column_stack([x + 0.1 * np.cos(angles), -y - 0.1 * np.sin(angles)])
            pixels = corners * _PIXELS_PER_METRE + (0.7 * _PIXELS, 0.5 * _PIXELS)
            ImageDraw.Draw(image).polygon(pixels.ravel().tolist(), colour)
        return np.array(image)


def _view_from(x: float, y: float, heading: float) -> np.ndarray:
    """How far the dock is ahead and to the left, and the turn that lines the robot up with it."""
    cos, sin = math.cos(heading), math.sin(heading)
    return np.array([-x * cos - y * sin, x * sin - y * cos, -heading], np.float32)
