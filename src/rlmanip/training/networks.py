"""What torch scripts start with: the seed, the device, and a plain network."""

from typing import Any

import torch
from torch import nn

from rlmanip.training.flags import TorchFlags

ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}


def start_torch(args: TorchFlags) -> str:
    """Seed torch, and return the device to learn on."""
    torch.set_num_threads(1)  # more only spin, on the cores that the simulation needs
    torch.manual_seed(args.seed)
    torch.backends.cudnn.deterministic = args.torch_deterministic
    torch.distributions.Distribution.set_default_validate_args(False)
    return "cuda" if args.cuda and torch.cuda.is_available() else "cpu"


class TorchGenerators:
    """Torch's global random state, as a part of a checkpoint."""

    def get_state(self) -> list[torch.Tensor]:
        on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return [torch.get_rng_state(), *on_gpus]

    def set_state(self, state: list[torch.Tensor]) -> None:
        torch.set_rng_state(state[0])
        torch.cuda.set_rng_state_all(state[1 : 1 + torch.cuda.device_count()])


def has_fast_bfloat16(device: str) -> bool:
    """Whether bfloat16 pays. A processor without instructions for it is far slower with it."""
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mlp(
    inputs: int, outputs: int, args: Any, output_gain: float = 1.0, layer_norm: bool = False
) -> nn.Sequential:
    """`args.num_layers` hidden layers of `args.hidden_size` units, orthogonally initialised."""

    def linear(fan_in: int, fan_out: int, gain: float) -> nn.Linear:
        layer = nn.Linear(fan_in, fan_out)
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
        return layer

    network = nn.Sequential()
    for fan_in in [inputs] + [args.hidden_size] * (args.num_layers - 1):
        network.append(linear(fan_in, args.hidden_size, 1.0))
        if layer_norm:
            network.append(nn.LayerNorm(args.hidden_size, elementwise_affine=False))
        network.append(ACTIVATIONS[args.activation]())
    return network.append(linear(args.hidden_size, outputs, output_gain))
