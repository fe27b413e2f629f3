"""One training run: its envs, rounds, checkpoints and evaluations."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from tqdm import tqdm

from rlmanip.errors import UsageError, one_line
from rlmanip.files import write_atomically
from rlmanip.policy import FILE_NAME, Layer, Policy
from rlmanip.training import checkpoint
from rlmanip.training import envs as making
from rlmanip.training.evaluation import (
    EVALUATION_SEED,
    Score,
    describe_unfinished,
    evaluate,
    training_seed,
)
from rlmanip.training.flags import RunFlags, TorchFlags
from rlmanip.training.learning_curve import plot_learning_curve
from rlmanip.training.logs import Logs
from rlmanip.training.records import CHECKPOINT, LEARNING_CURVE
from rlmanip.training.run_dir import RunFolder
from rlmanip.training.services import start_tracking
from rlmanip.training.signals import Stopped, StopSignals
from rlmanip.training.training_envs import TrainingEnvs
from rlmanip.training.video import episode_frames, write_video
from rlmanip.wrappers.observations import array_space

_LAST_EVALUATION_ROUNDS = 5
_MOST_LOGS = 1000
_AIDS = {"reward": "{} reward", "curriculum": "{} curriculum", "episode_steps": "{}-step episodes"}


class Run(contextlib.ExitStack):
    """A context around training. Flags are checked before anything is written.

    Args:
        actions: the kind that the script can learn.
        sensor: arguments of a `DelayedSensor` to train and evaluate behind.

    Attributes:
        envs: the training envs, with the aids that the flags ask for.
    """

    def __init__(
        self,
        args: RunFlags,
        steps: int,
        num_envs: int,
        actions: making.ActionKind = "any",
        sensor: dict[str, Any] | None = None,
    ):
        super().__init__()
        self._args, self._total_steps, self._sensor = args, steps, sensor
        self._curve: list[dict[str, Any]] = []
        self._scalars: dict[str, Any] = {}
        self._details: dict[str, Any] = {}  # further entries of the result
        self._seconds_saved = [0.0]
        self._kept: list[Any] = []
        self._checkpoint: checkpoint.Reader | None = None
        self._has_begun = self._is_between_rounds = False
        reward, curriculum, cut = (getattr(args, name, None) for name in _AIDS)
        if reward == making.own_reward(args.env_id, args.env_kwargs):
            reward = None
        self._aids = {
            name: words.format(value)
            for (name, words), value in zip(_AIDS.items(), (reward, curriculum, cut), strict=True)
            if value not in (None, "none", 0)
        }

        arguments = args.env_kwargs | ({"max_episode_steps": cut} if cut else {})
        envs = making.make_plain(
            args.env_id, arguments, num_envs, args.threads, is_for_training=True
        )
        self._check(self._closing(envs), actions)
        envs = making.add_sensor(making.add_aids(envs, reward, curriculum, steps), sensor)
        self.envs = self._adapt(envs, training_seed(args.seed))
        episodes = args.eval_episodes or making.default_episodes(args.env_id, args.env_kwargs)
        plain_envs = self._closing(
            making.make_plain(args.env_id, args.env_kwargs, episodes, args.threads)
        )
        self._plain_envs = making.add_sensor(plain_envs, sensor)
        self._camera = self._make_camera() if args.capture_video else None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._open_folder()
            self._open_logs()
            aids = ", ".join(self._aids.values())
            print(f"Training on {self._args.env_id}. Aids: {aids or 'none'}.")
            total, done = self._total_steps, min(self.envs.steps, self._total_steps)
            bar = tqdm(total=total, initial=done, unit="step", unit_scale=True, disable=not total)
            self._bar = self.enter_context(bar)
            self._signals = self.enter_context(StopSignals())
            self.push(self._on_stop)
            undo.pop_all()
        self._clock_start = time.perf_counter() - self._seconds_saved[0]
        return self

    @property
    def seconds(self) -> float:
        """Time spent training, without evaluations."""
        return time.perf_counter() - self._clock_start

    def log(self, scalars: Mapping[str, Any]) -> None:
        """Note the latest values. They are written at most a thousand times in a run."""
        self._scalars.update(scalars)

    def keep(self, *parts: Any) -> None:
        """Name all that changes as the script learns, for checkpoints to hold and `--resume` to
        restore in place: modules, optimisers, buffers, generators, tensors, arrays, lists, dicts.
        """
        if self._has_begun:
            raise UsageError("call run.keep before the loop over run.rounds")
        for part in parts:
            if not checkpoint.can_restore(part):
                raise UsageError(f"run.keep cannot restore {part!r} in place: put it in a dict")
        self._kept += parts
        if self._checkpoint:
            self._checkpoint.restore(parts)

    def rounds(self, actor: Any) -> Iterator[float]:
        """Yields the share of the steps done, once per round of learning, until all are.

        Between rounds it writes the logs, and evaluates `actor` or saves a checkpoint when due.
        """
        if self._checkpoint:
            self._checkpoint.finish(self._generators())
        self._checkpoint, self._has_begun = None, True
        total, logged, saved = self._total_steps, self.envs.steps, time.monotonic()
        episodes = getattr(self._args, "total_episodes", None) or math.inf
        self._evaluate_if_due(actor)  # a stop may have broken one off
        while self.envs.steps < total and self.envs.episodes < episodes:
            self._signals.may_wait = bool(self._kept)  # for the state to be whole again
            self._is_between_rounds = False
            yield self.envs.steps / total
            self._is_between_rounds = True
            self._signals.may_wait = False
            self._signals.check()
            if self.envs.steps - logged >= total / _MOST_LOGS:
                self._write_logs()
                logged = self.envs.steps
            self._evaluate_if_due(actor)
            if self._kept and time.monotonic() - saved >= self._args.checkpoint_seconds:
                self._save_checkpoint()
                saved = time.monotonic()

    def finish(self, actor: Any) -> dict[str, Any]:
        """Evaluate `actor` once more, fill the run folder, and return the result."""
        self._write_logs()
        score = self._evaluate(actor, _LAST_EVALUATION_ROUNDS)
        self._bar.close()
        self._logs.returns(score.returns)
        last = self._curve[-1]
        result = self._record() | {
            "steps": last["step"],
            "train_seconds": last["seconds"],
            "success_rate": score.success_rate,
            "mean_return": score.mean_return,
            **self._details,
        }
        if self._total_steps:
            picture = self.directory / LEARNING_CURVE
            write_atomically(picture, lambda to: plot_learning_curve(result, to))
        self._is_between_rounds = False  # a finished run needs no checkpoint
        self._folder.write_result(result)
        if score.unfinished:
            print(describe_unfinished(score.unfinished, self._plain_envs))
        print(
            f"{_describe(score).capitalize()} over {len(score.returns):,} unseen episodes, after "
            f"{last['step']:,} steps and {last['seconds']:.1f} s of training.\n"
            f"Saved to {self.directory}"
        )
        self._folder.upload_if_wanted()
        return result

    def _open_folder(self) -> None:
        self._folder = RunFolder(self._args, held=self)
        self.directory = self._folder.path
        if self._folder.has_finished:
            print(f"The run in {self.directory} has finished already.")
            self._folder.upload_if_wanted()
            sys.exit(0)
        if (self.directory / CHECKPOINT).exists():
            self._checkpoint = checkpoint.Reader(self.directory / CHECKPOINT)
            self._checkpoint.restore(self._parts())
            print(f"Resuming at step {self.envs.steps:,}.")
        self._folder.write_progress(self._record())

    def _open_logs(self) -> None:
        config, tracker = self._folder.config, None
        if self._args.track:
            tracker = start_tracking(self._args, config, self.directory, self._folder.run_id)

            @self.push
            def finish_tracking(failure: type | None, *_: object) -> None:
                tracker.finish(exit_code=int(failure is not None))

        self._logs = Logs(self.directory, config, self.envs.steps, tracker)
        self.callback(self._logs.close)

    def _parts(self) -> list[Any]:
        return [self.envs, self._curve, self._seconds_saved, *self._kept]

    def _generators(self) -> list[Any]:
        """The global random state that a checkpoint holds after the script's own parts."""
        if not isinstance(self._args, TorchFlags):
            return []
        from rlmanip.training.networks import TorchGenerators  # loads torch

        return [TorchGenerators()]

    def _save_checkpoint(self) -> None:
        self._seconds_saved[0] = self.seconds
        checkpoint.save(self.directory / CHECKPOINT, self._parts() + self._generators())

    def _on_stop(self, _: object, stop: BaseException | None, __: object) -> None:
        if not isinstance(stop, Stopped):
            return
        if self._kept and self._is_between_rounds:
            self._save_checkpoint()
        self._bar.close()
        print(f"Stopped. To go on: {self._folder.resume_flags}")

    def _record(self) -> dict[str, Any]:
        return self._folder.record({"aids": list(self._aids.values()), "curve": self._curve})

    def _check(self, envs: VectorEnv, actions: making.ActionKind) -> None:
        making.check_kind(envs, actions)

    def _policy(self, actor: Any) -> Policy:
        envs, args = self._plain_envs, self._args
        shapes = array_space(envs.single_observation_space).shape, envs.single_action_space.shape
        policy = Policy(self._layers(actor), *shapes, args.env_id, args.env_kwargs, self._sensor)
        space = envs.single_action_space
        if isinstance(space, spaces.Box) and space.dtype != np.float32:
            policy.action_dtype = str(space.dtype)
        return policy

    def _adapt(self, envs: VectorEnv, seed: int) -> TrainingEnvs:
        has_goal_delta = self._wants_goal_delta(envs)
        if has_goal_delta:
            self._aids["inputs"] = "goal-delta inputs"
        return TrainingEnvs(envs, seed, has_goal_delta)

    def _wants_goal_delta(self, envs: VectorEnv) -> bool:
        choice = getattr(self._args, "goal_inputs", None)
        is_goal_env = isinstance(envs.single_observation_space, spaces.Dict)
        if choice == "delta" and not is_goal_env:
            raise UsageError(
                f"--goal-inputs delta needs a goal env, which {self._args.env_id} is not"
            )
        return is_goal_env and (choice == "delta" if choice else getattr(self._args, "aids", True))

    def _layers(self, actor: Any) -> list[Layer]:
        """From a raw observation to an action, through `actor`: a torch `Sequential`."""
        from rlmanip.training.export import export_layers  # loads torch

        envs = self.envs
        choice: list[Layer] = [("argmax", {})] if envs.is_discrete else []
        network = export_layers(actor, envs.observation)
        return envs.observation_layers + network + choice + envs.action_layers

    def _write_logs(self) -> None:
        steps = self.envs.steps
        self._bar.update(min(steps, self._total_steps) - self._bar.n)
        charts = self.envs.take_charts() | {"charts/SPS": steps / self.seconds}
        self._logs.scalars(steps, self._scalars | charts)
        self._scalars = {}

    def _evaluate_if_due(self, actor: Any) -> None:
        steps, total = self.envs.steps, self._total_steps
        is_due = (len(self._curve) + 1) * total / self._args.evaluations <= steps < total
        if is_due and not (self._curve and self._curve[-1]["step"] == steps):
            self._evaluate(actor, rounds=1)
            self._folder.write_progress(self._record())

    def _evaluate(self, actor: Any, rounds: int) -> Score:
        seconds, steps, policy = self.seconds, self.envs.steps, self._policy(actor)
        try:
            if self._args.save_model:  # at every evaluation, so that an interrupted run leaves one
                write_atomically(self.directory / FILE_NAME, policy.save)
            score = evaluate(policy, self._plain_envs, rounds * self._plain_envs.num_envs)
            score = self._note_score(score, steps, seconds)
            is_power_of_two = len(self._curve).bit_count() == 1
            if self._camera and (rounds > 1 or is_power_of_two):
                path = self.directory / "videos" / f"step-{steps:09}.mp4"
                frames = episode_frames(policy, self._camera, EVALUATION_SEED)
                fps = self._camera.metadata.get("render_fps", 30)
                write_atomically(path, lambda to: write_video(frames, fps, to))
                self._logs.video(steps, path)
        finally:
            self._clock_start = time.perf_counter() - seconds
        return score

    def _note_score(self, score: Score, steps: int, seconds: float) -> Score:
        """In an env that has reported success once, an evaluation without the flag has none."""
        earlier = [point for point in self._curve if point["step"] != steps]
        was_reported = any(point["success_rate"] is not None for point in earlier)
        if score.successes is None and (was_reported or self.envs.reports_success):
            score = score._replace(successes=np.zeros(len(score.returns), bool))
        if score.successes is not None:
            earlier = [point | {"success_rate": point["success_rate"] or 0.0} for point in earlier]
        scores = {"success_rate": score.success_rate, "mean_return": score.mean_return}
        self._curve[:] = [*earlier, {"step": steps, "seconds": seconds, **scores}]
        self._logs.scalars(steps, {f"eval/{k}": v for k, v in scores.items() if v is not None})
        self._bar.set_postfix_str(_describe(score))
        return score

    def _make_camera(self) -> gymnasium.Env:
        arguments = {**self._args.env_kwargs, "render_mode": "rgb_array"}
        try:
            env = self._closing(making.make_single(self._args.env_id, arguments))
            env.reset()
            env.render()
        except Exception as error:  # each env fails in its own way; say so before training
            raise UsageError(f"--capture-video cannot render this env: {one_line(error)}") from None
        return making.add_sensor(env, self._sensor)

    def _closing(self, env: Any) -> Any:
        self.callback(env.close)
        return env


def _describe(score: Score) -> str:
    success = "" if score.success_rate is None else f"success rate {score.success_rate:.1%}, "
    return f"{success}mean return {score.mean_return:.4g}"
