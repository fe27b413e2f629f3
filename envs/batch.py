"""A batch of episodes of one task. The single and the vector env are thin faces on it."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from gymnasium.utils import seeding

from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.geometry import length
from rlmanip.envs.robot import Arm, Robot
from rlmanip.envs.sim.model import fast_model, reference_model
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, Draws, Task
from rlmanip.envs.validation import check_choice, check_rows, read_options

_MODELS = {"fast": fast_model, "reference": reference_model}
_STATE_KEYS = {"setup", "physics", "fields", "has_started", "goal", "generators"}
DEEPEST_START_OVERLAP = 0.008  # m


class EpisodeBatch:
    """Starts, steps and observes `num_envs` episodes. It knows no rewards or time limits.

    Attributes:
        curriculum: what eases the starts. Its wrapper sets it for the length of each call.
    """

    def __init__(self, task: Task, physics: str, num_envs: int, num_threads: int):
        check_choice("physics", physics, _MODELS)
        self.task, self._num_threads = task, num_threads
        self.everyone = np.arange(num_envs)
        self._simulate(*_MODELS[physics](task))
        self.generators = [seeding.np_random()[0] for _ in self.everyone]
        self.curriculum: Curriculum | None = None
        self.has_started = False
        setup = {"task": type(task).__name__, "physics": physics, "num_envs": num_envs}
        self.setup = _as_plain_data(setup | task.arguments)

        self.sim.reset(self.everyone)
        self.sim.refresh()
        seen = task.observe(self.sim, self.robot)
        check_rows("observe", seen, num_envs)
        check_rows("achieved_goal", {"the goal": task.achieved_goal(seen)}, num_envs)
        self.goal = np.zeros(task.achieved_goal(seen).shape, np.float32)
        sizes = {name: part.shape[1] for name, part in seen.items() if name not in task.hidden}
        ends = np.cumsum(list(sizes.values())).tolist()
        self.layout = {
            name: slice(*span) for name, *span in zip(sizes, [0, *ends], ends, strict=False)
        }

    def observe(self) -> tuple[Arrays, Arrays]:
        """Every env's observation, in fresh arrays, and its stage features."""
        seen = self.task.observe(self.sim, self.robot)
        shown = [seen[name] for name in self.layout]
        observation = {
            "observation": np.concatenate(shown, axis=1, dtype=np.float32),
            "achieved_goal": self.task.achieved_goal(seen).astype(np.float32),
            "desired_goal": self.goal.copy(),
        }
        return observation, self.task.stage_features(seen, self.robot)

    def reset(
        self,
        ids: np.ndarray,
        seeds: Sequence[int | None] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Start new episodes in `ids`. With bad options, it raises and changes nothing."""
        options = {key: value for key, value in (options or {}).items() if key != "minari_autoseed"}
        self.recover_from_fork()
        if options:
            self._start_as_given(ids, seeds, options)
        if self.curriculum:
            self.curriculum.record_reset(ids)
        if not options:
            self._start(ids, seeds, {})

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
        saved = _as_plain_data(state["setup"])
        for name in (*free_fields, *state.get("adjusted", ())):
            saved.pop(name, None)
        own = {name: self.setup.get(name) for name in saved}
        if saved != own:
            raise ValueError(f"this state is from {saved}, not {own}")
        self.recover_from_fork()
        self.sim.set_state(state["physics"], fields=state["fields"])
        self.goal = np.array(np.broadcast_to(state["goal"], self.goal.shape), np.float32)
        self.has_started = state["has_started"]
        for generator, position in zip(self.generators, state["generators"], strict=True):
            generator.bit_generator.state = position

    def _simulate(self, model: mujoco.MjModel, arm: Arm) -> None:
        task, count = self.task, len(self.everyone)
        self.sim = Physics(model, count, self._num_threads, arm.drive.substeps, task.varied_fields)
        self.robot = Robot(arm, self.sim, task.object_body)

    def _start_as_given(
        self, ids: np.ndarray, seeds: Sequence[int | None] | None, options: Mapping[str, Any]
    ) -> None:
        given = read_options(options, self.task.option_bounds, len(self.everyone))
        before = self.get_state()
        try:
            self._start(ids, seeds, {name: rows[ids] for name, rows in given.items()})
            self._check_nothing_overlaps(ids)
        except ValueError:
            self.set_state(before)
            raise

    def _start(self, ids: np.ndarray, seeds: Sequence[int | None] | None, given: Arrays) -> None:
        for index, seed in zip(ids, seeds or (), strict=False):
            if seed is not None:
                self.generators[index] = seeding.np_random(seed)[0]
        draws = Draws([self.generators[index] for index in ids])
        defaults = {
            "gripper_position": np.tile(self.robot.arm.home, (len(ids), 1)),
            "gripper_yaw": np.zeros((len(ids), 1)),
            "gripper_opening": np.zeros((len(ids), 1)),
        }
        start = defaults | self.task.sample_start(draws, given) | given
        if not self.has_started:
            check_rows("sample_start", start, len(ids))
            size = len(self.goal.T)
            if "goal" not in start or len(start["goal"].T) != size:
                raise ValueError(
                    f"sample_start must give a 'goal' of {size} numbers, as is achieved"
                )
        if self.curriculum is None or given:
            self._place(ids, start)
        elif self.curriculum.kind == "reverse":
            self._place(ids, start)
            share = self.curriculum.draw_help(ids, draws)[:, 0]
            self._follow_expert(ids, share, self.curriculum.expert_steps)
        else:
            self._place(ids, self._eased(start, self.curriculum.draw_help(ids, draws)))

    def _place(self, ids: np.ndarray, start: Arrays) -> None:
        self.sim.reset(ids)
        pose = start["gripper_position"], start["gripper_yaw"], start["gripper_opening"]
        self.robot.place(ids, *pose)
        self.task.place(self.sim, ids, start)
        self.sim.refresh(ids)
        self.goal = self.goal.copy()  # a user may hold the last episode's, as `env.goal`
        self.goal[ids] = start["goal"]
        self.has_started = True

    def _eased(self, start: Arrays, amount: np.ndarray) -> Arrays:
        if not amount.any():
            return start
        eased = self.task.ease(start, amount)
        helped = (amount > 0) & self.robot.can_reach(eased["gripper_position"])[:, None]
        return {name: np.where(helped, eased[name], start[name]) for name in start}

    def _follow_expert(self, ids: np.ndarray, share: np.ndarray, most_steps: int) -> None:
        """Move each start `share` of the way along the expert's episode, short of its success."""
        ids, share = ids[share > 0], share[share > 0]
        path, steps_to_go, on_the_way = [], np.zeros(len(ids), int), np.ones(len(ids), bool)
        for _ in range(most_steps):
            path.append(self.sim.get_state(ids))
            seen = self.task.observe(self.sim, self.robot)
            on_the_way &= (
                length(self.task.achieved_goal(seen) - self.goal)[ids] > self.task.tolerance
            )
            if not on_the_way.any():
                break
            steps_to_go += on_the_way
            self.robot.step(self.task.expert(seen, self.goal), ids[on_the_way])
        # Where the expert failed, its path is no help.
        chosen = np.where(on_the_way, 0, share * np.maximum(steps_to_go - 1, 0)).astype(int)
        self.sim.set_state(np.array(path)[chosen, np.arange(len(ids))], ids)

    def _check_nothing_overlaps(self, ids: np.ndarray) -> None:
        for first, second, depth in self.sim.overlaps(ids):
            if depth > DEEPEST_START_OVERLAP:
                raise ValueError(
                    f"these reset options would start {first!r} {1000 * depth:.0f} mm inside "
                    f"{second!r}; give positions that keep them apart"
                )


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
