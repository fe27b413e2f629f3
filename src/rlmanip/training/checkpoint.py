"""Saves all that a run needs to go on, as arrays and JSON in one safetensors file."""

import collections
import contextlib
import dataclasses
import enum
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import safetensors
import safetensors.numpy

from rlmanip.errors import UsageError, one_line
from rlmanip.files import write_atomically
from rlmanip.training.old_checkpoints import name_parts

FORMAT_VERSION = 2
_KEY = "rlmanip_checkpoint"
_DAMAGE = (
    safetensors.SafetensorError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
_NOT_DATA = (gymnasium.Env, gymnasium.vector.VectorEnv, gymnasium.Space, enum.Enum)


def can_restore(part: object) -> bool:
    """A part must be one that can be changed in place, unlike a number."""
    if isinstance(part, np.generic):
        return False
    is_container = isinstance(part, list | dict | collections.deque | np.random.Generator)
    return is_container or any(hasattr(part, name) for name in ("state_dict", "get_state", "shape"))


class Attributes:
    """An object's numbers and arrays as a part of a checkpoint: a user's wrapper's, say."""

    def __init__(self, owner: object, depth: int = 1):
        self._owner = owner
        self._depth = depth  # of the objects within it that are saved likewise

    def get_state(self) -> dict[str, object]:
        return {name: state_of(part) for name, part in self._parts().items()}

    def set_state(self, state: Mapping[str, object]) -> None:
        parts = self._parts()
        for name, saved in state.items():
            part = parts.get(name)
            is_replaced = isinstance(part, np.ndarray) or saved is None
            restored = saved if is_replaced else restore(part, saved)
            if not isinstance(restored, Attributes):
                vars(self._owner)[name] = restored

    def _parts(self) -> dict[str, object]:
        parts = {}
        for name, value in vars(self._owner).items():
            if isinstance(value, _NOT_DATA) or dataclasses.is_dataclass(value):
                continue
            if _is_data(value):
                parts[name] = value
            elif self._depth and hasattr(value, "__dict__") and not callable(value):
                parts[name] = Attributes(value, self._depth - 1)
        return parts


def save(path: Path, parts: Mapping[str, object]) -> None:
    arrays: dict[str, np.ndarray] = {}
    tree = _pack(state_of(dict(parts)), arrays)
    metadata = {_KEY: json.dumps({"format_version": FORMAT_VERSION, "parts": tree})}
    write_atomically(path, lambda to: safetensors.numpy.save_file(arrays, to, metadata))


def load(path: Path, parts: Mapping[str, object]) -> None:
    """Restore each of `parts` in place. Nothing in the file is run."""
    with _explained(path), safetensors.safe_open(path, "numpy") as file:
        content = json.loads((file.metadata() or {})[_KEY])
        if content["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} has a checkpoint format that needs a newer RLManip")
        states = _unpack(content["parts"], file)
        if content["format_version"] == 1:
            states = name_parts(states, list(parts))
        if states.keys() != parts.keys():
            raise ValueError(f"it holds {list(states)}, and the script keeps {list(parts)}")
        for name, part in parts.items():
            restore(part, states[name])


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except _DAMAGE as error:
        raise UsageError(
            f"{path} is damaged, or not a checkpoint of this run: {one_line(error)}. "
            "Move it away to start the run again."
        ) from None


def _is_data(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_data, [*value, *value.values()]))
    if isinstance(value, list | tuple | collections.deque):
        return all(map(_is_data, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    is_scalar = isinstance(value, int | float | str | None)
    return is_scalar or (can_restore(value) and not isinstance(value, _NOT_DATA))


def state_of(part: Any) -> Any:
    if hasattr(part, "state_dict"):
        return part.state_dict()
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if isinstance(part, dict):
        return {key: state_of(item) for key, item in part.items()}
    if isinstance(part, list | collections.deque):
        return [state_of(item) for item in part]
    return part.get_state() if hasattr(part, "get_state") else part


def restore(part: Any, state: Any) -> Any:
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
        items = {key: restore(part.get(key), saved) for key, saved in state.items()}
        part.clear()
        part.update(items)
    else:
        members = list(map(restore, part, state, strict=True)) if len(part) == len(state) else state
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
    if isinstance(value, np.generic):  # as a Python number, it would promote arrays differently
        return {"scalar": [value.item(), value.dtype.name]}
    if hasattr(value, "shape"):
        is_tensor = not isinstance(value, np.ndarray)
        name = str(len(arrays))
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
        case {"scalar": [number, dtype]}:
            return np.dtype(dtype).type(number)
        case {"array": name}:
            return file.get_tensor(name)
        case {"tensor": name}:
            import torch  # only runs that use it have saved tensors

            return torch.from_numpy(file.get_tensor(name))
    return packed
