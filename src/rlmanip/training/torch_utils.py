"""Between torch and the env: seeds, the device, observations as tensors, actions in its units."""

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlmanip.policy.base import Observation
from rlmanip.wrappers.actions import NO_ACTION_BOUND

type Tensors = Tensor | dict[str, Tensor]  # a batch of observations


def start_torch(seed: int, cuda: bool = False, deterministic: bool = True) -> str:
    """Seed torch, and return the device to learn on."""
    torch.set_num_threads(1)  # more only spin, on the cores that the simulation needs
    torch.manual_seed(seed)
    torch.backends.cudnn.deterministic = deterministic
    torch.distributions.Distribution.set_default_validate_args(False)
    return "cuda" if cuda and torch.cuda.is_available() else "cpu"


def has_fast_bfloat16(device: str) -> bool:
    """Whether bfloat16 pays. A processor without instructions for it is far slower with it."""
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def as_tensors(observation: Observation, device: str | torch.device = "cpu") -> Tensors:
    """A batch of observations as a policy reads it. Reals become float32, and a tuple one array."""
    if isinstance(observation, Mapping):
        return {key: _as_tensor(values, device) for key, values in observation.items()}
    if isinstance(observation, tuple):
        observation = np.stack(observation, axis=-1)
    return _as_tensor(np.asarray(observation), device)


def _as_tensor(values: np.ndarray, device: str | torch.device) -> Tensor:
    dtype = torch.float32 if values.dtype.kind == "f" else None
    return torch.as_tensor(values, dtype=dtype, device=device)


class ActionScaling(nn.Module):
    """From a learner's actions to the env's: of its space's shape and type, and within it.

    A learner numbers discrete actions from 0. A continuous entry with two bounds runs from -1 to
    1, and any other keeps the env's units.

    Attributes:
        low, high: the bounds of a continuous action, in the learner's units.
    """

    low: Tensor
    high: Tensor
    scale: Tensor
    shift: Tensor
    limits: Tensor

    def __init__(self, space: spaces.Space):
        super().__init__()
        self.space = space
        self.dtype = torch.from_numpy(np.zeros(0, space.dtype)).dtype
        if not isinstance(space, spaces.Box):
            return
        precision = np.float32 if space.dtype == np.float32 else np.float64
        limits = np.array([space.low.ravel(), space.high.ravel()], precision)
        low = np.where(limits[0] > -NO_ACTION_BOUND, limits[0], -np.inf)
        high = np.where(limits[1] < NO_ACTION_BOUND, limits[1], np.inf)
        is_bounded = np.isfinite(low) & np.isfinite(high)
        with np.errstate(invalid="ignore"):  # of the entries that `where` drops
            scale = np.where(is_bounded, (high - low) / 2, 1)
            # With one bound, learning starts as near to 0 as leaves room to explore.
            shift = np.where(is_bounded, (high + low) / 2, np.clip(0, low + 1, high - 1))
        buffers = {
            "low": np.where(is_bounded, -1, low - shift).astype(np.float32),
            "high": np.where(is_bounded, 1, high - shift).astype(np.float32),
            "scale": scale.astype(precision),
            "shift": shift.astype(precision),
            "limits": limits,
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        if isinstance(self.space, spaces.Discrete):
            return action + int(self.space.start)
        action = (action * self.scale + self.shift).clamp(self.limits[0], self.limits[1])
        if not self.dtype.is_floating_point:
            action = action.round()
        return action.to(self.dtype).reshape(-1, *(self.space.shape or ()))
