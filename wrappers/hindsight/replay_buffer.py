import copy
import weakref
from collections import deque
from collections.abc import Collection
from typing import SupportsFloat, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.validation import check_integer, check_number
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, GoalObservation, Info
from rlmanip.wrappers.hindsight.recorder import EpisodeRecorder, RecorderState
from rlmanip.wrappers.hindsight.records import achieved_goals
from rlmanip.wrappers.hindsight.reward_check import PaidRewards, check_scores_goals
from rlmanip.wrappers.hindsight.ring import EpisodeRing, RingState, Strategy, Transitions

_STILL = 1e-3  # an achieved goal that changes by less than this has not moved
_MAX_UNCHECKED_STEPS = 10_000
_MAX_DRAWS = 10**7


class BufferState(TypedDict):
    ring: RingState
    recorder: RecorderState
    weights: tuple[np.ndarray, int, float]  # of each filled row; how many are not 0; their sum


class HerReplayBuffer:
    """Stores finished episodes, and gives steps new goals as they are sampled.

    `env`, single or vector, is the one that is stepped. The buffer does not keep it alive.

    Args:
        capacity: observations to keep. An episode of n steps has n + 1.
        strategy: where a new goal was achieved: "future" (later in the episode), "final" (at its
            end), "episode" (at any of its steps) or "random" (anywhere in the buffer). A dict of
            weights mixes them.
        relabel_share: the share of samples that get a new goal. The others keep their real one.
        idle_weight: how often a step is sampled, relative to the others, if the achieved goal
            has stopped moving for good. Below 1, learning dwells on steps that move the object.
        info_keys: the numeric info entries to keep for `compute_reward`; by default all.
    """

    def __init__(
        self,
        env: AnyEnv,
        capacity: int = 1_000_000,
        strategy: Strategy = "future",
        relabel_share: float = 0.8,
        idle_weight: float = 1.0,
        info_keys: Collection[str] | None = None,
        seed: int | None = None,
    ):
        check_scores_goals(env)
        check_number("idle_weight", idle_weight, 0.001, 1)
        self._ring = EpisodeRing(capacity, strategy, relabel_share, seed)
        self._recorder = EpisodeRecorder(env, capacity - 1, info_keys)
        self._idle_weight = idle_weight
        self._weights = np.zeros(capacity, np.float32)  # 0 for an episode's first row
        self._steps = 0
        self._total_weight = 0.0
        self._stepped_env: weakref.ref[AnyEnv] | None = weakref.ref(env)
        # Steps whose rewards that env has not accounted for. The one that samples them must.
        steps_held = max(capacity // getattr(env, "num_envs", 1), 1)
        self._unexplained: deque[PaidRewards] = deque(maxlen=min(steps_held, _MAX_UNCHECKED_STEPS))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_stepped_env": None}

    def __len__(self) -> int:
        """The steps that can be sampled: those of finished episodes."""
        return self._steps

    def add(
        self,
        observation: GoalObservation,
        action: ArrayLike,
        next_observation: GoalObservation,
        reward: SupportsFloat | ArrayLike,
        terminated: bool | np.ndarray,
        truncated: bool | np.ndarray,
        info: Info,
    ) -> None:
        """Record a step as the env returned it: `add(observation, action, *env.step(action))`.

        Resets need no call. The reward is checked and not kept: `sample` computes it anew.
        """
        step = observation, action, next_observation, reward, terminated, truncated, info
        ended, paid = self._recorder.add(*step)
        if not self._is_explained(paid):
            self._unexplained.append(paid)
        for episodes in ended:
            self._store(episodes[-self._ring.capacity :])

    def sample(self, batch_size: int, env: AnyEnv) -> Transitions:
        """Random steps. Rewards and terminations are those of `env` and all its wrappers."""
        check_integer("batch_size", batch_size, 1, 10**7)
        if not self._steps:
            raise ValueError("there is nothing to sample until an episode has ended")
        while self._unexplained:
            self._unexplained[0].check(env)
            self._unexplained.popleft()
        rows = self._draw(batch_size)
        while len(rows) < batch_size:
            rows = np.concatenate([rows, self._draw(batch_size - len(rows))])
        return self._ring.relabel(rows[:batch_size], env)

    def get_state(self) -> BufferState:
        """Arrays and plain values for a checkpoint. The arrays are the buffer's own, not copies."""
        return {
            "ring": self._ring.get_state(),
            "recorder": self._recorder.get_state(),
            "weights": (self._weights[: len(self._ring)], self._steps, self._total_weight),
        }

    def set_state(self, state: BufferState) -> None:
        """Continue from `get_state` of a buffer with the same arguments, or a smaller capacity."""
        columns, written, rng_state = state["ring"]
        size = len(columns["step/index"]) if columns else 0
        if size > self._ring.capacity:
            raise UsageError(
                f"the saved buffer holds {size:,} observations: raise the capacity (a script's "
                "--buffer-size) to at least that"
            )
        weights, self._steps, self._total_weight = state["weights"]
        weights = weights[:size]  # 0.1.0 saved the empty rows too
        if size < min(written, self._ring.capacity):  # a smaller ring has wrapped: unroll it
            columns = {name: np.roll(rows, -written, axis=0) for name, rows in columns.items()}
            weights = np.roll(weights, -written)
            written = size
        self._weights[:size] = weights
        self._weights[size:] = 0
        self._ring.set_state((columns, written, rng_state))
        self._recorder.set_state(copy.deepcopy(state["recorder"]))

    def _is_explained(self, paid: PaidRewards) -> bool:
        env = self._stepped_env() if self._stepped_env else None
        if env is None:
            return False
        try:
            paid.check(env)
        except LookupError, ValueError:  # `sample` says so, unless its env does better
            return False
        return True

    def _draw(self, count: int) -> np.ndarray:
        """About `count` rows, by rejection sampling."""
        size = len(self._ring)
        wanted = 1.03 * count + 16  # a margin, so that one round is nearly always enough
        tries = min(int(wanted * size / self._total_weight), _MAX_DRAWS)
        # The fraction that rounding cuts off is a second, independent random number.
        places = self._ring.rng.random(tries) * size
        rows = places.astype(np.int64)
        return rows[places - rows < self._weights.take(rows)]

    def _store(self, records: np.ndarray) -> None:
        achieved = achieved_goals(records).reshape(len(records), -1).astype(float)
        last = np.arange(len(records)) + records["step/left"]
        is_away = np.abs(achieved - achieved[last]).max(axis=1) > _STILL  # from where it ends
        away_before = np.cumsum(is_away) - is_away
        # Whether it moves in the step to this record, or in a later one.
        moves_on = np.roll(away_before[last] > away_before, 1)
        weights = np.where(moves_on, 1.0, self._idle_weight)
        # Neither an episode's first record nor the oldest one has an observation before it.
        self._weigh(self._ring.store(records), weights * (records["step/index"] > 0))
        self._weigh(np.array([self._ring.oldest]), 0.0)

    def _weigh(self, rows: np.ndarray, weights: ArrayLike) -> None:
        old = self._weights[rows]
        self._weights[rows] = weights
        new = self._weights[rows]
        self._steps += int(np.count_nonzero(new) - np.count_nonzero(old))
        self._total_weight += float(new.sum(dtype=float) - old.sum(dtype=float))
