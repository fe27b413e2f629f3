"""A ring of finished episodes, and the ways to pick new goals from it."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import require_fields

from rlmanip.envs.validation import check_choice, check_integer, check_number
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv
from rlmanip.wrappers.hindsight.records import (
    Columns,
    achieved_goals,
    as_bytes,
    as_columns,
    as_records,
    goal_field,
)
from rlmanip.wrappers.hindsight.reward_check import for_each
from rlmanip.wrappers.infos import InfoBatch
from rlmanip.wrappers.layers import goal_rule, reward_for

STRATEGIES = ("future", "final", "episode", "random")

type Strategy = str | Mapping[str, float]
type RingState = tuple[
    Columns, int, Mapping[str, Any]
]  # the records, how many ever, and the generator


class Transitions(NamedTuple):
    """Steps with their new goals, in fresh arrays whose first axis is the step."""

    observation: dict[str, np.ndarray]
    action: np.ndarray
    next_observation: dict[str, np.ndarray]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # the episode's last step, unless `terminated`
    info: InfoBatch
    is_relabelled: np.ndarray


class EpisodeRing:
    """The latest records. A row is a place in the ring, and wraps round past either end."""

    def __init__(self, capacity: int, strategy: Strategy, relabel_share: float, seed: int | None):
        check_integer("capacity", capacity, 2, 10**9)
        check_number("relabel_share", relabel_share, 0, 1)
        weights = strategy if isinstance(strategy, Mapping) else {strategy: 1}
        for name, weight in weights.items():
            check_choice("strategy", name, STRATEGIES)
            check_number(f"the weight of {name!r}", weight, 0, 1e9)
        total = sum(weights.values())
        if not total:
            raise UsageError(f"some strategy needs a positive weight, not {strategy!r}")
        self._shares = {name: relabel_share * weight / total for name, weight in weights.items()}
        self._relabel_share = relabel_share
        self.rng = np.random.default_rng(seed)
        self.capacity = int(capacity)
        self.written = 0
        self._records = np.zeros(self.capacity, [])
        self._fields: dict[str, list[tuple[str, str]]] = {}  # of each kind: key, and field name

    def __len__(self) -> int:
        return min(self.written, self.capacity)

    @property
    def oldest(self) -> int:
        return (self.written - len(self)) % self.capacity

    def store(self, records: np.ndarray) -> np.ndarray:
        """Overwrite the oldest records with these, at most `capacity`, and return their rows."""
        if records.dtype != self._records.dtype:
            self._lay_out(require_fields(self._records[: len(self)], records.dtype))
        rows = np.arange(self.written, self.written + len(records)) % self.capacity
        as_bytes(self._records)[rows] = as_bytes(records)
        self._goals[rows] = achieved_goals(records)
        self.written += len(records)
        return rows

    def relabel(self, rows: np.ndarray, env: AnyEnv) -> Transitions:
        """The steps that led to `rows`, with new goals, scored by `env`."""
        earlier = self._records.take(rows - 1, mode="wrap")
        step = self._records.take(rows)
        before = {key: earlier[name] for key, name in self._fields["observation"]}
        after = {key: step[name] for key, name in self._fields["observation"]}
        info = InfoBatch({key: step[name] for key, name in self._fields["info"]}, len(rows))
        achieved = step[goal_field(step.dtype.names or ())]
        terminated = step["step/terminated"]

        coin, spread = self.rng.random((2, len(rows)))
        is_relabelled = coin < self._relabel_share
        if np.count_nonzero(terminated):  # an end that the real goal did not cause still stands
            success = as_columns(step).get("step/success", False)  # a wrapper may end it there
            by_goal = success | _terminates(env, achieved, after["desired_goal"], info)
            terminated &= ~(is_relabelled & by_goal)

        goal = self._goals.take(self._goal_rows(rows, step, coin, spread), axis=0, mode="wrap")
        real = (~is_relabelled).nonzero()[0]
        for observation, goals in ((before, goal.copy()), (after, goal)):
            goals[real] = observation["desired_goal"][real]
            observation["desired_goal"] = goals
        reward = for_each(functools.partial(reward_for, env), achieved, goal, info)
        terminated |= is_relabelled & _terminates(env, achieved, goal, info)
        truncated = (step["step/left"] == 0) & ~terminated
        return Transitions(
            before, step["step/action"], after, reward, terminated, truncated, info, is_relabelled
        )

    def get_state(self) -> RingState:
        return as_columns(self._records[: len(self)]), self.written, self.rng.bit_generator.state

    def set_state(self, state: RingState) -> None:
        columns, self.written, self.rng.bit_generator.state = state
        if columns:
            self._lay_out(as_records(columns))

    def _lay_out(self, records: np.ndarray) -> None:
        self._records = np.zeros(self.capacity, records.dtype)
        self._records[: len(records)] = records
        # The achieved goals once more, packed, so that drawing one seldom misses the cache.
        self._goals = np.zeros(self.capacity, records.dtype["observation/desired_goal"])
        self._goals[: len(records)] = achieved_goals(records)
        self._fields = {"observation": [], "info": [], "step": []}
        for name in as_columns(records):
            kind, _, key = name.partition("/")
            self._fields[kind].append((key, name))

    def _goal_rows(
        self, rows: np.ndarray, step: np.ndarray, coin: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """For each step, the row whose achieved goal it would get. `coin` picks the strategy."""
        left = step["step/left"]
        sources = rows
        earlier_shares = 0.0
        for strategy, share in self._shares.items():
            match strategy:
                case "future":  # a step's own row is its outcome: the first later observation
                    first, count = rows, left + 1
                case "final":
                    first, count = rows + left, 1
                case "episode":  # as far back as the ring still holds it
                    back = np.minimum(step["step/index"] - 1, (rows - self.oldest) % self.capacity)
                    first, count = rows - back, back + left + 1
                case "random":
                    first, count = np.zeros_like(rows), len(self)
            drawn = first + (spread * count).astype(np.int64)
            sources = np.where(coin < earlier_shares, sources, drawn) if earlier_shares else drawn
            earlier_shares += share
        return sources


def _terminates(env: AnyEnv, achieved: np.ndarray, goal: np.ndarray, info: InfoBatch) -> np.ndarray:
    """Where `env` would terminate; nowhere if it cannot say."""
    try:
        rule = goal_rule(env, "compute_terminated")
        return for_each(rule, achieved, goal, info).astype(bool, copy=False)
    except NotImplementedError:
        return np.zeros(len(goal), bool)
