"""Policy format 1: a list of layers from a closed set. It holds tables, and 0.1.0's networks.

`xp` is NumPy, or torch while `rlmanip export` traces the layers.
"""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType

import numpy as np
import safetensors.numpy

from rlmanip.policy.base import METADATA_KEY, Observation, Policy, Setting
from rlmanip.policy.valve_estimator import see_valve
from rlmanip.wrappers.actions import cast
from rlmanip.wrappers.grids import active_tiles
from rlmanip.wrappers.observations import as_array

FORMAT_VERSION = 1
type Layer = tuple[str, dict[str, np.ndarray]]  # a kind, and its arrays by name


def _linear(xp: ModuleType, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    # Row by row: one large product would wake BLAS threads, which spin and halve simulation speed.
    return (x[:, None] @ weight.T)[:, 0] + bias


def _layer_norm(xp: ModuleType, x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(1)[:, None]
    return centred / xp.sqrt((centred * centred).mean(1)[:, None] + 1e-5)


# Each maps `(n, k)` inputs and the layer's arrays to outputs.
_KINDS: dict[str, Callable[..., np.ndarray]] = {
    "linear": _linear,
    "layer_norm": _layer_norm,
    "affine": lambda xp, x, scale, shift: x * scale + shift,
    "standardize": lambda xp, x, mean, std: (x - mean) / std,
    "clip": lambda xp, x, low, high: xp.minimum(xp.maximum(x, low), high),
    "relu": lambda xp, x: x.clip(min=0),
    "elu": lambda xp, x: xp.maximum(x, xp.exp(x.clip(max=0)) - 1),
    "silu": lambda xp, x: x * (0.5 + 0.5 * xp.tanh(0.5 * x)),
    "tanh": lambda xp, x: xp.tanh(x),
    "one_hot": lambda xp, x, states: (x == states) * xp.ones_like(x),
    "tiles": lambda xp, x, **grid: active_tiles(x, **grid),
    "lookup": lambda xp, x, table: table[x.astype(np.int64)].sum(1),
    "argmax": lambda xp, x: x.argmax(1)[:, None],
}


def run_layers(
    xp: ModuleType, layers: list[Layer], x: np.ndarray, memory: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The outputs, and the next memory: an Elman layer's last action and context, or nothing."""
    for kind, arrays in layers:
        if kind == "elman":  # it corrects a late reading
            inputs = xp.concat([x, *memory], axis=1)
            context = xp.tanh(_linear(xp, inputs, arrays["weight"], arrays["bias"]))
            x = x + _linear(xp, context, arrays["readout_weight"], arrays["readout_bias"])
        elif kind != "valve_estimator":
            x = _KINDS[kind](xp, x, **arrays)
    return x, [xp.asarray(x, dtype=xp.float32), context] if memory else []


class LayerPolicy(Policy):
    """Its first layer reads the observation as one array, as `FlattenGoal` makes it.

    Args:
        input_shape: of that array.
        action_dtype: the name of the type of continuous actions, unless that is float32.
    """

    def __init__(
        self,
        layers: list[Layer],
        input_shape: tuple[int, ...],
        action_shape: tuple[int, ...],
        setting: Setting,
        action_dtype: str | None = None,
    ):
        super().__init__(setting)
        self.layers = layers
        self.input_shape = input_shape
        self.action_shape = action_shape
        self.action_dtype = action_dtype
        by_kind = dict(layers)
        self.estimator = by_kind.get("valve_estimator")
        self.is_table = "lookup" in by_kind
        self.has_memory = "elman" in by_kind
        self.memory_sizes = []
        if self.has_memory:
            self.memory_sizes = [math.prod(action_shape), len(by_kind["elman"]["bias"])]
        kind, arrays = layers[0]
        states = arrays.get({"lookup": "table", "one_hot": "states"}.get(kind, ""))
        self.num_states = None if states is None else len(states)

    def __call__(self, observation: Observation) -> np.ndarray:
        if isinstance(observation, Mapping) and "achieved_goal" not in observation:
            observation = self._estimate_state(observation)
        x = as_array(observation)
        batch_shape = self._batch_shape(x, self.input_shape)
        x = x.reshape(-1, math.prod(self.input_shape))
        if not self._memory or len(self._memory[0]) != len(x):
            self._memory = [np.zeros((len(x), size), np.float32) for size in self.memory_sizes]
        action, self._memory = run_layers(np, self.layers, x, self._memory)
        action = cast(action, self.action_dtype or action.dtype).copy()
        return action.reshape(batch_shape + self.action_shape)[()]

    def save(self, path: Path) -> None:
        description = {
            "format_version": FORMAT_VERSION,
            **self.setting._asdict(),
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
        path.write_bytes(safetensors.numpy.save(tensors, {METADATA_KEY: json.dumps(description)}))

    def _estimate_state(self, observation: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self.estimator is None or "head_image" not in observation:
            raise ValueError(
                f"this policy, trained on {self.env_id}, cannot read {list(observation)}"
            )
        size = self.estimator["size"][0]
        given = np.shape(observation["head_image"])[-3]
        if given != size:
            raise ValueError(f"this policy reads pictures of {size} pixels, not {given}")
        if np.ndim(observation["observation"]) > 1:
            return see_valve(np, observation, self.estimator)
        batch = {key: np.asarray(value)[None] for key, value in observation.items()}
        return {key: rows[0] for key, rows in see_valve(np, batch, self.estimator).items()}
