"""One training run: its envs, folder, logs, progress bar and evaluations."""

import contextlib
import dataclasses
import importlib.metadata
import json
import platform
import re
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import gymnasium
from tqdm import tqdm

from rlmanip.experiment import making
from rlmanip.experiment.evaluation import EVALUATION_SEED, Score, evaluate, training_seed
from rlmanip.experiment.flags import RunFlags, UsageError
from rlmanip.experiment.logs import Logs, import_tracking_library
from rlmanip.experiment.plots import plot_learning_curve
from rlmanip.experiment.training_envs import TrainingEnvs
from rlmanip.experiment.video import record_episode
from rlmanip.policy import FILE_NAME, Policy

if TYPE_CHECKING:
    from torch import nn

RESULT_FORMAT_VERSION = 1
_LAST_EVALUATION_ROUNDS = 5
_AIDS = {"reward": "{} reward", "curriculum": "{} curriculum", "episode_steps": "{}-step episodes"}
_LIBRARIES = ("rlmanip", "gymnasium", "mujoco", "numpy", "torch")


class Run(contextlib.ExitStack):
    """A context around training. Flags are checked before anything is written.

    Attributes:
        envs: the training envs, with the aids that the flags ask for.
    """

    def __init__(self, args: RunFlags, steps: int, num_envs: int):
        super().__init__()
        self._args, self._total_steps = args, steps
        self._curve: list[dict[str, Any]] = []
        self._aids = {name: getattr(args, name, None) for name in _AIDS}

        limit = (
            {"max_episode_steps": self._aids["episode_steps"]}
            if self._aids["episode_steps"]
            else {}
        )
        envs = self._closing(making.make_plain(args.env_id, args.env_kwargs | limit, num_envs))
        making.check_kind(envs)
        envs = making.add_aids(envs, self._aids["reward"], self._aids["curriculum"], steps)
        self.envs = TrainingEnvs(envs, training_seed(args.seed), self.log)
        episodes = args.eval_episodes or (200 if making.task_name(args.env_id) else 10)
        self._plain_envs = self._closing(making.make_plain(args.env_id, args.env_kwargs, episodes))
        self._camera = self._make_camera() if args.capture_video else None
        self._hub = import_tracking_library("huggingface_hub") if args.upload_model else None

    def __enter__(self) -> Self:
        self.directory = _claim_directory(self._args)
        self._config = json.loads(json.dumps(dataclasses.asdict(self._args), default=str))
        self._logs = Logs(self._args, self._config, self.directory)
        self.push(lambda failure, *_: self._logs.close(failed=failure is not None))
        aids = [_AIDS[k].format(v) for k, v in self._aids.items() if v not in (None, "none", 0)]
        print(f"Training on {self._args.env_id}. Aids: {', '.join(aids) or 'none'}.")
        self._bar = self.enter_context(tqdm(total=self._total_steps, unit="step", unit_scale=True))
        self._clock_start = time.perf_counter()
        return self

    @property
    def seconds(self) -> float:
        """Time spent training, without evaluations."""
        return time.perf_counter() - self._clock_start

    def log(self, scalars: Mapping[str, Any]) -> None:
        self._logs.scalars(self.envs.steps, scalars)

    def update(self, actor: "nn.Sequential") -> None:
        """Call after each round of learning. It evaluates `actor` when an evaluation is due."""
        steps = self.envs.steps
        self._bar.update(steps - self._bar.n)
        self.log({"charts/SPS": steps / self.seconds})
        due = (len(self._curve) + 1) * self._total_steps / self._args.evaluations
        if due <= steps < self._total_steps:
            self._evaluate(actor, rounds=1)

    def finish(self, actor: "nn.Sequential") -> dict[str, Any]:
        """Evaluate `actor` once more, fill the run folder, and return the result."""
        score = self._evaluate(actor, _LAST_EVALUATION_ROUNDS)
        self._bar.close()
        self._logs.returns(score.returns)
        last = self._curve[-1]
        result = {
            "format_version": RESULT_FORMAT_VERSION,
            "env_id": self._args.env_id,
            "env_kwargs": self._args.env_kwargs,
            "seed": self._args.seed,
            "args": self._config,
            "versions": _versions(),
            "steps": last["step"],
            "train_seconds": last["seconds"],
            "success_rate": score.success_rate,
            "mean_return": score.mean_return,
            "curve": self._curve,
        }
        (self.directory / "result.json").write_text(json.dumps(result, indent=1))
        plot_learning_curve(result, self.directory / "learning_curve.png")
        print(
            f"{_describe(score).capitalize()} over {len(score.returns):,} unseen episodes, after "
            f"{last['step']:,} steps and {last['seconds']:.1f} s of training.\n"
            f"Saved to {self.directory}"
        )
        if self._hub:
            name = "/".join(filter(None, (self._args.hf_entity, _plain(self.directory.name)[-96:])))
            repository = self._hub.create_repo(name, private=True).repo_id
            files = [FILE_NAME, "result.json", "learning_curve.png", "videos/*"]
            self._hub.upload_folder(
                repo_id=repository, folder_path=self.directory, allow_patterns=files
            )
        return result

    def _evaluate(self, actor: "nn.Sequential", rounds: int) -> Score:
        seconds, steps, policy = self.seconds, self.envs.steps, self._export(actor)
        if self._args.save_model:  # at every evaluation, so that an interrupted run leaves one
            policy.save(self.directory / "policy.partial")
            (self.directory / "policy.partial").replace(self.directory / FILE_NAME)
        score = evaluate(policy, self._plain_envs, rounds)
        point = {"success_rate": score.success_rate, "mean_return": score.mean_return}
        self._curve.append({"step": steps, "seconds": seconds, **point})
        self.log({f"eval/{name}": value for name, value in point.items() if value is not None})
        self._bar.set_postfix_str(_describe(score))
        if self._camera and (rounds > 1 or len(self._curve).bit_count() == 1):
            path = self.directory / "videos" / f"step-{steps:09}.mp4"
            record_episode(policy, self._camera, EVALUATION_SEED, path)
            self._logs.video(steps, path)
        self._clock_start = time.perf_counter() - seconds
        return score

    def _export(self, actor: "nn.Sequential") -> Policy:
        from rlmanip.experiment.export import export_layers  # loads torch

        envs = self.envs
        return Policy(
            export_layers(actor, envs.observation) + envs.action_layers,
            input_shape=envs.envs.single_observation_space.shape or (envs.observation_size,),
            action_shape=envs.envs.single_action_space.shape or (),
            env_id=self._args.env_id,
            env_kwargs=self._args.env_kwargs,
        )

    def _make_camera(self) -> gymnasium.Env:
        arguments = {**self._args.env_kwargs, "render_mode": "rgb_array"}
        arguments.pop("num_threads", None)
        try:
            env = self._closing(gymnasium.make(making.find_spec(self._args.env_id), **arguments))
            env.reset()
            env.render()
        except Exception as error:  # each env fails in its own way; say so before training
            raise UsageError(f"--capture-video cannot render this env: {error}") from None
        return env

    def _closing(self, env: Any) -> Any:
        self.callback(env.close)
        return env


def _claim_directory(args: RunFlags) -> Path:
    name = _plain(f"{args.env_id}__{args.exp_name}__{args.seed}")
    try:
        if args.run_dir is None:
            for stamp in range(int(time.time()), sys.maxsize):
                with contextlib.suppress(FileExistsError):
                    (directory := Path("runs", f"{name}__{stamp}")).mkdir(parents=True)
                    return directory
        directory = Path(args.run_dir or "").expanduser()
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the run folder: {error}") from None
    if any(any(directory.glob(pattern)) for pattern in (FILE_NAME, "result.json", "events.out.*")):
        raise UsageError(f"{directory} already holds a run; give another --run-dir")
    return directory


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _describe(score: Score) -> str:
    success = "" if score.success_rate is None else f"success rate {score.success_rate:.1%}, "
    return f"{success}mean return {score.mean_return:.1f}"


def _versions() -> dict[str, str]:
    loaded = [name for name in _LIBRARIES if name in sys.modules]
    versions = {name: importlib.metadata.version(name) for name in loaded}
    return {"python": platform.python_version(), **versions}
