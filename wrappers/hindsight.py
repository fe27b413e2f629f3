"""Hindsight experience replay (Andrychowicz et al., 2017), as a buffer and as a wrapper."""

import collections
import copy
import weakref
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.base import TaskEnv
from rlmanip.envs.validation import check_integer, check_number
from rlmanip.wrappers.base import GoalWrapper, own_generator
from rlmanip.wrappers.episodes import EpisodeRecorder
from rlmanip.wrappers.layers import AnyEnv, check_goal_env
from rlmanip.wrappers.payments import Payment
from rlmanip.wrappers.relabelling import EpisodeRing, Strategy, Transitions

_STILL = 1e-3  # an achieved goal that changes by less than this has not moved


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
        check_goal_env(env, "HerReplayBuffer")
        check_number("idle_weight", idle_weight, 0.001, 1)
        self._ring = EpisodeRing(capacity, strategy, relabel_share, seed)
        self._recorder = EpisodeRecorder(env, capacity - 1, info_keys)
        self._idle_weight = idle_weight
        self._weights = np.zeros(capacity, np.float32)  # 0 for an episode's first row
        self._steps, self._total_weight = 0, 0.0
        self._stepped_env: weakref.ref[AnyEnv] | None = weakref.ref(env)
        # Steps whose rewards that env has not accounted for. The one that samples them must.
        most = max(capacity // getattr(env, "num_envs", 1), 1)
        self._unexplained: collections.deque[Payment] = collections.deque(maxlen=min(most, 10_000))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stepped_env": None}

    def __len__(self) -> int:
        """The steps that can be sampled: those of finished episodes."""
        return self._steps

    def add(
        self,
        observation: Mapping[str, Any],
        action: Any,
        next_observation: Mapping[str, Any],
        reward: Any,
        terminated: Any,
        truncated: Any,
        info: dict[str, Any],
    ) -> None:
        """Record a step as the env returned it: `add(observation, action, *env.step(action))`.

        Resets need no call. The reward is checked and not kept: `sample` computes it anew.
        """
        step = observation, action, next_observation, reward, terminated, truncated, info
        ended, payment = self._recorder.add(*step)
        if not self._is_explained(payment):
            self._unexplained.append(payment)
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

    def get_state(self) -> dict[str, Any]:
        """Arrays and plain values for a checkpoint. The arrays are the buffer's own, not copies."""
        return {
            "ring": self._ring.get_state(),
            "recorder": self._recorder.get_state(),
            "weights": (self._weights, self._steps, self._total_weight),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Continue from `get_state` of a buffer that was made with the same arguments."""
        self._weights[:], self._steps, self._total_weight = state["weights"]
        self._ring.set_state(state["ring"])
        self._recorder.set_state(copy.deepcopy(state["recorder"]))

    def _is_explained(self, payment: Payment) -> bool:
        env = self._stepped_env() if self._stepped_env else None
        if env is None:
            return False
        try:
            payment.check(env)
        except (LookupError, ValueError):  # `sample` says so, unless its env does better
            return False
        return True

    def _draw(self, count: int) -> np.ndarray:
        """About `count` rows, by rejection sampling."""
        size = len(self._ring)
        tries = min(int((1.03 * count + 16) * size / self._total_weight), 10**7)
        # The fraction that rounding cuts off is a second, independent random number.
        places = self._ring.rng.random(tries) * size
        rows = places.astype(np.int64)
        return rows[places - rows < self._weights.take(rows)]

    def _store(self, records: np.ndarray) -> None:
        achieved = records["observation/achieved_goal"].reshape(len(records), -1).astype(float)
        last = np.arange(len(records)) + records["step/left"]
        is_away = np.abs(achieved - achieved[last]).max(axis=1) > _STILL  # from where it ends
        earlier = np.cumsum(is_away) - is_away
        moves_on = np.roll(earlier[last] > earlier, 1)  # in the step to this record, or a later one
        weights = np.where(moves_on, 1.0, self._idle_weight)
        # Neither an episode's first record nor the oldest one has an observation before it.
        self._weigh(self._ring.store(records), weights * (records["step/index"] > 0))
        self._weigh(np.array([self._ring.oldest]), 0.0)

    def _weigh(self, rows: np.ndarray, weights: ArrayLike) -> None:
        old, self._weights[rows] = self._weights[rows], weights
        new = self._weights[rows]
        self._steps += int(np.count_nonzero(new) - np.count_nonzero(old))
        self._total_weight += float(new.sum(dtype=float) - old.sum(dtype=float))


class Relabel(GoalWrapper):
    """Passes steps through unchanged, and relabels each episode as it ends.

    Args:
        strategy, relabel_share, info_keys: as in `HerReplayBuffer`.
        copies: how many differently relabelled copies to make of each episode.
        capacity: observations to remember for the "random" strategy. No episode may have more.

    Attributes:
        episodes: a list of `Transitions`: the copies of the episodes that the last `step` ended,
            or that the last `reset` cut short, in the order of the envs.
    """

    _needs_to_observe_both_goals = True

    def __init__(
        self,
        env: AnyEnv,
        strategy: Strategy = "future",
        relabel_share: float = 1.0,
        copies: int = 1,
        capacity: int = 100_000,
        info_keys: Collection[str] | None = None,
    ):
        arguments = dict(strategy=strategy, relabel_share=relabel_share, capacity=capacity)
        super().__init__(env, **arguments, copies=copies, info_keys=info_keys)
        check_integer("copies", copies, 1, 1000)
        self._ring = EpisodeRing(capacity, strategy, relabel_share, seed=None)
        self._recorder = EpisodeRecorder(env, capacity - 1, info_keys)
        self._copies = copies
        self._observation: dict[str, Any] = {}
        self._simulated = self._physics_state()
        self.episodes: list[Transitions] = []

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        mask = (options or {}).get("reset_mask")  # read first: SyncVectorEnv removes it
        observation, info = self.env.reset(seed=seed, options=options)
        self._hand_out(self._recorder.cut(mask))
        self._ring.rng = own_generator(seed, "hindsight") or self._ring.rng
        self._observation = copy.deepcopy(observation)
        self._simulated = self._physics_state()
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        cut = self._cut_where_moved()
        result = self.env.step(action)
        ended, payment = self._recorder.add(self._observation, action, *result)
        self._observation = {key: np.array(values) for key, values in result[0].items()}
        self._simulated = self._physics_state()
        payment.check(self.env)
        self._hand_out(cut + ended)
        return result

    def get_wrapper_state(self) -> Any:
        return self._ring.get_state(), self._recorder.get_state(), self._observation, self.episodes

    def set_wrapper_state(self, state: Any) -> None:
        ring, recorder, self._observation, self.episodes = state
        self._ring.set_state(ring)
        self._recorder.set_state(recorder)
        self._simulated = self._physics_state()

    def _cut_where_moved(self) -> list[np.ndarray]:
        """End the episodes of envs that were restored or reset behind this wrapper's back."""
        if self._simulated is None:
            return []
        was_moved = np.any(self._physics_state() != self._simulated, axis=1)
        if not np.count_nonzero(was_moved):
            return []
        cut = self._recorder.cut(was_moved)
        self._recorder.skip_step(was_moved)
        return cut

    def _physics_state(self) -> np.ndarray | None:
        core = self.env.unwrapped
        if isinstance(core, TaskEnv):
            return core.batch.sim.get_state()
        cores = [env.unwrapped for env in getattr(core, "envs", ())]  # of sync vectorisation
        if cores and all(isinstance(each, TaskEnv) for each in cores):
            return np.vstack([each.batch.sim.get_state() for each in cores])
        return None

    def _hand_out(self, ended: list[np.ndarray]) -> None:
        self.episodes = []
        for records in ended:
            for episode in np.split(records, np.flatnonzero(records["step/index"] == 0)[1:]):
                rows = self._ring.store(episode)[1:]
                self.episodes += [self._ring.relabel(rows, self.env) for _ in range(self._copies)]
