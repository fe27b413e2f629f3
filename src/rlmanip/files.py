"""Files that are never left half written, and never take the place of someone else's."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import safetensors

from rlmanip.errors import UsageError

PARTIAL_FILES = ".*.partial*"


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Call `write` with another path, and move that file into place once it is on the disk."""
    with _written_aside(path, write) as partial:
        partial.replace(path)


def write_new(path: Path, write: Callable[[Path], object]) -> Path:
    """Likewise, but if a file has taken the name meanwhile, as `name-2`. Returns the path."""
    free, number = path, 1
    with _written_aside(path, write) as partial:
        while True:
            try:
                free.touch(exist_ok=False)
            except FileExistsError:
                number += 1
                free = path.with_stem(f"{path.stem}-{number}")
            else:
                return partial.replace(free)


def check_can_make(path: Path) -> Path:
    """Before the work that is to fill `path`, so that neither that work nor a file is lost."""
    path = Path(path).expanduser()
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already: give another name, or remove it")
    try:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        with tempfile.TemporaryDirectory(dir=folder) as trial:
            Path(trial, path.name).write_bytes(b"room")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return path


@contextlib.contextmanager
def _written_aside(path: Path, write: Callable[[Path], object]) -> Iterator[Path]:
    # Writers choose a format by the suffix.
    partial = path.with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        usual_mode = partial.stat().st_mode
        write(partial)
        if partial.stat().st_mode != usual_mode:  # safetensors makes its files private
            partial.chmod(usual_mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        yield partial
    except (OSError, safetensors.SafetensorError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise UsageError(f"cannot write {path}: {reason}. Earlier files are whole.") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
