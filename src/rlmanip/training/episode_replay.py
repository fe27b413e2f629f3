"""Gives any env a state that can be saved, by playing its episode again."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs


class EpisodeReplay(gymnasium.Wrapper, RecordConstructorArgs):
    """Exact for envs whose episodes depend only on `np_random` and the actions."""

    def __init__(self, env: gymnasium.Env):
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._start = {"seed": seed, "generator": self.np_random.bit_generator.state}
        self._actions: list[Any] = []
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._actions.append(action)
        return self.env.step(action)

    def get_state(self) -> dict[str, Any]:
        return self._start | {"actions": np.array(self._actions)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.np_random.bit_generator.state = state["generator"]
        self.reset(seed=state["seed"])
        for action in state["actions"]:
            if any(self.step(action)[2:4]):  # an env with other randomness can end sooner
                self.reset()
