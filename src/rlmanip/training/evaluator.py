"""A run's evaluations: it saves the script's policy, and plays what it has saved."""

import contextlib
from pathlib import Path
from typing import Protocol, runtime_checkable

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from rlmanip.errors import UsageError, one_line
from rlmanip.files import write_atomically
from rlmanip.policy import Policy, Setting, load_policy
from rlmanip.training.envs import EnvInfo, add_sensor, make_plain, make_single
from rlmanip.training.evaluation import EVALUATION_SEED, Score, evaluate, restart
from rlmanip.training.flags import RunFlags
from rlmanip.training.video import episode_frames, write_video


@runtime_checkable
class PolicySource(Protocol):
    """What a script learns, as far as `Run` needs it. `envs` are plain ones, to reset and read."""

    generators: object  # global random state for checkpoints to hold, or None

    def export(self, setting: Setting, envs: VectorEnv) -> Policy:
        """The deterministic policy as it is now."""

    def start_from(self, policy: Policy, envs: VectorEnv) -> None:
        """Take over a saved policy's weights, or raise `UsageError`."""


class Evaluator(contextlib.ExitStack):
    """Owns the plain envs. A policy that cannot be saved, or cannot act in them, is refused now."""

    def __init__(self, source: PolicySource, setting: Setting, env: EnvInfo, flags: RunFlags):
        super().__init__()
        self._source = source
        self._setting = setting
        episodes, self._last_episodes = _episode_counts(env, flags)
        envs = make_plain(setting.env_id, setting.env_kwargs, episodes, flags.threads)
        self.callback(envs.close)
        self.envs = add_sensor(envs, setting.sensor)
        self._camera = self._make_camera() if flags.capture_video else None
        actions = self._first_actions(self.export())
        if actions.shape != self.envs.action_space.shape:
            raise UsageError(
                f"the policy must return the env's actions, of shape "
                f"{self.envs.action_space.shape} for {episodes} envs, not {actions.shape}"
            )

    def export(self) -> Policy:
        return self._source.export(self._setting, self.envs)

    def start_from(self, source: str) -> None:
        try:
            saved = load_policy(source)
            expected = self._first_actions(saved)
            self._source.start_from(saved, self.envs)
            if not np.allclose(self._first_actions(self.export()), expected, atol=1e-3):
                raise ValueError(
                    "with its weights, this script acts differently: use the script and the "
                    "network's flags that it was trained with"
                )
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot start from {source}: {error}") from None

    def score(self, policy: Policy, is_last: bool) -> Score:
        return evaluate(policy, self.envs, self._last_episodes if is_last else self.envs.num_envs)

    def record_video(self, policy: Policy, path: Path) -> None:
        assert self._camera
        frames = episode_frames(policy, self._camera, EVALUATION_SEED)
        fps = self._camera.metadata.get("render_fps", 30)
        write_atomically(path, lambda to: write_video(frames, fps, to))

    def _first_actions(self, policy: Policy) -> np.ndarray:
        return policy(restart(policy, self.envs, EVALUATION_SEED))

    def _make_camera(self) -> gymnasium.Env:
        arguments = {**self._setting.env_kwargs, "render_mode": "rgb_array"}
        try:
            env = self.enter_context(make_single(self._setting.env_id, arguments))
            env.reset()
            env.render()
        except Exception as error:  # each env fails in its own way; say so before training
            raise UsageError(f"--capture-video cannot render this env: {one_line(error)}") from None
        return add_sensor(env, self._setting.sensor)


def _episode_counts(env: EnvInfo, flags: RunFlags) -> tuple[int, int]:
    """Of an evaluation during training, and of the last. More where the envs are one batch."""
    if flags.eval_episodes:
        return flags.eval_episodes, 5 * flags.eval_episodes
    if env.has_table:
        return 2000, 10_000
    return (100, 1000) if env.is_task else (10, 50)
