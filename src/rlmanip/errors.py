"""The one error that scripts and commands show without a traceback."""

import contextlib
import importlib
import io
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


class UsageError(ValueError):
    """A mistake in flags or files, which the user can mend."""


def check_finite(numbers: Any, name: str) -> None:
    if not np.isfinite(numbers).all():
        raise UsageError(f"training has diverged: {name} are not finite. Lower the learning rate.")


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(error, extra) from None


def missing_extra(error: ModuleNotFoundError, extra: str) -> UsageError:
    return UsageError(f'this needs {error.name}: run pip install "rlmanip[{extra}]"')


def as_command(words: Sequence[str]) -> str:
    """To show for pasting into this system's shell."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Around a program's work: what is no fault of the program ends it with one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an arrow must not stop it on a legacy console
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # such as into `head`, which has seen enough
        _drop_unwritable_output()
        sys.exit(1)
    except (UsageError, OSError) as error:
        _drop_unwritable_output()
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory; lower --buffer-size or --num-envs. {error}")
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _drop_unwritable_output() -> None:
    """Python would try to write it again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
