"""Runs of the tabular scripts: numbered states and actions, and results that hold the tables."""

import contextlib
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.errors import UsageError, check_finite
from rlmanip.policy import Layer
from rlmanip.tabular.flags import TabularFlags
from rlmanip.tabular.grids import Grid
from rlmanip.training.envs import check_kind, find_spec, has_table, make_plain, task_name
from rlmanip.training.flags import RunFlags
from rlmanip.training.records import GRID
from rlmanip.training.run import Run
from rlmanip.training.training_envs import TrainingEnvs
from rlmanip.wrappers import vector
from rlmanip.wrappers.grids import WIDEST_RANGE
from rlmanip.wrappers.layers import layers, outermost
from rlmanip.wrappers.observations import array_space, as_array

_MOST_ENTRIES = 10**8  # of a table
_BINS_BY_ENTRIES = {1: 63, 2: 15, 3: 15, 4: 7, 5: 5, 6: 5, 7: 3, 8: 3}
_GRIP_AND_TURN = [[0], [0], [0], [-1], [-1, -0.5, -0.2, 0, 0.2, 0.5, 1]]


def env_kind(args: RunFlags) -> str:
    """Which defaults fit: "robot" in an RLManip task, "toy text" where steps cost next to nothing,
    "table" for other whole-numbered states, and "tiles" for continuous ones.
    """
    if task_name(args.env_id):
        return "robot"
    if has_table(find_spec(args.env_id), args.env_kwargs):
        return "toy text"
    with contextlib.closing(make_plain(args.env_id, args.env_kwargs, 1)) as envs:
        check_kind(envs, "any")
        return "table" if _is_countable(envs.single_observation_space) else "tiles"


def times_seen(cells: np.ndarray) -> np.ndarray:
    """For each entry of `cells`, how many entries equal it."""
    _, index, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return counts[index].reshape(cells.shape)


class TabularEnvs(TrainingEnvs):
    """An observation is the rows of the table that are active: one, or one per tiling."""

    def __init__(self, envs: VectorEnv, seed: int):
        super().__init__(envs, seed)
        self.num_rows = int(np.max(array_space(envs.single_observation_space).high)) + 1
        if self.num_rows * self.action_size > _MOST_ENTRIES:
            raise UsageError(f"the table would have over {_MOST_ENTRIES:,} entries: use fewer bins")

    def encode(self, observations: Any) -> np.ndarray:
        return observations.reshape(self.num_envs, -1)


class TabularRun(Run):
    """Its actor is a table with a row of action scores for each state or tile."""

    envs: TabularEnvs

    def finish(self, actor: np.ndarray, values: np.ndarray | None = None) -> dict[str, Any]:
        """`values` has one entry per row. Without it, a state's value is its best score."""
        scores = actor[self._states].sum(axis=1)
        values = scores.max(axis=1) if values is None else values[self._states].sum(axis=1)
        policy = scores.argmax(axis=1)
        self._details = {"values": values.tolist(), "policy": policy.tolist()}
        check_finite(actor, "the table's values")
        title = f"{self._args.exp_name} on {self._args.env_id}"
        self._grid.draw(values, policy, title, self.directory / GRID)
        result = super().finish(actor)
        print(f"\n{self._grid.text(values, policy)}")
        return result

    def _adapt(self, envs: VectorEnv, seed: int) -> TrainingEnvs:
        try:
            envs = self._number_actions(self._number_states(envs, seed))
        except ValueError as error:
            raise UsageError(f"cannot discretise this env: {error}") from None
        adapted, centres = TabularEnvs(envs, seed), outermost(envs, "centres")
        states = centres() if centres else np.arange(adapted.num_rows)[:, None]
        *_, core = layers(envs)
        self._core = getattr(core, "original", core)
        self._grid = Grid(self._core, states.shape[:-1])
        self._states = states.reshape(-1, states.shape[-1])
        return adapted

    def _layers(self, actor: np.ndarray) -> list[Layer]:
        check_finite(actor, "the table's values")
        return [
            *self._state_layers,
            ("lookup", {"table": actor.copy()}),
            ("argmax", {}),
            *self._action_layers,
            *self.envs.action_layers,
        ]

    def _number_states(self, envs: VectorEnv, seed: int) -> VectorEnv:
        space, args = envs.single_observation_space, self._args
        self._state_layers: list[Layer] = []
        has_goal_delta = self._wants_goal_delta(envs)
        if isinstance(space, spaces.Discrete) and not space.start:
            self._refuse("numbered states", "tilings", "bins", "entries", "low", "high")
            return envs
        assert isinstance(args, TabularFlags)
        box, entries, tilings = array_space(space), args.entries, args.tilings or 16
        if isinstance(space, spaces.Dict):
            entries, tilings = self._goal_entries(space, args, has_goal_delta), args.tilings or 1
        if args.entries and len(set(args.entries)) < box.low.size:
            self._aids["state"] = "only some entries as the state"
        grid: dict[str, Any] = {"bins": args.bins, "low": args.low, "high": args.high}
        if _is_countable(space):
            tilings = args.tilings or 1
        else:
            low, high = _ranges(envs, box, entries, seed)
            bins = _BINS_BY_ENTRIES.get(len(low), 2)
            grid = {"bins": args.bins or bins, "low": args.low or low, "high": args.high or high}
        wrapped = vector.TileCoding(envs, tilings, entries=entries, **grid)
        self._state_layers = [("tiles", wrapped.grid)]
        return wrapped

    def _goal_entries(
        self, space: spaces.Dict, args: TabularFlags, has_goal_delta: bool
    ) -> tuple[int, ...]:
        """Of FlattenGoal's vector, which ends with the goal delta and its heading."""
        size, goal_size = array_space(space).shape[0], spaces.flatdim(space["desired_goal"])
        delta = range(size - 2 * goal_size, size - goal_size)
        entries = args.entries or tuple(delta if has_goal_delta else range(delta.start))
        if any(entry % size >= delta.start for entry in entries):
            if args.goal_inputs == "plain":
                raise ValueError("--entries picks the goal delta, which --goal-inputs plain drops")
            self._aids["inputs"] = "goal-delta inputs"
        if has_goal_delta and not args.entries:
            self._aids["state"] = "only the goal delta as the state"
        return entries

    def _refuse(self, reason: str, *flags: str) -> None:
        for flag in flags:
            if getattr(self._args, flag, None) is not None:
                raise ValueError(f"it has {reason} already, so drop --{flag.replace('_', '-')}")

    def _number_actions(self, envs: VectorEnv) -> VectorEnv:
        self._action_layers: list[Layer] = []
        if isinstance(envs.single_action_space, spaces.Discrete):
            self._refuse("numbered actions", "action_levels")
            return envs
        levels: Any = getattr(self._args, "action_levels", None)
        is_valve = (task_name(self._args.env_id) or "").startswith("Valve")
        if is_valve and not levels and getattr(self._args, "aids", True):
            levels, self._aids["actions"] = _GRIP_AND_TURN, "only grip-and-turn actions"
        wrapped = vector.DiscreteAction(envs, levels or 3)
        self._action_layers = [("lookup", {"table": wrapped.table.reshape(len(wrapped.table), -1)})]
        return wrapped


def _is_countable(space: spaces.Space) -> bool:
    return np.issubdtype(array_space(space).dtype, np.integer)


def _ranges(envs: VectorEnv, box: spaces.Box, entries: Any, seed: int) -> tuple[Any, Any]:
    """The space's bounds, and where those say nothing, the values that random play reaches."""
    bounds = np.array([box.low.ravel(), box.high.ravel()], float)
    if not all(-bounds.shape[1] <= entry < bounds.shape[1] for entry in entries or ()):
        raise ValueError(f"--entries must be indices into {bounds.shape[1]} numbers")
    is_useful = np.abs(bounds) <= WIDEST_RANGE
    if not is_useful.all():
        envs.action_space.seed(seed)
        seen = [envs.reset(seed=seed)[0]]
        seen += [envs.step(envs.action_space.sample())[0] for _ in range(2000 // envs.num_envs)]
        rows = np.reshape([as_array(each) for each in seen], (-1, bounds.shape[1]))
        reach = np.maximum(np.abs(rows).max(axis=0), 1e-6)
        # Around zero, a symmetric range puts zero in the middle of an odd number of bins.
        is_signed = (rows.min(axis=0) < 0) & (rows.max(axis=0) > 0)
        played = np.where(is_signed, [-reach, reach], [rows.min(0) - 1e-6, rows.max(0) + 1e-6])
        bounds = np.where(is_useful, bounds, played)
    return tuple(bounds[:, list(entries)] if entries else bounds)
