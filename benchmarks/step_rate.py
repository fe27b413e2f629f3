"""How fast an env steps."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np


def rate(env: Any, policy: Callable[[Any], np.ndarray] | None = None, seconds: float = 1) -> float:
    """Transitions per second over whole episodes. Resets are timed; choosing actions is not."""
    count = getattr(env, "num_envs", None)
    size = env.action_space.shape[-1]
    rng, spent, steps = np.random.default_rng(0), 0.0, 0
    while spent < seconds:
        random_actions = rng.uniform(-1, 1, (50, count, size) if count else (50, size))
        start = time.perf_counter()
        observation, _ = env.reset()
        spent += time.perf_counter() - start
        for action in random_actions:
            action = policy(observation) if policy else action
            start = time.perf_counter()
            observation = env.step(action)[0]
            spent += time.perf_counter() - start
        steps += 50 * (count or 1)
    return steps / spent
