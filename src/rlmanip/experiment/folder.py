"""A run's folder: whose it is, and files that are never left half written."""

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors

from rlmanip.errors import UsageError

FORMAT_VERSION = 1
RESULT, PROGRESS, CHECKPOINT = "result.json", "progress.json", "checkpoint.safetensors"
_RUN_FILES = (RESULT, PROGRESS, CHECKPOINT, "policy.safetensors", "events.out.*")
# Flags that do not change what is learned.
FREE_FLAGS = {"run_dir", "resume", "checkpoint_seconds", "threads", "cuda", "capture_video"}
FREE_FLAGS |= {"save_model", "upload_model", "hf_entity"}
FREE_FLAGS |= {"track", "wandb_project_name", "wandb_entity"}


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Call `write` with another path, and move that file into place once it is on the disk."""
    partial = path.with_suffix(".partial" + path.suffix)  # writers choose a format by the suffix
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write(partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(f"cannot write {path}: {error}. What was saved before is whole.") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def check_unused(path: Path) -> Path:
    """Before the work that is to fill `path`, so that neither that work nor a file is lost."""
    path = Path(path).expanduser()
    if path.exists():
        raise UsageError(f"{path} exists already: give another name, or remove it")
    return path


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, lambda to: to.write_text(json.dumps(content, indent=1)))


def read_record(folder: Path) -> dict[str, Any] | None:
    """The result of the run in `folder`, its progress if it is unfinished, or None."""
    path = next((folder / name for name in (RESULT, PROGRESS) if (folder / name).is_file()), None)
    if path is None:
        return None
    try:
        record = json.loads(path.read_bytes())
        version, _, _ = record["format_version"], record["args"]["seed"], record["curve"]
        is_newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged or not from RLManip: {error!r}") from None
    if is_newer:
        raise UsageError(f"{path} has format {version}, which needs a newer RLManip")
    return record


def tidy(folder: Path) -> None:
    """Remove what only an unfinished run needs."""
    for name in (CHECKPOINT, PROGRESS):
        (folder / name).unlink(missing_ok=True)


def plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def claim(config: Mapping[str, Any]) -> Path:
    """Make the folder that the flags ask for. A used one is only given to the run that used it."""
    name = plain(f"{config['env_id']}__{config['exp_name']}__{config['seed']}")
    if config["resume"] and config["run_dir"] is None:
        raise UsageError("--resume needs --run-dir: the folder of the run to go on with")
    try:
        if config["run_dir"] is None:
            for stamp in range(int(time.time()), sys.maxsize):
                with contextlib.suppress(FileExistsError):
                    (folder := Path("runs", f"{name}__{stamp}")).mkdir(parents=True)
                    return folder
        folder = Path(config["run_dir"]).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the run folder: {error}") from None
    if not any(any(folder.glob(pattern)) for pattern in _RUN_FILES):
        return folder
    if not config["resume"] or (record := read_record(folder)) is None:
        raise UsageError(f"{folder} already holds a run; give another --run-dir, or --resume it")
    for flag, value in config.items():
        if flag not in FREE_FLAGS and value != (saved := record["args"].get(flag, value)):
            raise UsageError(
                f"the run in {folder} has --{flag.replace('_', '-')} {saved}, not {value}: "
                "it can only be resumed with its own flags"
            )
    return folder
