"""A batch of episodes of one task. The single and the vector env are thin faces on it."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from gymnasium.utils import seeding

from rlmanip.envs.control import variation
from rlmanip.envs.control.base import Controller
from rlmanip.envs.control.choice import MOTOR_CONTROLLERS, check_control
from rlmanip.envs.control.mocap import MocapController
from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.description import is_robot_part
from rlmanip.envs.robots.fetch.stock import reference_model
from rlmanip.envs.sim.model import fast_model
from rlmanip.envs.sim.motor_model import motor_model
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, BatchRng, Task
from rlmanip.envs.validation import check_choice, check_rows, read_options

type Seeds = Sequence[int | None]  # one for each env that starts; None goes on with its generator
_MOCAP_MODELS = {"fast": fast_model, "reference": reference_model}
_STATE_KEYS = {"setup", "physics", "fields", "has_started", "goal", "generators"}
_SETUP_OF_0_1_0 = {"control": "mocap"}  # which its states leave out
_DEEPEST_START_OVERLAP = 0.008  # m
_DEEPEST_SELF_OVERLAP = 0.0005  # m. Links that push each other apart move the gripper much further


class EpisodeBatch:
    """Starts, steps and observes `num_envs` episodes. It knows no rewards or time limits."""

    def __init__(self, task: Task, physics: str, num_envs: int, num_threads: int):
        check_choice("physics", physics, _MOCAP_MODELS)
        check_control(task)
        self.task = task
        self._num_threads = num_threads
        self.everyone = np.arange(num_envs)
        if task.has_motors:
            self._simulate(motor_model(task, is_reference=physics == "reference"), task.arm)
        else:
            self._simulate(*_MOCAP_MODELS[physics](task))
        self.generators = [seeding.np_random()[0] for _ in self.everyone]
        self.curriculum: Curriculum | None = None  # its wrapper sets it during each call
        self.has_started = False
        setup = {"task": type(task).__name__, "physics": physics, "num_envs": num_envs}
        in_force = {"control": task.control_mode, "control_period": task.dt}  # in place of None
        self.setup = _as_plain_data(setup | task.arguments | in_force)

        self.sim.reset(self.everyone)
        if task.has_motors:  # whose keyframe has no pose
            self.controller.place(self.everyone, self._plain_start(num_envs))
        self.sim.refresh()
        state = self.read_state()
        check_rows("observe", state, num_envs)
        check_rows("achieved_goal", {"the goal": task.achieved_goal(state)}, num_envs)
        self.goal = np.zeros(task.achieved_goal(state).shape, np.float32)
        self.layout = _layout_of(state, task.hidden)

    def read_state(self) -> Arrays:
        """The named parts of the observation, hidden ones too."""
        state = self.task.observe(self.sim, self.robot)
        if not self.task.has_motors:
            return state
        added = self.controller.observe()
        for name in added.keys() & state.keys():
            raise ValueError(f"with motors, the env observes {name}: rename the task's own")
        return state | added

    def expert_action(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        return self.controller.follow(self.task.expert(state, goal), state)

    def observe(self) -> tuple[Arrays, Arrays]:
        """Every env's observation, in fresh arrays, and its info."""
        state = self.read_state()
        shown = [state[name] for name in self.layout]
        observation = {
            "observation": np.concatenate(shown, axis=1, dtype=np.float32),
            "achieved_goal": self.task.achieved_goal(state).astype(np.float32),
            "desired_goal": self.goal.copy(),
        }
        return observation, self.controller.measure() | self.task.stage_features(state, self.robot)

    def reset(self, ids: np.ndarray, seeds: Seeds = (), options: Mapping | None = None) -> None:
        """Start new episodes in `ids`. With bad options, it raises and changes nothing."""
        options = {key: value for key, value in (options or {}).items() if key != "minari_autoseed"}
        self.recover_from_fork()
        if options:  # first, since it may refuse them, and it takes no help from the curriculum
            self._start_as_given(ids, seeds, options)
        if self.curriculum:
            self.curriculum.record_reset(ids)
        if not options:
            self._start(ids, seeds, {})

    def place(self, ids: np.ndarray, start: Arrays) -> None:
        """Put the robot, the objects and the goal of the envs `ids` as `start` has them."""
        self.sim.reset(ids)
        self.controller.place(ids, start)
        self.task.place(self.sim, ids, start)
        self.sim.refresh(ids)
        self.goal = self.goal.copy()  # a user may hold the last episode's, as `env.goal`
        self.goal[ids] = start["goal"]
        self.has_started = True

    def find_overlap(self, ids: np.ndarray, is_arm_strict: bool = False) -> str | None:
        """Describes the first two shapes that start too deep inside each other, if any do."""
        for first, second, depth in self.sim.overlaps(ids):
            is_strict = is_arm_strict and is_robot_part(first) and is_robot_part(second)
            if depth > (_DEEPEST_SELF_OVERLAP if is_strict else _DEEPEST_START_OVERLAP):
                return f"{first!r} starts {1000 * depth:.0f} mm inside {second!r}"
        return None

    def recover_from_fork(self) -> None:
        """A forked child needs a simulation with threads of its own."""
        if self.sim.has_lost_its_threads:
            inherited = self.sim
            self._simulate(inherited.model, self.robot.arm)
            self.sim.set_state(inherited.get_state(), fields=inherited.fields)

    def get_state(self) -> dict[str, Any]:
        return {
            "setup": dict(self.setup),
            "physics": self.sim.get_state(),
            "fields": {name: values.copy() for name, values in self.sim.fields.items()},
            "has_started": self.has_started,
            "goal": self.goal.copy(),
            "generators": [generator.bit_generator.state for generator in self.generators],
        }

    def set_state(self, state: Mapping[str, Any], free_fields: Collection[str] = ()) -> None:
        """The state must be of this task with these arguments, except for its `free_fields`."""
        if not isinstance(state, Mapping) or not state.keys() >= _STATE_KEYS:
            raise ValueError("state must be a dict that get_state() returned")
        self._check_setup(state["setup"], free_fields=(*free_fields, *state.get("adjusted", ())))
        self.recover_from_fork()
        self.sim.set_state(state["physics"], fields=state["fields"])
        self.goal = np.array(np.broadcast_to(state["goal"], self.goal.shape), np.float32)
        self.has_started = state["has_started"]
        for generator, position in zip(self.generators, state["generators"], strict=True):
            generator.bit_generator.state = position

    def _check_setup(self, setup: Mapping[str, object], free_fields: Collection[str]) -> None:
        saved = {
            name: value
            for name, value in _as_plain_data(_SETUP_OF_0_1_0 | dict(setup)).items()
            if name not in free_fields and value != self.setup.get(name)
        }
        if saved:
            own = {name: self.setup.get(name) for name in saved}
            raise ValueError(f"this state is from {saved}, not {own}")

    def _simulate(self, model: mujoco.MjModel, arm: Arm) -> None:
        task = self.task
        kind = MOTOR_CONTROLLERS.get(task.control_mode)
        varied = (*task.varied_fields, *variation.varied_fields(task))
        self.sim = sim = Physics(model, len(self.everyone), self._num_threads, task.dt, varied)
        self.controller: Controller = (
            kind(task, sim) if kind else MocapController(arm, sim, task.object_body)
        )
        self.robot = self.controller.sensors

    def _plain_start(self, count: int) -> Arrays:
        return {
            "gripper_position": np.tile(self.task.home, (count, 1)),
            "gripper_yaw": np.zeros((count, 1)),
            "gripper_opening": np.zeros((count, 1)),
        }

    def _start_as_given(self, ids: np.ndarray, seeds: Seeds, options: Mapping) -> None:
        given = read_options(options, self.task.option_bounds, len(self.everyone))
        before = self.get_state()
        try:
            self._start(ids, seeds, {name: rows[ids] for name, rows in given.items()})
            is_arm_strict = self.task.has_motors and "gripper_position" in given
            if overlap := self.find_overlap(ids, is_arm_strict):
                raise ValueError(f"with these reset options, {overlap}: keep them apart")
        except ValueError:
            self.set_state(before)
            raise

    def _start(self, ids: np.ndarray, seeds: Seeds, given: Arrays) -> None:
        for index, seed in zip(ids, seeds, strict=False):
            if seed is not None:
                self.generators[index] = seeding.np_random(seed)[0]
        generators = [self.generators[index] for index in ids]
        rng = BatchRng(generators)
        start = self._plain_start(len(ids)) | self.task.sample_start(rng, given) | given
        if not self.has_started:
            _check_start(start, len(ids), goal_size=self.goal.shape[1])
        start |= self.controller.sample_robot(generators)
        if self.curriculum and not given:
            self.curriculum.place(self, ids, start, rng)
        else:
            self.place(ids, start)


def _check_start(start: Arrays, count: int, goal_size: int) -> None:
    check_rows("sample_start", start, count)
    if "goal" not in start or len(start["goal"].T) != goal_size:
        raise ValueError(f"sample_start must give a 'goal' of {goal_size} numbers, as achieved")


def _layout_of(state: Arrays, hidden: Collection[str]) -> dict[str, slice]:
    layout = {}
    end = 0
    for name, part in state.items():
        if name not in hidden:
            layout[name] = slice(end, end + part.shape[1])
            end += part.shape[1]
    return layout


def _as_plain_data(setup: Mapping[str, object]) -> dict[str, Any]:
    """A task's fields can hold anything. In this form they can be compared, and stored as JSON."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        # Not the repr of a function or plain object, which holds its address.
        return re.sub(r" at 0x\w+", "", repr(value))

    return json.loads(json.dumps(setup, default=plain, skipkeys=True), parse_constant=str)
