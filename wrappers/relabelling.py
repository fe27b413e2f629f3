"""Hindsight's one implementation: a ring of finished episodes, and the ways to pick new goals."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rlmanip.envs.validation import check_choice, check_integer, check_number
from rlmanip.wrappers.episodes import Columns, make_room
from rlmanip.wrappers.infos import InfoBatch
from rlmanip.wrappers.layers import AnyEnv, outermost, reward_for

STRATEGIES = ("future", "final", "episode", "random")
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
    """Rows are numbered from the first one ever stored; row `n` lies at `n % capacity`."""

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
        self.rng = np.random.default_rng(seed)
        self.capacity, self.written = int(capacity), 0
        self.columns: Columns = {}

    @property
    def oldest(self) -> int:
        return max(self.written - self.capacity, 0)

    def store(self, episode: Columns) -> np.ndarray:
        """Overwrite the oldest rows with `episode`, and return the numbers of its steps."""
        index = np.arange(len(episode["step", "action"]), dtype=np.int32)
        episode = episode | {("step", "index"): index, ("step", "left"): index[::-1]}
        make_room(self.columns, episode, (self.capacity,))
        rows = np.arange(self.written, self.written + len(index))
        slots = rows % self.capacity
        for name, column in self.columns.items():
            column[slots] = episode[name]
        self.written += len(index)
        return rows[1:]

    def relabel(self, rows: np.ndarray, env: AnyEnv) -> Transitions:
        """The steps that led to `rows`, with new goals, scored by `env`."""
        slots = rows % self.capacity
        read: dict[str, dict[str, np.ndarray]] = {"observation": {}, "info": {}, "step": {}}
        for (kind, key), column in self.columns.items():
            read[kind][key] = column.take(slots, axis=0)
        after, step, info = read["observation"], read["step"], InfoBatch(read["info"], len(rows))
        previous = slots - 1
        before = {key: self.columns["observation", key].take(previous, axis=0) for key in after}

        achieved, real_goal = after["achieved_goal"], after["desired_goal"]
        sources, is_relabelled = self._goal_rows(rows, step["index"], step["left"])
        new_goal = self.columns["observation", "achieved_goal"].take(sources % self.capacity, 0)
        where = is_relabelled.reshape(-1, *[1] * (achieved.ndim - 1))
        goal = after["desired_goal"] = np.where(where, new_goal, real_goal)
        np.copyto(before["desired_goal"], new_goal, where=where)

        reward = _for_each(lambda *arguments: reward_for(env, *arguments), achieved, goal, info)
        terminated = step["terminated"]
        at_goal = _ends_at(env, achieved, goal, info)
        if np.count_nonzero(terminated):  # an end that the real goal did not cause still stands
            at_real_goal = _ends_at(env, achieved, real_goal, info)
            by_goal = step.get("success", False) if at_real_goal is None else at_real_goal
            terminated &= ~(is_relabelled & by_goal)
        if at_goal is not None:
            terminated |= is_relabelled & at_goal
        truncated = (step["left"] == 0) & ~terminated
        return Transitions(
            before, step["action"], after, reward, terminated, truncated, info, is_relabelled
        )

    def get_state(self) -> tuple[Any, ...]:
        columns = {name: column[: self.written] for name, column in self.columns.items()}
        return columns, self.written, self.rng.bit_generator.state

    def set_state(self, state: tuple[Any, ...]) -> None:
        columns, self.written, self.rng.bit_generator.state = state
        self.columns = {}
        make_room(self.columns, columns, (self.capacity,))
        for name, rows in columns.items():
            self.columns[name][: len(rows)] = rows

    def _goal_rows(
        self, rows: np.ndarray, index: np.ndarray, left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each step, the row whose achieved goal it could get, and whether it does."""
        coin, spread = self.rng.random((2, len(rows)))
        last, sources, bound = rows + left, None, 0.0
        for strategy, share in self._shares.items():
            low: Any
            high: Any
            match strategy:
                case "future":  # a step's own row is its outcome: the first later observation
                    low, high = rows, last
                case "final":
                    low, high = last, last
                case "episode":
                    low, high = np.maximum(rows - index + 1, self.oldest), last
                case "random":
                    low, high = self.oldest, self.written - 1
            drawn = low + (spread * (high - low + 1)).astype(np.int64)
            sources = drawn if sources is None else np.where(coin < bound, sources, drawn)
            bound += share
        assert sources is not None
        return sources, coin < round(bound, 12)


def _ends_at(env: AnyEnv, achieved: np.ndarray, goal: np.ndarray, info: InfoBatch) -> Any:
    """Where `env` would terminate. None if it cannot say."""
    rule = outermost(env, "compute_terminated")
    try:
        return rule and _for_each(rule, achieved, goal, info).astype(bool, copy=False)
    except NotImplementedError:
        return None


def _for_each(
    rule: Callable[..., Any], achieved: np.ndarray, goal: np.ndarray, info: InfoBatch
) -> np.ndarray:
    """One value per step. Some envs' rules give a single value even for a batch."""
    values = np.asarray(rule(achieved, goal, info))
    if values.shape == (len(goal),):
        return values
    return np.array([rule(*step) for step in zip(achieved, goal, info, strict=True)]).ravel()
