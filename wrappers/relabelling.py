"""Hindsight's one implementation: a ring of finished episodes, and the ways to pick new goals."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import require_fields

from rlmanip.envs.validation import check_choice, check_integer, check_number
from rlmanip.wrappers.episodes import as_bytes, as_columns, as_records
from rlmanip.wrappers.infos import InfoBatch
from rlmanip.wrappers.layers import AnyEnv, outermost, reward_for
from rlmanip.wrappers.payments import for_each

STRATEGIES = ("future", "final", "episode", "random")
_ACHIEVED = "observation/achieved_goal"
Strategy = str | Mapping[str, float]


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
        if not (total := sum(weights.values())):
            raise ValueError(f"some strategy needs a positive weight, not {strategy!r}")
        self._shares = {name: relabel_share * weight / total for name, weight in weights.items()}
        self._relabel_share = relabel_share
        self.rng = np.random.default_rng(seed)
        self.capacity, self.written = int(capacity), 0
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
        self._goals[rows] = records[_ACHIEVED]
        self.written += len(records)
        return rows

    def relabel(self, rows: np.ndarray, env: AnyEnv) -> Transitions:
        """The steps that led to `rows`, with new goals, scored by `env`."""
        records, fields = self._records, self._fields
        earlier, step = records.take(rows - 1, mode="wrap"), records.take(rows)
        before = {key: earlier[name] for key, name in fields["observation"]}
        after = {key: step[name] for key, name in fields["observation"]}
        info = InfoBatch({key: step[name] for key, name in fields["info"]}, len(rows))
        achieved, terminated = after["achieved_goal"], step["step/terminated"]

        coin, spread = self.rng.random((2, len(rows)))
        is_relabelled = coin < self._relabel_share
        if np.count_nonzero(terminated):  # an end that the real goal did not cause still stands
            by_goal = as_columns(step).get("step/success", False)  # a wrapper may end it there
            if (by_rule := _ends_at(env, achieved, after["desired_goal"], info)) is not None:
                by_goal = by_goal | by_rule
            terminated &= ~(is_relabelled & by_goal)

        goal = self._goals.take(self._goal_rows(rows, step, coin, spread), axis=0, mode="wrap")
        real = (~is_relabelled).nonzero()[0]
        for observation, goals in ((before, goal.copy()), (after, goal)):
            goals[real], observation["desired_goal"] = observation["desired_goal"][real], goals
        reward = for_each(functools.partial(reward_for, env), achieved, goal, info)
        if (at_goal := _ends_at(env, achieved, goal, info)) is not None:
            terminated |= is_relabelled & at_goal
        truncated = (step["step/left"] == 0) & ~terminated
        return Transitions(
            before, step["step/action"], after, reward, terminated, truncated, info, is_relabelled
        )

    def get_state(self) -> tuple[Any, ...]:
        return as_columns(self._records[: len(self)]), self.written, self.rng.bit_generator.state

    def set_state(self, state: tuple[Any, ...]) -> None:
        columns, self.written, self.rng.bit_generator.state = state
        if columns:
            self._lay_out(as_records(columns))

    def _lay_out(self, records: np.ndarray) -> None:
        self._records = np.zeros(self.capacity, records.dtype)
        self._records[: len(records)] = records
        # The achieved goals once more, packed, so that drawing one seldom misses the cache.
        self._goals = np.zeros(self.capacity, records.dtype["observation/desired_goal"])
        self._goals[: len(records)] = records[_ACHIEVED]
        self._fields = {"observation": [], "info": [], "step": []}
        for name in as_columns(records):
            kind, _, key = name.partition("/")
            self._fields[kind].append((key, name))

    def _goal_rows(
        self, rows: np.ndarray, step: np.ndarray, coin: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """For each step, the row whose achieved goal it would get. `coin` picks the strategy."""
        left, bound = step["step/left"], 0.0
        sources: Any = None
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
                    first, count = 0 * rows, len(self)
            drawn = first + (spread * count).astype(np.int64)
            sources = drawn if sources is None else np.where(coin < bound, sources, drawn)
            bound += share
        return sources


def _ends_at(env: AnyEnv, achieved: np.ndarray, goal: np.ndarray, info: InfoBatch) -> Any:
    """Where `env` would terminate. None if it cannot say."""
    rule = outermost(env, "compute_terminated")
    try:
        return rule and for_each(rule, achieved, goal, info).astype(bool, copy=False)
    except NotImplementedError:
        return None
