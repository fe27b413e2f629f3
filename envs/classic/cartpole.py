"""The CartPole of Vermedal (2019)."""

import copy
from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv

POSITION_PENALTY = 0.01  # per metre from the centre


class ThesisCartPole(CartPoleEnv):
    """Gymnasium's CartPole, but each step pays a little less the further out the cart is."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        reward -= POSITION_PENALTY * abs(float(observation[0]))
        return observation, reward, terminated, truncated, info

    def get_state(self) -> dict[str, Any]:
        return {
            "state": copy.copy(self.state),
            "steps_beyond_terminated": self.steps_beyond_terminated,
            "generator": self.np_random.bit_generator.state,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.state = copy.copy(state["state"])
        self.steps_beyond_terminated = state["steps_beyond_terminated"]
        self.np_random.bit_generator.state = state["generator"]
