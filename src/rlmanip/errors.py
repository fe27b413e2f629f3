"""The one error that scripts and commands show without a traceback."""

import contextlib
import importlib
import io
import sys
from collections.abc import Iterator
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


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Around a program's work: a `UsageError` ends it with one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an arrow must not stop it on a legacy console
    try:
        yield
    except UsageError as error:
        sys.exit(f"error: {error}")
