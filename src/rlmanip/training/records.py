"""The files of a run folder: their names, its lock, and the records in it."""

import contextlib
import json
import math
import re
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlmanip.errors import UsageError
from rlmanip.files import PARTIAL_FILES, write_atomically
from rlmanip.registration import upgrade_env_kwargs

FORMAT_VERSION = 1
RESULT, PROGRESS, CHECKPOINT = "result.json", "progress.json", "checkpoint.safetensors"
LEARNING_CURVE, GRID = "learning_curve.png", "grid.png"
LOCK = ".lock"
_RUN_FILES = (RESULT, PROGRESS, CHECKPOINT, "policy.safetensors", "events.out.*")
_LOCK_PATIENCE = 3  # seconds, in which a run that was just told to stop has stopped
# Flags that do not change what is learned.
FREE_FLAGS = {"run_dir", "resume", "checkpoint_seconds", "threads", "cuda", "capture_video"}
FREE_FLAGS |= {"save_model", "upload_model", "hf_entity"}
FREE_FLAGS |= {"track", "wandb_project_name", "wandb_entity"}
# Flags that 0.1.0 lacks, with the values that give its behaviour.
ADDED_FLAGS: dict[str, object] = {"aids": True, "goal_inputs": None, "init_from": None}
ADDED_FLAGS |= {"norm_obs": True, "action_delay": 0, "sensor_noise": {}, "sensor_bias": {}}

# What a record's entries must be. A range stands for a number within it.
_NUMBER, _COUNT, _SHARE = (-math.inf, math.inf), (0, sys.float_info.max), (0, 1)
_ANY_RECORD = {"env_id": str, "seed": int, "args": dict, "curve": list}
_ARGS = {"exp_name": str, "env_kwargs": dict}
_SCORES = {"success_rate": _SHARE, "mean_return": _NUMBER}
_POINT = {"step": _COUNT, "seconds": _COUNT, **_SCORES}
_FINISHED = {"steps": _COUNT, "train_seconds": _COUNT, **_SCORES}


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, lambda to: to.write_text(json.dumps(content, indent=1)))


def read_record(folder: Path) -> dict[str, Any] | None:
    """The result of the run in `folder`, its progress if it is unfinished, or None."""
    path = next((folder / name for name in (RESULT, PROGRESS) if (folder / name).is_file()), None)
    if path is None:
        return None
    try:
        record = json.loads(path.read_bytes())
        _check_entries(record, {"format_version": int})
        if record["format_version"] <= FORMAT_VERSION:
            _check_record(record, is_finished=path.name == RESULT)
            args = record["args"]
            args["env_kwargs"] = upgrade_env_kwargs(record["env_id"], args["env_kwargs"])
            return record
    except ValueError as error:
        raise UsageError(f"{path} is damaged or not from RLManip: {error}") from None
    raise UsageError(f"{path} has format {record['format_version']}, which needs a newer RLManip")


def run_to_resume(run_dir: Path | None) -> dict[str, Any]:
    if run_dir is None:
        raise UsageError("--resume needs --run-dir: the folder of the run to go on with")
    record = read_record(Path(run_dir).expanduser())
    if record is None:
        raise UsageError(f"there is no run in {run_dir} to resume. To start one, drop --resume")
    return record


def check_holds_no_run(folder: Path) -> None:
    if any(any(folder.glob(pattern)) for pattern in _RUN_FILES):
        raise UsageError(f"{folder} already holds a run; give another --run-dir, or --resume it")
    for path in (folder / LEARNING_CURVE, folder / GRID):
        if path.exists():
            raise UsageError(f"a run would overwrite {path}: move it, or give another --run-dir")


def tidy(folder: Path) -> None:
    """Remove what only an unfinished run needs."""
    for path in (folder / PROGRESS, *folder.glob(PARTIAL_FILES)):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Windows keeps a file that is open
        (folder / LOCK).unlink()


def plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def make(run_dir: Path | None, name: str) -> Path:
    """The folder that was asked for, or else a new one under runs/."""
    try:
        if run_dir is None:
            for stamp in range(int(time.time()), sys.maxsize):
                with contextlib.suppress(FileExistsError):
                    (folder := Path("runs", f"{plain(name)}__{stamp}")).mkdir(parents=True)
                    return folder
        folder = Path(str(run_dir)).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the run folder: {error}") from None
    return folder


@contextlib.contextmanager
def locked(folder: Path, name: str = LOCK) -> Iterator[None]:
    """The system frees the lock when its process ends, however that ends."""
    import filelock  # slow to load, and only training needs it

    lock = filelock.FileLock(folder / name, _LOCK_PATIENCE)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"{folder} is in use by a run that is still going") from None
    try:
        yield
    finally:
        lock.release()


def _check_record(record: dict[str, Any], is_finished: bool) -> None:
    _check_entries(record, _ANY_RECORD | (_FINISHED if is_finished else {}))
    _check_entries(record["args"], _ARGS)
    if "script" in record:
        _check_entries(record["script"], {"name": str | None, "version": str | None})
    for point in record["curve"]:
        _check_entries(point, _POINT)
    if is_finished and not record["curve"]:
        raise ValueError("its curve is empty")


def _check_entries(entries: object, kinds: Mapping[str, Any]) -> None:
    for name, kind in kinds.items():
        if not isinstance(entries, dict) or name not in entries:
            raise ValueError(f"{name} is missing")
        value = entries[name]
        if isinstance(kind, tuple):
            is_right = isinstance(value, int | float) and kind[0] <= value <= kind[1]
        else:
            is_right = isinstance(value, kind)
        if not is_right and (name, value) != ("success_rate", None):
            raise ValueError(f"{name} cannot be {value!r}")
