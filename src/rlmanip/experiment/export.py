"""Turns a torch network into the layers of a policy file."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from rlmanip.policy import LAYERS, Layer

_ACTIVATIONS = {nn.ELU: "elu", nn.ReLU: "relu", nn.SiLU: "silu", nn.Tanh: "tanh"}


def export_layers(network: nn.Sequential, inputs: np.ndarray) -> list[Layer]:
    """The layers of `network`, checked to give its outputs on `inputs`.

    It may hold linear layers, the activations above, nested `Sequential`s, and a normaliser:
    any module with `mean`, `std` and `clip`.
    """
    layers = _layers(network)
    outputs = inputs
    for kind, arrays in layers:
        outputs = LAYERS[kind](outputs, **arrays)
    exact = copy.deepcopy(network).to("cpu", torch.float64)
    expected = _array(exact(torch.as_tensor(inputs, dtype=torch.float64)))
    if not np.isfinite(expected).all():
        raise RuntimeError("the network's outputs are not finite: training has diverged")
    if not np.allclose(outputs, expected, rtol=1e-3, atol=1e-3):
        raise RuntimeError("the exported policy does not act as the network does")
    return layers


def _layers(module: Any) -> list[Layer]:
    if isinstance(module, nn.Sequential):
        return [layer for child in module for layer in _layers(child)]
    if isinstance(module, nn.Linear):
        return [("linear", {"weight": _array(module.weight), "bias": _array(module.bias)})]
    if isinstance(module, nn.LayerNorm) and not module.elementwise_affine:
        return [("layer_norm", {})]
    if type(module) in _ACTIVATIONS:
        return [(_ACTIVATIONS[type(module)], {})]
    if all(hasattr(module, name) for name in ("mean", "std", "clip")):
        clip = np.full(1, module.clip, np.float32)
        return [
            ("standardize", {"mean": _array(module.mean), "std": _array(module.std)}),
            ("clip", {"low": -clip, "high": clip}),
        ]
    raise TypeError(f"a policy file cannot hold the layer {module}")


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy().copy()
