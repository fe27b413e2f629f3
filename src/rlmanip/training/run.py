"""One training run: its folder, logs, checkpoints and evaluations. The script owns the loop."""

import contextlib
import sys
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self, SupportsFloat

import numpy as np
from tqdm import tqdm

from rlmanip.errors import UsageError
from rlmanip.files import write_atomically
from rlmanip.policy import FILE_NAME, Setting
from rlmanip.training import checkpoint
from rlmanip.training.envs import describe_env
from rlmanip.training.evaluation import Score, describe_unfinished
from rlmanip.training.evaluator import Evaluator, PolicySource
from rlmanip.training.flags import ScriptArgs, aids_of
from rlmanip.training.imperfections import describe_imperfections
from rlmanip.training.learning_curve import plot_learning_curve
from rlmanip.training.logs import Logs
from rlmanip.training.monitor import Monitor
from rlmanip.training.records import LEARNING_CURVE
from rlmanip.training.run_dir import RunDir
from rlmanip.training.services import start_tracking
from rlmanip.training.signals import Stopped, StopSignals

if TYPE_CHECKING:
    from torch import nn

_MOST_LOGS = 1000
_OWN_PARTS = ("envs", "curve", "seconds", "torch")


class Run(contextlib.ExitStack):
    """A context around a script's loop. With `--resume`, entering it restores `envs` and `state`.

    Args:
        policy: a torch module from the env's observations to its deterministic actions.
        envs: the training envs, already reset. None for a script that takes no steps.
        total_steps: the env steps at which the loop ends.
        state: all else that one iteration hands to the next, by name: modules, optimisers,
            generators, tensors, arrays, lists, dicts, and objects with `get_state`/`set_state`.
        aids: those that the script's flags do not show.
        sensor: the arguments of a `DelayedSensor` to evaluate behind.

    Attributes:
        directory: the run folder.
    """

    def __init__(
        self,
        args: ScriptArgs,
        policy: nn.Module | PolicySource,
        envs: Monitor | None = None,
        total_steps: int = 0,
        state: Mapping[str, object] | None = None,
        aids: Sequence[str] = (),
        sensor: dict | None = None,
    ):
        super().__init__()
        self._args = args
        self._envs = envs
        self._total_steps = total_steps
        self._curve: list[dict] = []
        self._scalars: dict[str, SupportsFloat] = {}
        self._saved_seconds = [0.0]
        self._is_whole = False  # whether the state is that between two iterations
        own_parts = {"envs": envs, "curve": self._curve, "seconds": self._saved_seconds}
        self._parts = own_parts | _checked_state(state or {})
        env = describe_env(args.env_id, args.env_kwargs)
        if not isinstance(policy, PolicySource):
            from rlmanip.training.torch_policy import adapt_module  # loads torch

            policy = adapt_module(policy, envs, env)
        if policy.generators is not None:
            self._parts["torch"] = policy.generators
        self._aids = aids_of(args, env) + list(aids)
        if args.run.init_from:
            self._aids.append("a start from a trained policy")
        setting = Setting(args.env_id, args.env_kwargs, sensor)
        self._evaluator = self.enter_context(Evaluator(policy, setting, env, args.run))

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._open_folder()
            self._open_logs()
            print(f"Training on {self._args.env_id}. Aids: {', '.join(self._aids) or 'none'}.")
            if imperfections := describe_imperfections(self._args):
                print(f"Imperfections, in training but not in its evaluations: {imperfections}")
            total = self._total_steps
            done = min(self._steps, total)
            bar = tqdm(total=total, initial=done, unit="step", unit_scale=True, disable=not total)
            self._bar = self.enter_context(bar)
            self._signals = self.enter_context(StopSignals())
            self.push(self._on_stop)
            self._clock_start = time.perf_counter() - self._saved_seconds[0]
            self._logged_at_step = self._steps
            self._saved_at_time = time.monotonic()
            self._evaluate_if_due()  # a stop may have broken one off
            self._signals.may_wait = self._envs is not None
            undo.pop_all()
        return self

    @property
    def seconds(self) -> float:
        """Time spent training, without evaluations."""
        return time.perf_counter() - self._clock_start

    def log(self, scalars: Mapping[str, SupportsFloat]) -> None:
        """Note the latest values, by tag. They are written at most a thousand times in a run."""
        self._scalars.update(scalars)

    def end_iteration(self) -> None:
        """Write the logs, evaluate and save a checkpoint, each if it is due. Ctrl-C stops here."""
        self._is_whole = True
        self._signals.may_wait = False
        self._signals.check()
        if self._steps - self._logged_at_step >= self._total_steps / _MOST_LOGS:
            self._write_logs()
        self._evaluate_if_due()
        if time.monotonic() - self._saved_at_time >= self._args.run.checkpoint_seconds:
            self._save_checkpoint()
        self._signals.may_wait = True
        self._is_whole = False

    def finish(self, **details: object) -> dict:
        """Evaluate once more, fill the run folder, and return the result, with `details` in it."""
        self._is_whole = self._envs is not None
        self._signals.may_wait = False
        self._signals.check()
        self._write_logs()
        score = self._evaluate(is_last=True)
        self._bar.close()
        self._logs.returns(score.returns)
        last = self._curve[-1]
        result = self._record() | {
            "steps": last["step"],
            "train_seconds": last["seconds"],
            "success_rate": score.success_rate,
            "mean_return": score.mean_return,
            **details,
        }
        if self._envs is not None:
            self._save_checkpoint()  # for training further
            picture = self.directory / LEARNING_CURVE
            write_atomically(picture, lambda to: plot_learning_curve(result, to))
        self._is_whole = False
        self._folder.write_result(result)
        if score.unfinished:
            print(describe_unfinished(score.unfinished, self._evaluator.envs))
        print(
            f"{_describe(score).capitalize()} over {len(score.returns):,} unseen episodes, after "
            f"{last['step']:,} steps and {last['seconds']:.1f} s of training.\n"
            f"Saved to {self.directory}"
        )
        self._folder.upload_if_wanted()
        return result

    @property
    def _steps(self) -> int:
        return 0 if self._envs is None else self._envs.steps

    def _open_folder(self) -> None:
        flags = self._args.run
        if flags.init_from and not flags.resume:  # first, so that a refusal leaves no folder
            self._evaluator.start_from(flags.init_from)
        self._folder = RunDir(self._args, held=self)
        self.directory = self._folder.path
        if self._folder.has_finished:
            print(f"The run in {self.directory} has finished already.")
            print("To train it further, raise --total-timesteps.")
            self._folder.upload_if_wanted()
            sys.exit(0)
        if self._folder.checkpoint.exists():
            checkpoint.load(self._folder.checkpoint, self._parts)
            print(f"Resuming at step {self._steps:,}.")
        elif flags.init_from and flags.resume:
            self._evaluator.start_from(flags.init_from)
        self._folder.write_progress(self._record())

    def _open_logs(self) -> None:
        config = self._folder.config
        tracker = None
        if self._args.run.track:
            tracker = start_tracking(self._args, config, self.directory, self._folder.run_id)

            @self.push
            def finish_tracking(failure: type | None, *_: object) -> None:
                tracker.finish(exit_code=int(failure is not None))

        self._logs = Logs(self.directory, config, self._steps, tracker)
        self.callback(self._logs.close)

    def _save_checkpoint(self) -> None:
        self._saved_seconds[0] = self.seconds
        checkpoint.save(self._folder.checkpoint, self._parts)
        self._saved_at_time = time.monotonic()

    def _on_stop(self, _: object, stop: BaseException | None, __: object) -> None:
        if not isinstance(stop, Stopped):
            return
        if self._is_whole:
            self._save_checkpoint()
        self._bar.close()
        print(f"Stopped. To go on: {self._folder.resume_flags}")

    def _record(self) -> dict:
        return self._folder.record({"aids": self._aids, "curve": self._curve})

    def _write_logs(self) -> None:
        steps = self._logged_at_step = self._steps
        self._bar.update(min(steps, self._total_steps) - self._bar.n)
        charts = {} if self._envs is None else self._envs.take_charts()
        self._logs.scalars(steps, {**self._scalars, **charts, "charts/SPS": steps / self.seconds})
        self._scalars = {}

    def _evaluate_if_due(self) -> None:
        """When the steps pass a multiple of the interval. `finish` makes the last evaluation."""
        if self._steps >= self._total_steps:
            return
        interval = self._total_steps / self._args.run.evaluations
        last_step = self._curve[-1]["step"] if self._curve else 0
        if self._steps // interval > last_step // interval:
            self._evaluate(is_last=False)
            self._folder.write_progress(self._record())

    def _evaluate(self, is_last: bool) -> Score:
        seconds = self.seconds
        try:
            policy = self._evaluator.export()
            if self._args.run.save_model:  # each time, so that an interrupted run leaves one
                write_atomically(self.directory / FILE_NAME, policy.save)
            score = self._note_score(self._evaluator.score(policy, is_last), seconds)
            is_power_of_two = len(self._curve).bit_count() == 1
            if self._args.run.capture_video and (is_last or is_power_of_two):
                path = self.directory / "videos" / f"step-{self._steps:09}.mp4"
                self._evaluator.record_video(policy, path)
                self._logs.video(self._steps, path)
        finally:
            self._clock_start = time.perf_counter() - seconds
        return score

    def _note_score(self, score: Score, seconds: float) -> Score:
        """In an env that has reported success once, an evaluation without the flag has none."""
        earlier = [point for point in self._curve if point["step"] != self._steps]
        was_reported = any(point["success_rate"] is not None for point in earlier)
        was_reported |= self._envs is not None and self._envs.reports_success
        if score.successes is None and was_reported:
            score = score._replace(successes=np.zeros(len(score.returns), bool))
        if score.successes is not None:
            earlier = [point | {"success_rate": point["success_rate"] or 0.0} for point in earlier]
        scores = {"success_rate": score.success_rate, "mean_return": score.mean_return}
        self._curve[:] = [*earlier, {"step": self._steps, "seconds": seconds, **scores}]
        tags = {f"eval/{name}": value for name, value in scores.items() if value is not None}
        self._logs.scalars(self._steps, tags)
        self._bar.set_postfix_str(_describe(score))
        return score


def _checked_state(state: Mapping[str, object]) -> dict:
    for name, part in state.items():
        if name in _OWN_PARTS:
            raise UsageError(f"Run saves {name!r} itself: leave it out of state, or rename it")
        if not checkpoint.can_restore(part):
            raise UsageError(f"Run cannot restore {name}={part!r} in place: put it in a dict")
    return dict(state)


def _describe(score: Score) -> str:
    success = "" if score.success_rate is None else f"success rate {score.success_rate:.1%}, "
    return f"{success}mean return {score.mean_return:.4g}"
