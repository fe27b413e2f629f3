"""0.1.0's networks, which policy format 1 holds as layers: to ONNX, and into a torch module."""

import copy

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import Tensor, nn

from rlmanip.policy.layers import LayerPolicy, run_layers
from rlmanip.policy.valve_estimator import see_valve
from rlmanip.training import tracing
from rlmanip.training.torch_utils import Tensors, as_tensors

_SETTLED_COUNT = 100_000  # what a normaliser has seen, so that new data moves it slowly
_SETTLED_BATCHES = 100


class _Layers(nn.Module):
    def __init__(self, policy: LayerPolicy):
        super().__init__()
        self.policy = policy
        self.layers: list = [
            (kind, {name: torch.tensor(values) for name, values in arrays.items()})
            for kind, arrays in policy.layers
        ]

    def forward(self, observation: Tensors) -> Tensor:
        return self._run(observation, [])[0]

    def _run(self, observation: Tensors, memory: list) -> tuple[Tensor, list]:
        x = self._flatten(observation)
        action, memory = run_layers(torch, self.layers, x, memory)
        actions = torch.as_tensor(action).reshape(-1, *self.policy.action_shape)
        if self.policy.action_dtype:
            dtype = getattr(torch, self.policy.action_dtype)
            actions = (actions if dtype.is_floating_point else actions.round()).to(dtype)
        return actions, memory

    def _flatten(self, observation: Tensors) -> Tensor:
        if isinstance(observation, Tensor):
            return observation.reshape(observation.shape[0], -1).float()
        entries: dict = observation
        if self.policy.estimator:
            entries = see_valve(torch, entries, self.layers[0][1])
        delta = entries["desired_goal"] - entries["achieved_goal"]
        heading = delta / (delta.norm(dim=1, keepdim=True) + 0.02)
        return torch.cat([entries["observation"], entries["desired_goal"], delta, heading], dim=1)


class _RecurrentLayers(_Layers):
    def forward(self, observation: Tensors, memory: list | None = None) -> tuple[Tensor, list]:  # type: ignore[override]
        count = self._flatten(observation).shape[0]
        empty = [torch.zeros(count, size) for size in self.policy.memory_sizes]
        return self._run(observation, list(memory or empty))


def to_onnx(policy: LayerPolicy, space: spaces.Space) -> bytes:
    module = _RecurrentLayers(policy) if policy.has_memory else _Layers(policy)
    examples = batch_space(copy.deepcopy(space), 2)
    examples.seed(0)
    observation = as_tensors(examples.sample())
    if isinstance(observation, dict):  # a goal env's bounds lie far beyond its values
        observation = {key: rows.clamp(-1, 1) for key, rows in observation.items()}
    return tracing.trace(module, observation, tracing.describe(policy.setting, space))


def weights_for(
    module: nn.Module, policy: LayerPolicy, observation: Tensors
) -> dict[str, np.ndarray]:
    """The file names no weights, so they go to the layers that act, in the order of their use."""
    saved_linears = [arrays for kind, arrays in policy.layers if kind == "linear"]
    moments = dict(policy.layers).get("standardize")
    used = _layers_in_use(module, observation)
    linears = [name for name, layer in used.items() if isinstance(layer, nn.Linear)]
    weights: dict[str, np.ndarray] = {}
    for name, arrays in zip(linears, saved_linears, strict=False):
        weights |= {f"{name}.{key}": values for key, values in arrays.items()}
    for name, layer in used.items() if moments else ():
        mean, std = moments["mean"], moments["std"]  # type: ignore[index]
        if isinstance(layer, nn.BatchNorm1d):
            state = {"running_mean": mean, "running_var": (std**2 - layer.eps).clip(min=0)}
            state["num_batches_tracked"] = np.array(_SETTLED_BATCHES)
        elif "variance" in dict(layer.named_buffers(recurse=False)):
            state = {
                "mean": mean,
                "std": std,
                "variance": std**2,
                "count": np.array(_SETTLED_COUNT),
            }
        else:
            continue
        weights |= {f"{name}.{key}": values for key, values in state.items()}
    return weights


def _layers_in_use(module: nn.Module, observation: Tensors) -> dict[str, nn.Module]:
    twin = copy.deepcopy(module).cpu().eval()
    names = {layer: name for name, layer in twin.named_modules()}
    used = {}
    for layer in names:
        layer.register_forward_hook(lambda called, *_: used.update({names[called]: called}))
    twin(observation)
    return used
