"""Where a run's numbers go as it trains: TensorBoard, and Weights & Biases if asked."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from rlmanip.errors import import_extra
from rlmanip.experiment.flags import RunFlags


class Logs:
    def __init__(self, args: RunFlags, config: Mapping[str, Any], directory: Path, step: int):
        """Anything logged after `step`, by the run that this one resumes, is dropped."""
        self._wandb = None
        if args.track:
            self._wandb = import_extra("wandb", "track").init(
                project=args.wandb_project_name,
                entity=args.wandb_entity,
                name=directory.name,
                dir=directory,
                config=dict(config),
                save_code=True,
            )
            self._wandb.define_metric("*", step_metric="global_step")
        self._writer = EventFileWriter(str(directory), max_queue_size=1000, flush_secs=5)
        if args.resume:
            self._write(step + 1, session_log=SessionLog(status=SessionLog.START))
        rows = "\n".join(f"|{name}|{value}|" for name, value in config.items())
        self._write(0, summary=text_pb("hyperparameters", f"|param|value|\n|-|-|\n{rows}"))

    def scalars(self, step: int, values: Mapping[str, Any]) -> None:
        numbers = {tag: v.item() if hasattr(v, "item") else v for tag, v in values.items()}
        self._write(step, summary=_summary(numbers))
        if self._wandb:
            self._wandb.log({"global_step": step, **numbers})

    def returns(self, returns: Any) -> None:
        """The last evaluation's first returns, indexed by episode as in CleanRL."""
        for episode, value in enumerate(returns[:1000]):
            self._write(episode, summary=_summary({"eval/episodic_return": value}))

    def video(self, step: int, path: Path) -> None:
        if self._wandb:
            video = import_extra("wandb", "track").Video(str(path), format="mp4")
            self._wandb.log({"global_step": step, "videos": video})

    def close(self, failed: bool) -> None:
        self._writer.close()
        if self._wandb:
            self._wandb.finish(exit_code=int(failed))

    def _write(self, step: int, **content: Any) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=step, **content))


def _summary(numbers: Mapping[str, float]) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, simple_value=n) for tag, n in numbers.items()])
