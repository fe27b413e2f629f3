"""One training run: its envs, folder, logs, progress bar and evaluations."""

import contextlib
import dataclasses
import importlib.metadata
import json
import math
import platform
import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

import gymnasium
from gymnasium.vector import VectorEnv
from tqdm import tqdm

from rlmanip.errors import UsageError, import_extra
from rlmanip.experiment import checkpoint, folder, making
from rlmanip.experiment.evaluation import (
    EVALUATION_SEED,
    LONGEST_EPISODE,
    Score,
    evaluate,
    training_seed,
)
from rlmanip.experiment.flags import RunFlags, TorchFlags
from rlmanip.experiment.logs import Logs
from rlmanip.experiment.plots import plot_learning_curve
from rlmanip.experiment.training_envs import TrainingEnvs
from rlmanip.experiment.video import episode_frames, write_video
from rlmanip.policy import FILE_NAME, Layer, Policy
from rlmanip.wrappers.flatten import array_space

_LAST_EVALUATION_ROUNDS = 5
_MOST_LOGS = 1000
_AIDS = {"reward": "{} reward", "curriculum": "{} curriculum", "episode_steps": "{}-step episodes"}
_LIBRARIES = ("rlmanip", "gymnasium", "mujoco", "numpy", "torch")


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
        if "num_threads" in args.env_kwargs:  # saved with the policy, it would fit no single env
            raise UsageError("give --threads in place of --env-kwargs num_threads")
        self._args, self._total_steps, self._sensor = args, steps, sensor
        self._curve: list[dict[str, Any]] = []
        self._scalars: dict[str, Any] = {}
        self._details: dict[str, Any] = {}  # further entries of the result
        self._kept: list[Any] = []
        self._seconds_saved = [0.0]
        self._longest_episode = LONGEST_EPISODE
        reward, curriculum, cut = (getattr(args, name, None) for name in _AIDS)
        self._aids = {
            name: words.format(value)
            for name, words in _AIDS.items()
            if (value := getattr(args, name, None)) not in (None, "none", 0)
        }

        arguments = args.env_kwargs | ({"max_episode_steps": cut} if cut else {})
        envs = self._closing(making.make_plain(args.env_id, arguments, num_envs, args.threads))
        self._check(envs, actions)
        envs = making.add_sensor(making.add_aids(envs, reward, curriculum, steps), sensor)
        self.envs = self._adapt(envs, training_seed(args.seed))
        episodes = args.eval_episodes or making.default_episodes(args.env_id, args.env_kwargs)
        plain_envs = self._closing(
            making.make_plain(args.env_id, args.env_kwargs, episodes, args.threads)
        )
        self._plain_envs = making.add_sensor(plain_envs, sensor)
        self._camera = self._make_camera() if args.capture_video else None
        self._hub = import_extra("huggingface_hub", "track") if args.upload_model else None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._open_folder()
            undo.pop_all()
        self._logs = Logs(self._args, self._config, self.directory, self.envs.steps)
        self.push(lambda failure, *_: self._logs.close(failed=failure is not None))
        print(f"Training on {self._args.env_id}. Aids: {', '.join(self._aids.values()) or 'none'}.")
        total, done = self._total_steps, min(self.envs.steps, self._total_steps)
        bar = tqdm(total=total, initial=done, unit="step", unit_scale=True, disable=not total)
        self._bar = self.enter_context(bar)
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
        restore: modules, optimisers, buffers, generators, and arrays that are changed in place.
        """
        self._kept = [self.envs, self._curve, self._seconds_saved, *parts]

    def rounds(self, actor: Any) -> Iterator[float]:
        """Yields the share of the steps done, once per round of learning, until all are.

        Between rounds it writes the logs, and evaluates `actor` or saves a checkpoint when due.
        """
        total, logged, saved = self._total_steps, self.envs.steps, time.monotonic()
        episodes = getattr(self._args, "total_episodes", None) or math.inf
        with checkpoint.deferred_stop(bool(self._kept)) as signals:
            while self.envs.steps < total and self.envs.episodes < episodes:
                yield self.envs.steps / total
                steps = self.envs.steps
                if steps - logged >= total / _MOST_LOGS:
                    self._write_logs()
                    logged = steps
                if (len(self._curve) + 1) * total / self._args.evaluations <= steps < total:
                    self._evaluate(actor, rounds=1)
                    folder.write_json(self.directory / folder.PROGRESS, self._record())
                is_due = time.monotonic() - saved >= self._args.checkpoint_seconds
                if self._kept and (signals or is_due):
                    self._seconds_saved[0] = self.seconds
                    checkpoint.save(self.directory / folder.CHECKPOINT, self._kept)
                    saved = time.monotonic()
                if signals:
                    self._bar.close()
                    quoted = shlex.quote(str(self.directory))
                    print(f"Stopped. To go on: --resume --run-dir {quoted}")
                    sys.exit(128 + signals[0])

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
            plot_learning_curve(result, self.directory / "learning_curve.png")
        folder.write_json(self.directory / folder.RESULT, result)
        folder.tidy(self.directory)
        print(
            f"{_describe(score).capitalize()} over {len(score.returns):,} unseen episodes, after "
            f"{last['step']:,} steps and {last['seconds']:.1f} s of training.\n"
            f"Saved to {self.directory}"
        )
        if self._hub:
            self._upload(self._hub)
        return result

    def _upload(self, hub: Any) -> None:
        name, owner = folder.plain(self.directory.name)[-96:], self._args.hf_entity
        repository = hub.create_repo(f"{owner}/{name}" if owner else name, private=True).repo_id
        files = [FILE_NAME, folder.RESULT, "learning_curve.png", "videos/*"]
        hub.upload_folder(repo_id=repository, folder_path=self.directory, allow_patterns=files)

    def _open_folder(self) -> None:
        self._config = json.loads(json.dumps(dataclasses.asdict(self._args), default=str))
        self.directory = folder.claim(self._config)
        if (self.directory / folder.RESULT).exists():
            print(f"The run in {self.directory} has finished already.")
            sys.exit(0)
        if isinstance(self._args, TorchFlags):
            from rlmanip.experiment.networks import TorchGenerators  # loads torch

            self._kept.append(TorchGenerators())
        if (self.directory / folder.CHECKPOINT).exists():
            checkpoint.load(self.directory / folder.CHECKPOINT, self._kept)
            print(f"Resuming at step {self.envs.steps:,}.")
        folder.write_json(self.directory / folder.PROGRESS, self._record())

    def _record(self) -> dict[str, Any]:
        return {
            "format_version": folder.FORMAT_VERSION,
            "env_id": self._args.env_id,
            "env_kwargs": self._args.env_kwargs,
            "seed": self._args.seed,
            "args": self._config,
            "aids": list(self._aids.values()),
            "versions": _versions(),
            "curve": self._curve,
        }

    def _check(self, envs: VectorEnv, actions: making.ActionKind) -> None:
        making.check_kind(envs, actions)

    def _policy(self, actor: Any) -> Policy:
        envs, args = self._plain_envs, self._args
        shapes = array_space(envs.single_observation_space).shape, envs.single_action_space.shape
        return Policy(self._layers(actor), *shapes, args.env_id, args.env_kwargs, self._sensor)

    def _adapt(self, envs: VectorEnv, seed: int) -> TrainingEnvs:
        return TrainingEnvs(envs, seed)

    def _layers(self, actor: Any) -> list[Layer]:
        """From a raw observation to an action, through `actor`: a torch `Sequential`."""
        from rlmanip.experiment.export import export_layers  # loads torch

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

    def _evaluate(self, actor: Any, rounds: int) -> Score:
        seconds, steps, policy = self.seconds, self.envs.steps, self._policy(actor)
        if self._args.save_model:  # at every evaluation, so that an interrupted run leaves one
            folder.write_atomically(self.directory / FILE_NAME, policy.save)
        score = evaluate(policy, self._plain_envs, rounds, longest=self._longest_episode)
        point = {"success_rate": score.success_rate, "mean_return": score.mean_return}
        self._curve.append({"step": steps, "seconds": seconds, **point})
        self._logs.scalars(steps, {f"eval/{k}": v for k, v in point.items() if v is not None})
        self._bar.set_postfix_str(_describe(score))
        if self._camera and (rounds > 1 or len(self._curve).bit_count() == 1):
            path = self.directory / "videos" / f"step-{steps:09}.mp4"
            frames = episode_frames(policy, self._camera, EVALUATION_SEED)
            write_video(frames, self._camera.metadata.get("render_fps", 30), path)
            self._logs.video(steps, path)
        self._clock_start = time.perf_counter() - seconds
        return score

    def _make_camera(self) -> gymnasium.Env:
        arguments = {**self._args.env_kwargs, "render_mode": "rgb_array"}
        try:
            env = self._closing(making.make_single(self._args.env_id, arguments))
            env.reset()
            env.render()
        except Exception as error:  # each env fails in its own way; say so before training
            raise UsageError(f"--capture-video cannot render this env: {error}") from None
        return making.add_sensor(env, self._sensor)

    def _closing(self, env: Any) -> Any:
        self.callback(env.close)
        return env


def _describe(score: Score) -> str:
    success = "" if score.success_rate is None else f"success rate {score.success_rate:.1%}, "
    return f"{success}mean return {score.mean_return:.4g}"


def _versions() -> dict[str, str]:
    loaded = [name for name in _LIBRARIES if name in sys.modules]
    versions = {name: importlib.metadata.version(name) for name in loaded}
    return {"python": platform.python_version(), **versions}
