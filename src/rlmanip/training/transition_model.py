"""An env's table of transitions, `P`: as matrices for planners, and as a fast vector env."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Self

import gymnasium
import numpy as np
import scipy  # loads its submodules on first use
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlmanip.errors import UsageError
from rlmanip.wrappers.layers import time_limit

_EDGE = 1e-7  # keeps a draw clear of rounding
_BLOCK = 128  # draws that are made for each env at a time


class Model:
    """What each action does in each state.

    Attributes:
        reward: `(actions, states)`, the expected reward.
        transitions: the sparse `(actions * states, states)` chances of each next state. Outcomes
            that end the episode are left out, so that they have the value 0.
    """

    def __init__(self, table: Mapping | Sequence):
        try:
            self.num_states = len(table)
            self.num_actions = len(table[0])
            pairs = itertools.product(range(self.num_actions), range(self.num_states))
            lists = [table[state][action] for action, state in pairs]
            outcomes = np.array([outcome for each in lists for outcome in each], float)
            self.chance, next_state, self.paid, ends = outcomes.T
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(
                "P[state][action] must list (probability, next state, reward, terminated) for "
                f"every state and action, numbered from 0: {error!r}"
            ) from None
        self.next_state = next_state.astype(np.int64)
        self.ends = ends.astype(bool)
        self.row = np.repeat(np.arange(len(lists)), list(map(len, lists)))  # of each outcome
        wrong = np.abs(np.bincount(self.row, self.chance, len(lists)) - 1) > 1e-6
        faulty = (self.chance < 0) | ~np.isfinite(outcomes).all(axis=1)
        wrong[self.row[faulty | (next_state < 0) | (next_state >= self.num_states)]] = True
        if wrong.any():
            action, state = divmod(int(wrong.argmax()), self.num_states)
            raise UsageError(
                f"P[{state}][{action}] needs probabilities that sum to 1, known next states and "
                f"finite rewards, not {table[state][action]}"
            )
        # Sums a hair above 1, from rounding, would make values grow for ever at gamma 1.
        self.chance = self.chance / np.bincount(self.row, self.chance)[self.row]
        self.reward = np.bincount(self.row, self.chance * self.paid).reshape(self.num_actions, -1)
        entries = self.chance * ~self.ends, (self.row, self.next_state)
        self.transitions = scipy.sparse.csr_array(entries, (len(lists), self.num_states))
        self.transitions.eliminate_zeros()

    @classmethod
    def of(cls, env: gymnasium.Env) -> Self:
        """From `env.unwrapped.P`. An env without it is refused."""
        both = env.observation_space, env.action_space
        is_numbered = all(isinstance(space, spaces.Discrete) and not space.start for space in both)
        if not (is_numbered and hasattr(env.unwrapped, "P")):
            raise UsageError(
                f"a planner needs numbered states and their transitions as env.unwrapped.P, which "
                f"{env.spec.id if env.spec else env} lacks. Try FrozenLake-v1, or q_learning.py."
            )
        return cls(env.unwrapped.P)


class ModelEnvs(VectorEnv):
    """Many copies of an env that follows its table, stepped together, with same-step autoreset."""

    def __init__(self, env: gymnasium.Env, num_envs: int):
        self.num_envs = num_envs
        self.spec = env.spec
        self.original = env.unwrapped
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)
        self.max_episode_steps = time_limit(env) or -1
        self._limit = time_limit(env) or np.inf
        self._model = Model.of(env)
        self.num_states = self._model.num_states
        self._starts = np.cumsum(env.get_wrapper_attr("initial_state_distrib"))[:-1]
        # Each row's chances sum to 1, so its outcomes share the stretch from row to row + 1.
        self._stretches = np.cumsum(self._model.chance)[:-1]

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._states = self._start(self._draw_for_reset())
        self._steps = np.zeros(self.num_envs, np.int64)
        return self._states.copy(), {}

    def step(self, actions: np.ndarray) -> tuple:
        model = self._model
        inside = self._draw_for_step()
        outcome = self._stretches.searchsorted(actions * model.num_states + self._states + inside)
        reached = model.next_state[outcome]
        terminated = model.ends[outcome]
        self._steps += 1
        truncated = self._steps >= self._limit
        ended = terminated | truncated
        self._states = reached.copy()
        self._states[ended] = self._start(self.np_random.random(np.count_nonzero(ended)))
        self._steps[ended] = 0
        info = {"final_obs": reached, "_final_obs": ended, "final_info": {}}
        return self._states.copy(), model.paid[outcome], terminated, truncated, info

    def get_state(self) -> tuple:
        return self._states, self._steps, self.np_random.bit_generator.state

    def set_state(self, state: tuple) -> None:
        self._states, self._steps, self.np_random.bit_generator.state = state

    def _start(self, draws: np.ndarray) -> np.ndarray:
        return self._starts.searchsorted(draws, "right")

    def _draw_for_reset(self) -> np.ndarray:
        return self.np_random.random(self.num_envs)

    def _draw_for_step(self) -> np.ndarray:
        return self.np_random.uniform(_EDGE, 1 - _EDGE, self.num_envs)


class SeededModelEnvs(ModelEnvs):
    """After `reset(seed=s)`, env `i` plays the episode of Gymnasium's own env seeded `s + i`."""

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        self._first_seed = int(self.np_random.integers(2**62)) if seed is None else seed
        self._draws = 0
        return super().reset(seed=seed)

    def _draw_for_reset(self) -> np.ndarray:
        """That env draws one number to start, and one at each step."""
        block, index = divmod(self._draws, _BLOCK)
        self._draws += 1
        return _seeded_draws(self._first_seed, self.num_envs, block)[index]

    def _draw_for_step(self) -> np.ndarray:
        return self._draw_for_reset().clip(_EDGE, 1 - _EDGE)


@functools.lru_cache(8)  # every evaluation of a run has the same seeds
def _seeded_draws(first_seed: int, count: int, block: int) -> np.ndarray:
    streams = (np.random.PCG64(first_seed + i).advance(block * _BLOCK) for i in range(count))
    return np.array([np.random.Generator(stream).random(_BLOCK) for stream in streams]).T.copy()
