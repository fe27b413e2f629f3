"""Policy files: a list of layers in safetensors. Loading needs no torch and runs no code."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rlmanip import assets
from rlmanip.registration import upgrade_env_kwargs
from rlmanip.vision import see_valve
from rlmanip.wrappers.actions import cast
from rlmanip.wrappers.grids import active_tiles
from rlmanip.wrappers.observations import as_array

FORMAT_VERSION = 1
FILE_NAME = "policy.safetensors"

# The closed set of layers. Each maps `(n, k)` inputs, and the layer's arrays by name, to outputs.
LAYERS: dict[str, Callable[..., np.ndarray]] = {
    # Row by row: one large product would wake BLAS threads, which spin and halve simulation speed.
    "linear": lambda x, weight, bias: (x[:, None] @ weight.T)[:, 0] + bias,
    "affine": lambda x, scale, shift: x * scale + shift,
    "standardize": lambda x, mean, std: (x - mean) / std,
    "layer_norm": lambda x: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.maximum(x, np.exp(np.minimum(x, 0)) - 1),
    "silu": lambda x: x * (0.5 + 0.5 * np.tanh(0.5 * x)),
    "tanh": np.tanh,
    "one_hot": lambda x, states: (x == states).astype(np.float32),
    "tiles": active_tiles,
    "lookup": lambda x, table: table[x.astype(np.int64)].sum(1),
    "argmax": lambda x: x.argmax(1)[:, None],
}

_DAMAGE = (
    safetensors.SafetensorError,
    json.JSONDecodeError,
    AttributeError,
    LookupError,
    TypeError,
)

Layer = tuple[str, dict[str, np.ndarray]]


def apply_layers(layers: list[Layer], x: np.ndarray) -> np.ndarray:
    for kind, arrays in layers:
        x = LAYERS[kind](x, **arrays)
    return x


@dataclass
class Policy:
    """A function from a raw observation, single or batched, to the deterministic action.

    Attributes:
        input_shape: of one observation, as one array: a goal dict is flattened.
        action_shape: of one action.
        sensor: the arguments of the `DelayedSensor` that it was trained behind, if any.
        action_dtype: the name of the type of continuous actions, unless that is float32.
    """

    layers: list[Layer]
    input_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    env_id: str = ""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    sensor: dict[str, Any] | None = None
    action_dtype: str | None = None
    _memory: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    @property
    def has_memory(self) -> bool:
        return any(kind == "elman" for kind, _ in self.layers)

    @property
    def num_states(self) -> int | None:
        """How many numbered states it tells apart, if those are its inputs."""
        kind, arrays = self.layers[0]
        if kind == "lookup":
            return len(arrays["table"])
        return arrays["states"].size if kind == "one_hot" else None

    def reset(self) -> None:
        """Call at an episode's start. Only an "elman" layer has anything to forget."""
        self._memory.clear()

    def __call__(self, observation: Any) -> np.ndarray:
        layers = self.layers
        if layers[0][0] == "valve_estimator":
            (_, arrays), *layers = layers
            if isinstance(observation, Mapping) and "head_image" in observation:
                observation = see_valve(observation, arrays)
        elif isinstance(observation, Mapping) and "achieved_goal" not in observation:
            raise ValueError(
                f"this policy, trained on {self.env_id}, cannot read {list(observation)}"
            )
        x = as_array(observation)
        batch_shape = x.shape[: x.ndim - len(self.input_shape)]
        if x.shape != batch_shape + self.input_shape:
            raise ValueError(
                f"this policy, trained on {self.env_id}, reads inputs of shape "
                f"{self.input_shape}; the observation gives {x.shape}"
            )
        x = x.reshape(-1, int(np.prod(self.input_shape)))
        for kind, arrays in layers:
            x = self._predict(x, **arrays) if kind == "elman" else LAYERS[kind](x, **arrays)
        if self.action_dtype:
            x = cast(x, self.action_dtype)
        if self._memory:
            self._memory["action"] = x.astype(np.float32)
        return x.reshape(batch_shape + self.action_shape)[()]

    def _predict(
        self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, **readout: np.ndarray
    ) -> np.ndarray:
        """An Elman network's correction of a late reading, from the last action and a context."""
        linear, memory = LAYERS["linear"], self._memory
        if len(memory.get("context", ())) != len(x):
            memory["context"] = np.zeros((len(x), len(bias)), np.float32)
            memory["action"] = np.zeros((len(x), int(np.prod(self.action_shape))), np.float32)
        inputs = np.hstack([x, memory["action"], memory["context"]])
        memory["context"] = context = np.tanh(linear(inputs, weight, bias))
        return x + linear(context, readout["readout_weight"], readout["readout_bias"])

    def save(self, path: Path) -> None:
        description = {
            "format_version": FORMAT_VERSION,
            "env_id": self.env_id,
            "env_kwargs": self.env_kwargs,
            "sensor": self.sensor,
            "input_shape": self.input_shape,
            "action_shape": self.action_shape,
            "action_dtype": self.action_dtype,
            "layers": [{"kind": kind, "arrays": list(arrays)} for kind, arrays in self.layers],
        }
        tensors = {
            f"{index}.{name}": np.ascontiguousarray(array)
            for index, (_, arrays) in enumerate(self.layers)
            for name, array in arrays.items()
        }
        path.write_bytes(safetensors.numpy.save(tensors, {"rlmanip": json.dumps(description)}))


def shipped_path(name: str) -> Path:
    """Of the trained policy for an id without its namespace, such as "FetchValve-v0"."""
    return assets.DIRECTORY / "policies" / f"{name}.safetensors"


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Load a policy file, the one in a run folder, or the one that ships for an env id."""
    if built_in := re.fullmatch(r"(?:rlmanip:)?RLManip/(\w+?)(?:Dense)?(-v\d+)", str(path)):
        path = shipped_path("".join(built_in.groups()))
        if not path.is_file():
            names = ", ".join(sorted(each.stem for each in path.parent.iterdir()))
            raise FileNotFoundError(f"no policy ships for {built_in[0]}, only for {names}")
    path = Path(path).expanduser()
    if path.is_dir():
        path /= FILE_NAME
    if not path.is_file():
        raise FileNotFoundError(f"there is no policy file at {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["rlmanip"])
            if description["format_version"] > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has policy format {description['format_version']}, and this RLManip "
                    f"reads up to {FORMAT_VERSION}: upgrade RLManip"
                )
            layers = [
                (layer["kind"], {name: file.get_tensor(f"{i}.{name}") for name in layer["arrays"]})
                for i, layer in enumerate(description["layers"])
            ]
        shapes = tuple(description["input_shape"]), tuple(description["action_shape"])
        policy = Policy(
            layers,
            *shapes,
            built_in[0].removeprefix("rlmanip:") if built_in else description["env_id"],
            upgrade_env_kwargs(description["env_id"], description["env_kwargs"]),
            description.get("sensor"),
            description.get("action_dtype"),
        )
        _check_finite(layers, path)
        policy(np.zeros(policy.input_shape))  # unknown layers and missing arrays fail here
        policy.reset()
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged or not an RLManip policy file: {error!r}") from None
    return policy


def _check_finite(layers: list[Layer], path: Path) -> None:
    for index, (kind, arrays) in enumerate(layers):
        for name, array in arrays.items():
            is_sound = ~np.isnan(array) if kind == "clip" else np.isfinite(array)
            if not is_sound.all():
                raise ValueError(f"{path} is damaged: the {name} of layer {index} is not finite")
