"""Saves all that a run needs to go on, as arrays and JSON in one safetensors file."""

import contextlib
import json
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rlmanip.errors import UsageError
from rlmanip.experiment.folder import write_atomically

FORMAT_VERSION = 1
_KEY = "rlmanip_checkpoint"


def save(path: Path, parts: Sequence[Any]) -> None:
    """A part is an array, tensor, list or NumPy generator, or has `state_dict` or `get_state`."""
    arrays: dict[str, np.ndarray] = {}
    tree = _pack([_state_of(part) for part in parts], arrays)
    metadata = {_KEY: json.dumps({"format_version": FORMAT_VERSION, "parts": tree})}
    write_atomically(path, lambda to: safetensors.numpy.save_file(arrays, to, metadata))


def load(path: Path, parts: Sequence[Any]) -> None:
    """Restore `parts` in place. Nothing in the file is run."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            content = json.loads((file.metadata() or {})[_KEY])
            if content["format_version"] > FORMAT_VERSION:
                raise UsageError(f"{path} has a checkpoint format that needs a newer RLManip")
            states = _unpack(content["parts"], file)
        for part, state in zip(parts, states, strict=True):
            _restore(part, state)
    except UsageError:
        raise
    except (safetensors.SafetensorError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is damaged, or not a checkpoint of this run: {error!r}. "
            "Move it away to start the run again."
        ) from None


@contextlib.contextmanager
def deferred_stop(is_wanted: bool) -> Iterator[list[int]]:
    """Yields a list that gains the number of a Ctrl-C or SIGTERM. A second one acts at once."""
    caught: list[int] = []

    def note(number: int, _: Any) -> None:
        caught.append(number)
        signal.signal(number, before[number])

    may_handle = is_wanted and threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if may_handle else ()
    before: dict[int, Any] = {number: signal.signal(number, note) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _state_of(part: Any) -> Any:
    if hasattr(part, "state_dict"):
        return part.state_dict()
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    return part.get_state() if hasattr(part, "get_state") else part


def _restore(part: Any, state: Any) -> None:
    if hasattr(part, "state_dict"):
        part.load_state_dict(state)
    elif isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif hasattr(part, "get_state"):
        part.set_state(state)
    else:
        part[:] = state


def _pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """As JSON, in which each container is `{kind: content}` and an array is its name."""
    if isinstance(value, Mapping):
        return {"dict": [[_pack(key, arrays), _pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_pack(item, arrays) for item in value]}
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "shape"):
        is_tensor, name = not isinstance(value, np.ndarray), str(len(arrays))
        arrays[name] = np.asarray(value.detach().cpu().numpy() if is_tensor else value, order="C")
        return {"tensor" if is_tensor else "array": name}
    return value


def _unpack(packed: Any, file: Any) -> Any:
    match packed:
        case {"dict": pairs}:
            return {_unpack(key, file): _unpack(item, file) for key, item in pairs}
        case {"list": items}:
            return [_unpack(item, file) for item in items]
        case {"tuple": items}:
            return tuple(_unpack(item, file) for item in items)
        case {"array": name}:
            return file.get_tensor(name)
        case {"tensor": name}:
            import torch  # only runs that use it have saved tensors

            return torch.from_numpy(file.get_tensor(name))
    return packed
