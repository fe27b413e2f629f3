"""How hard a policy drives a robot's motors, and whether it comes to rest at the goal."""

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from rlmanip.analysis.tables import markdown_table
from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.geometry import length
from rlmanip.errors import UsageError
from rlmanip.training.evaluation import EVALUATION_SEED, Score, evaluate
from rlmanip.wrappers.layers import find_layer, task_env
from rlmanip.wrappers.vector import StartStateCurriculum

LAST_STEPS = 10  # of an episode, which count as being at the goal
_ROWS = {  # each one's label and format
    "joint_speed": ("Peak joint speed, share of limit", ".2f"),
    "joint_torque": ("Peak joint torque, share of limit", ".2f"),
    "contact_force": ("Peak contact force, N", ".0f"),
    "action_change": ("Change of action at the goal", ".3f"),
    "tool_speed": ("Tool speed at the goal, m/s", ".3f"),
}


class Motion(NamedTuple):
    """One entry per episode. Peaks are over every substep, and over the arm's joints.

    Attributes:
        joint_speed, joint_torque: peaks, as shares of each joint's limit.
        contact_force: the peak, in newtons.
        action_change: the largest entry of |a_t - a_(t-1)|, of the actions that reached the robot.
        tool_speed: in m/s. This and `action_change` are means over the `LAST_STEPS`, and NaN in
            episodes that do not end in success.
    """

    joint_speed: np.ndarray
    joint_torque: np.ndarray
    contact_force: np.ndarray
    action_change: np.ndarray
    tool_speed: np.ndarray


def measure_motion(
    policy: Callable[[Any], Any], envs: VectorEnv, episodes: int, seed: int = EVALUATION_SEED
) -> tuple[Score, Motion]:
    """`evaluate` a policy in a vector env with motors, and watch the simulation as it plays."""
    meter = _Meter(envs)
    score = evaluate(policy, meter, episodes, seed)
    peaks = np.concatenate(meter.peaks)[:episodes]
    at_goal = np.array([np.mean(steps, axis=0) for steps in meter.last_steps[:episodes]])
    assert score.successes is not None  # every task reports them
    at_goal[~score.successes] = np.nan
    return score, Motion(*peaks.T, *at_goal.T)


def describe_motion(motion: Motion) -> str:
    rows = []
    for name, (label, style) in _ROWS.items():
        values = getattr(motion, name)
        cells = ["-"] * 3
        if not np.isnan(values).all():
            cells = [format(value, style) for value in np.nanpercentile(values, (50, 99, 100))]
        rows.append([label, *cells])
    return markdown_table(["Over episodes", "Median", "99th percentile", "Worst"], rows)


class _Meter(VectorWrapper):
    """Watches the first episode of each env after each `reset`."""

    def __init__(self, envs: VectorEnv):
        super().__init__(envs)
        self._batch = task_env(envs, "measure_motion").batch
        if not isinstance(self._batch.controller, MotorController):
            raise UsageError('measure_motion needs motors: make the env with control="tool"')
        if find_layer(envs, StartStateCurriculum):
            raise UsageError("measure_motion needs plain starts: leave StartStateCurriculum out")
        self.peaks: list[np.ndarray] = []  # a row for each env, from each reset
        self.last_steps: list[collections.deque[tuple[float, float]]] = []  # of each episode

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self.peaks.append(np.zeros((self.num_envs, 3)))
        self.last_steps += [collections.deque(maxlen=LAST_STEPS) for _ in range(self.num_envs)]
        self._is_playing = np.ones(self.num_envs, bool)
        self._action = np.zeros((self.num_envs, self._batch.controller.action_size))
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._tool_speeds: list[np.ndarray] = []
        action_before = self._action
        self._batch.recover_from_fork()
        self._batch.sim.after_substep = self._watch
        try:
            observation, reward, terminated, truncated, info = self.env.step(actions)
        finally:
            self._batch.sim.after_substep = None
        change = np.abs(self._action - action_before).max(axis=1)
        tool_speed = np.mean(self._tool_speeds, axis=0)
        episodes = self.last_steps[-self.num_envs :]
        for index in np.flatnonzero(self._is_playing):
            episodes[index].append((change[index], tool_speed[index]))
        self._is_playing &= ~(terminated | truncated)
        return observation, reward, terminated, truncated, info

    def _watch(self) -> None:
        controller, mechanism = self._batch.controller, self._batch.task.mechanism
        assert isinstance(controller, MotorController)
        robot = controller.sensors
        speed = np.abs(robot.joint_speeds / mechanism.speeds).max(axis=1)
        torque = np.abs(robot.joint_torques / mechanism.torques).max(axis=1)
        now = np.column_stack([speed, torque, robot.contact_force])
        np.fmax(self.peaks[-1], now, out=self.peaks[-1], where=self._is_playing[:, None])
        self._tool_speeds.append(length(robot.velocity) / self._batch.task.dt)
        self._action = controller.last_action.copy()  # an autoreset clears it within the step
