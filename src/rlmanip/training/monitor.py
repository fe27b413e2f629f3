"""The outermost wrapper of a script's envs: it counts, and its state is all of theirs."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from rlmanip.errors import UsageError, check_finite
from rlmanip.training.checkpoint import Attributes
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.infos import success_of


class Monitor(VectorWrapper):
    """Wraps envs that reset in the step that ends an episode. It changes nothing that they return.

    Attributes:
        observation, info: the latest; after an episode's end, those of the next one's start.
        outcome: the observation that the latest step led to, even if the episode ended there.
        steps, episodes: so far, summed over the envs.
    """

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        if env.metadata.get("autoreset_mode") is not AutoresetMode.SAME_STEP:
            raise UsageError("Monitor needs same-step autoreset: make the envs from env_spec(args)")
        self.steps = 0
        self.episodes = 0
        self.reports_success = False
        self._outcomes = OutcomeReader(env)
        self._totals: collections.Counter[str] = collections.Counter()  # over recent episodes

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        self.observation, self.info = self.env.reset(seed=seed, options=options)
        self._returns = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs)
        return self.observation, self.info

    def step(
        self, actions: np.ndarray, counted: np.ndarray | None = None
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        """Only the envs in the mask `counted`, by default all, add to the counts and charts."""
        check_finite(actions, "the actions")
        self.observation, reward, terminated, truncated, self.info = self.env.step(actions)
        self.outcome = self.observation
        self.steps += self.num_envs if counted is None else int(counted.sum())
        self._returns += reward
        self._lengths += 1
        ended = terminated | truncated
        if np.count_nonzero(ended):
            self.outcome, last_info, _ = self._outcomes.read(self.observation, ended, self.info)
            self._count(ended if counted is None else ended & counted, success_of(last_info))
            self._returns[ended] = 0
            self._lengths[ended] = 0
        return self.observation, reward, terminated, truncated, self.info

    def take_charts(self) -> dict[str, float]:
        """Means over the episodes that have ended since the last call."""
        count = self._totals.pop("count", 0)
        means = {
            f"charts/{name}": total / count
            for name, total in self._totals.items()
            if count and (self.reports_success or name != "success_rate")
        }
        self._totals.clear()
        return means | {"charts/episodes": self.episodes}

    def get_state(self) -> dict[str, object]:
        wrappers = {
            name: layer.get_wrapper_state()
            if hasattr(layer, "get_wrapper_state")
            else Attributes(layer).get_state()
            for name, layer in self._wrappers()
        }
        return {
            "steps": self.steps,
            "episodes": self.episodes,
            "observation": self.observation,
            "returns": self._returns,
            "lengths": self._lengths,
            "envs": [core.get_state() for core in self._cores()],
            "wrappers": wrappers,
        }

    def set_state(self, state: Mapping) -> None:
        self.steps = state["steps"]
        self.episodes = state["episodes"]
        self.observation = state["observation"]
        self._returns = state["returns"]
        self._lengths = state["lengths"]
        for core, saved in zip(self._cores(), state["envs"], strict=True):
            core.set_state(saved)
        for name, layer in self._wrappers():
            if name not in state["wrappers"]:
                continue
            if hasattr(layer, "set_wrapper_state"):
                layer.set_wrapper_state(state["wrappers"][name])
            else:
                Attributes(layer).set_state(state["wrappers"][name])

    def _cores(self) -> list:
        core = self.unwrapped
        return core.envs if isinstance(core, SyncVectorEnv) else [core]

    def _wrappers(self) -> Iterator[tuple[str, VectorWrapper]]:
        """Each under its class's name, with a + for each outer one of that class."""
        counts: collections.Counter[str] = collections.Counter()
        layer = self.env
        while isinstance(layer, VectorWrapper):
            name = type(layer).__name__
            yield name + "+" * counts[name], layer
            counts[name] += 1
            layer = layer.env

    def _count(self, ended: np.ndarray, success: np.ndarray | None) -> None:
        count = int(ended.sum())
        self.episodes += count
        self.reports_success |= success is not None
        self._totals["count"] += count
        self._totals["episodic_return"] += self._returns[ended].sum()
        self._totals["episodic_length"] += self._lengths[ended].sum()
        # Some envs give the flag only while it is true.
        self._totals["success_rate"] += 0 if success is None else success[ended].sum()
