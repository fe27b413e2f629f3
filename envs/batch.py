"""A batch of episodes of one task. The single and the vector env are thin faces on it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from rlmanip.envs.curriculum import Curriculum
from rlmanip.envs.geometry import length
from rlmanip.envs.model import fast_model, reference_model
from rlmanip.envs.physics import Physics
from rlmanip.envs.robot import Robot
from rlmanip.envs.task import Arrays, Draws, Task
from rlmanip.envs.validation import check_choice, check_rows, read_options

_MODELS = {"fast": fast_model, "reference": reference_model}
_STATE_KEYS = {"setup", "physics", "fields", "has_started", "goal", "generators", "progress"}
_DEEPEST_START_OVERLAP = 0.008  # m


class EpisodeBatch:
    """Starts, steps and observes `num_envs` episodes. It knows no rewards or time limits."""

    def __init__(self, task: Task, physics: str, num_envs: int, num_threads: int, horizon: int):
        check_choice("physics", physics, _MODELS)
        model, arm = _MODELS[physics](task)
        self.task, self.horizon = task, horizon
        self.sim = Physics(model, num_envs, num_threads, arm.drive.substeps, task.varied_fields)
        self.robot = Robot(arm, self.sim, task.object_body)
        self.everyone = np.arange(num_envs)
        self.generators = [seeding.np_random()[0] for _ in self.everyone]
        self.curriculum: Curriculum | None = None
        self.has_started = False
        self._setup = {"task": type(task).__name__, "physics": physics, "num_envs": num_envs}
        self._setup |= dataclasses.asdict(task)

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
        if not options:
            self._start(ids, seeds, {})
            return
        given = read_options(options, self.task.option_bounds, len(self.everyone))
        before = self.get_state()
        try:
            self._start(ids, seeds, {name: rows[ids] for name, rows in given.items()})
            self._check_nothing_overlaps(ids)
        except ValueError:
            self.set_state(before)
            raise

    def get_state(self) -> dict[str, Any]:
        return {
            "setup": dict(self._setup),
            "physics": self.sim.get_state(),
            "fields": {name: values.copy() for name, values in self.sim.fields.items()},
            "has_started": self.has_started,
            "goal": self.goal.copy(),
            "generators": [generator.bit_generator.state for generator in self.generators],
            "progress": self.curriculum and self.curriculum.progress.copy(),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping) or not state.keys() >= _STATE_KEYS:
            raise ValueError("state must be a dict that get_state() returned")
        if state["setup"] != self._setup:
            raise ValueError(f"this state is from {state['setup']}, not {self._setup}")
        self.sim.set_state(state["physics"], fields=state["fields"])
        self.goal[:], self.has_started = state["goal"], state["has_started"]
        for generator, saved in zip(self.generators, state["generators"], strict=True):
            generator.bit_generator.state = saved
        if self.curriculum and state["progress"] is not None:
            self.curriculum.progress[:] = state["progress"]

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
            self._follow_expert(ids, self.curriculum.draw_help(ids, draws)[:, 0])
        else:
            self._place(ids, self._eased(start, self.curriculum.draw_help(ids, draws)))

    def _place(self, ids: np.ndarray, start: Arrays) -> None:
        self.sim.reset(ids)
        pose = start["gripper_position"], start["gripper_yaw"], start["gripper_opening"]
        self.robot.place(ids, *pose)
        self.task.place(self.sim, ids, start)
        self.sim.refresh(ids)
        self.goal[ids] = start["goal"]
        self.has_started = True

    def _eased(self, start: Arrays, amount: np.ndarray) -> Arrays:
        if not amount.any():
            return start
        eased = self.task.ease(start, amount)
        helped = (amount > 0) & self.robot.can_reach(eased["gripper_position"])[:, None]
        return {name: np.where(helped, eased[name], start[name]) for name in start}

    def _follow_expert(self, ids: np.ndarray, share: np.ndarray) -> None:
        """Move each start `share` of the way along the expert's episode, short of its success."""
        ids, share = ids[share > 0], share[share > 0]
        path, steps_to_go, on_the_way = [], np.zeros(len(ids), int), np.ones(len(ids), bool)
        for _ in range(self.horizon):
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
            if depth > _DEEPEST_START_OVERLAP:
                raise ValueError(
                    f"these reset options would start {first!r} {1000 * depth:.0f} mm inside "
                    f"{second!r}; give positions that keep them apart"
                )
