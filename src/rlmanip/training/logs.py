"""Where a run's numbers go as it trains: TensorBoard, and Weights & Biases if asked."""

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from rlmanip.errors import UsageError, import_extra


class Logs:
    """Anything logged after `step`, by a run that this one resumes, is dropped.

    Args:
        tracker: a run of Weights & Biases, or None.
    """

    def __init__(self, directory: Path, config: Mapping[str, Any], step: int, tracker: Any):
        self._tracker = tracker
        self._path = directory / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        # TensorBoard's own writer works in a thread, whose errors nobody can catch.
        self._writer = RecordWriter(self._path.open("wb"))
        self._write(0, file_version="brain.Event:2")
        # Its loader drops old events at a START, but only if it has seen one before.
        self._write(step and step + 1, session_log=SessionLog(status=SessionLog.START))
        rows = "\n".join(f"|{name}|{value}|" for name, value in config.items())
        self._write(0, summary=text_pb("hyperparameters", f"|param|value|\n|-|-|\n{rows}"))

    def scalars(self, step: int, values: Mapping[str, Any]) -> None:
        numbers = {tag: v.item() if hasattr(v, "item") else v for tag, v in values.items()}
        self._write(step, summary=_summary(numbers))
        if self._tracker:
            self._tracker.log({"global_step": step, **numbers})

    def returns(self, returns: Any) -> None:
        """The last evaluation's first returns, indexed by episode as in CleanRL."""
        for episode, value in enumerate(returns[:1000]):
            self._write(episode, summary=_summary({"eval/episodic_return": value}))

    def video(self, step: int, path: Path) -> None:
        if self._tracker:
            video = import_extra("wandb", "track").Video(str(path), format="mp4")
            self._tracker.log({"global_step": step, "videos": video})

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `_write` has said so already
            self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        event = Event(wall_time=time.time(), step=step, **content)
        try:
            self._writer.write(event.SerializeToString())
            self._writer.flush()
        except OSError as error:
            raise UsageError(f"cannot write {self._path}: {error.strerror}") from None


def _summary(numbers: Mapping[str, float]) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, simple_value=n) for tag, n in numbers.items()])
