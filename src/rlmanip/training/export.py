"""Turns a torch network into the layers of a policy file."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from rlmanip.errors import check_finite
from rlmanip.policy import Layer, Policy
from rlmanip.training.networks import ACTIVATIONS

_NAMES = {kind: name for name, kind in ACTIVATIONS.items()}


def export_layers(network: nn.Sequential, inputs: np.ndarray) -> list[Layer]:
    """The layers of `network`, checked to give its outputs on `inputs`.

    It may hold linear layers, activations, nested `Sequential`s, `Hardtanh`, layer and
    batch norms without weights, a normaliser (any module with `mean`, `std` and `clip`) and an
    Elman predictor (any module with an `rnn` and a `readout`).
    """
    layers = _layers(network)
    exact = copy.deepcopy(network).to("cpu", torch.float64)
    expected = _array(exact(torch.as_tensor(inputs, dtype=torch.float64)))
    check_finite(expected, "the network's outputs")
    outputs = Policy(layers, inputs.shape[1:], expected.shape[1:])(inputs)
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
    if isinstance(module, nn.BatchNorm1d) and not module.affine:
        norm: Any = module
        std = _array((norm.running_var + norm.eps).sqrt())
        return [("standardize", {"mean": _array(norm.running_mean), "std": std})]
    if isinstance(module, nn.Hardtanh):
        return [_clip(module.min_val, module.max_val)]
    if type(module) in _NAMES:
        return [(_NAMES[type(module)], {})]
    if all(hasattr(module, name) for name in ("mean", "std", "clip")):
        moments = {"mean": _array(module.mean), "std": _array(module.std)}
        return [("standardize", moments), _clip(-module.clip, module.clip)]
    if hasattr(module, "rnn") and hasattr(module, "readout"):
        rnn, readout = module.rnn, module.readout
        arrays = {
            "weight": torch.cat([rnn.weight_ih_l0, rnn.weight_hh_l0], dim=1),
            "bias": rnn.bias_ih_l0 + rnn.bias_hh_l0,
            "readout_weight": readout.weight,
            "readout_bias": readout.bias,
        }
        return [("elman", {name: _array(tensor) for name, tensor in arrays.items()})]
    raise TypeError(f"a policy file cannot hold the layer {module}")


def _clip(low: float, high: float) -> Layer:
    return "clip", {"low": np.full(1, low, np.float32), "high": np.full(1, high, np.float32)}


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy().copy()
