"""Saves all that a run needs to go on, as arrays and JSON in one safetensors file."""

import collections
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rlmanip.errors import UsageError, one_line
from rlmanip.files import write_atomically

FORMAT_VERSION = 1
_KEY = "rlmanip_checkpoint"
_DAMAGE = (
    safetensors.SafetensorError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def can_restore(part: Any) -> bool:
    """A part must be one that can be changed in place, unlike a number."""
    if isinstance(part, np.generic):
        return False
    is_container = isinstance(part, list | dict | collections.deque | np.random.Generator)
    return is_container or any(hasattr(part, name) for name in ("state_dict", "get_state", "shape"))


def save(path: Path, parts: Sequence[Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    tree = _pack([_state_of(part) for part in parts], arrays)
    metadata = {_KEY: json.dumps({"format_version": FORMAT_VERSION, "parts": tree})}
    write_atomically(path, lambda to: safetensors.numpy.save_file(arrays, to, metadata))


class Reader:
    """Hands a checkpoint's states to the parts, in the order of saving. Nothing in it is run."""

    def __init__(self, path: Path):
        self._path = path
        with self._explained(), safetensors.safe_open(path, "numpy") as file:
            content = json.loads((file.metadata() or {})[_KEY])
            if content["format_version"] > FORMAT_VERSION:
                raise UsageError(f"{path} has a checkpoint format that needs a newer RLManip")
            self._states = collections.deque(_unpack(content["parts"], file))

    def restore(self, parts: Sequence[Any]) -> None:
        with self._explained():
            for part in parts:
                if not self._states:
                    raise ValueError("it holds fewer parts than the script keeps")
                _restore(part, self._states.popleft())

    def finish(self, last_parts: Sequence[Any]) -> None:
        """Restore the run's own `last_parts`, which 0.1.0 left out if `keep` came late."""
        if self._states:
            self.restore(last_parts)
        with self._explained():
            if self._states:
                raise ValueError("it holds more parts than the script keeps")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except _DAMAGE as error:
            raise UsageError(
                f"{self._path} is damaged, or not a checkpoint of this run: {one_line(error)}. "
                "Move it away to start the run again."
            ) from None


def _state_of(part: Any) -> Any:
    if hasattr(part, "state_dict"):
        return part.state_dict()
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if isinstance(part, dict):
        return {key: _state_of(item) for key, item in part.items()}
    if isinstance(part, list | collections.deque):
        return [_state_of(item) for item in part]
    return part.get_state() if hasattr(part, "get_state") else part


def _restore(part: Any, state: Any) -> Any:
    """In place where that can be done, since an optimiser may hold the part too. Returns it."""
    if not can_restore(part):
        return state
    if hasattr(part, "state_dict"):
        part.load_state_dict(state)
    elif isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif hasattr(part, "get_state"):
        part.set_state(state)
    elif hasattr(part, "shape"):
        if part.shape != state.shape:
            raise ValueError(f"an array has the shape {state.shape}, not {part.shape}")
        (part if isinstance(part, np.ndarray) else part.detach())[...] = state
    elif isinstance(part, dict):
        items = {key: _restore(part.get(key), saved) for key, saved in state.items()}
        part.clear()
        part.update(items)
    else:
        members = list(map(_restore, part, state)) if len(part) == len(state) else state
        part.clear()
        part.extend(members)
    return part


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
