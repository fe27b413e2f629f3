"""Networks that a researcher might try, and a small script that trains any of them."""

import dataclasses

import gymnasium
import torch
from gymnasium import spaces
from torch import nn

from rlmanip import training

WIDTH = 8


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Attention(nn.MultiheadAttention):
    def forward(self, tokens):
        return super().forward(tokens, tokens, tokens)[0]


def reshaped(shape, layer):
    return nn.Sequential(nn.Unflatten(1, shape), layer, nn.Flatten())


# Each maps rows of WIDTH numbers to such rows.
BLOCKS = {
    "gelu": nn.GELU,
    "layer norm": lambda: nn.LayerNorm(WIDTH),
    "rms norm": lambda: nn.RMSNorm(WIDTH),
    "batch norm": lambda: nn.BatchNorm1d(WIDTH),
    "dropout": lambda: nn.Dropout(0.3),
    "residual": lambda: Residual(nn.Linear(WIDTH, WIDTH), nn.Mish()),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(WIDTH, WIDTH)),
    "conv1d": lambda: reshaped((2, 4), nn.Conv1d(2, 2, 3, padding=1)),
    "conv2d": lambda: reshaped((2, 2, 2), nn.Conv2d(2, 2, 3, padding=1)),
    "attention": lambda: reshaped((2, 4), Attention(4, 2, batch_first=True)),
    "transformer": lambda: reshaped((2, 4), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)),
    "dynamo only": lambda: Apply(torch.expm1),
}
CORES = {
    "lstm": lambda: nn.LSTM(WIDTH, WIDTH, num_layers=2),
    "gru": lambda: nn.GRU(WIDTH, WIDTH),
    "lstm cell": lambda: nn.LSTMCell(WIDTH, WIDTH),
}


class Network(nn.Module):
    """It ignores the achieved goal, and reads the head camera if there is one."""

    def __init__(self, envs, names):
        super().__init__()
        self.eye = nn.Sequential(nn.Conv2d(3, 2, 3, stride=2), nn.ReLU(), nn.Flatten())
        self.to_env = training.ActionScaling(envs.single_action_space)
        example = self.features(training.as_tensors(envs.observation))
        blocks = [BLOCKS[name]() for name in names if name in BLOCKS]
        self.body = nn.Sequential(nn.Linear(example.shape[1], WIDTH), *blocks)
        self.head = nn.Linear(WIDTH, spaces.flatdim(envs.single_action_space))

    def features(self, observation):
        parts = [observation["observation"], observation["desired_goal"]]
        if "head_image" in observation:
            parts.append(self.eye(observation["head_image"].permute(0, 3, 1, 2) / 255))
        return torch.cat(parts, dim=1)

    def forward(self, observation):
        return self.to_env(self.head(self.body(self.features(observation))).tanh())


class RecurrentNetwork(Network):
    def __init__(self, envs, names):
        super().__init__(envs, names)
        self.core = CORES[names[-1]]()

    def forward(self, observation, memory=None):
        x = self.body(self.features(observation))
        if isinstance(self.core, nn.LSTMCell):
            memory = self.core(x, memory)
            x = memory[0]
        else:
            outputs, memory = self.core(x[None], memory)
            x = outputs[0]
        return self.to_env(self.head(x).tanh()), memory


def make_network(envs, layers):
    """`layers` has names from BLOCKS, and then perhaps one from CORES, with commas between."""
    names = layers.split(",")
    return (RecurrentNetwork if names[-1] in CORES else Network)(envs, names)


def act(network, observation, memory):
    if isinstance(network, RecurrentNetwork):
        return network(training.as_tensors(observation), memory)
    return network(training.as_tensors(observation)), None


def detached(memory):
    return tuple(map(torch.detach, memory)) if isinstance(memory, tuple) else memory.detach()


@dataclasses.dataclass
class Args:
    env_id: str = "RLManip/FetchReach-v0"
    env_kwargs: training.EnvKwargs = dataclasses.field(default_factory=dict)
    seed: int = 1
    total_timesteps: int = 24
    layers: str = "gelu"
    run: training.RunFlags = dataclasses.field(default_factory=training.RunFlags)


def train(args):
    """Learns to copy noise, which is enough to move every weight."""
    training.start_torch(args.seed)
    envs = training.Monitor(gymnasium.make_vec(training.env_spec(args), 4))
    envs.reset(seed=training.training_seed(args.seed))
    network = make_network(envs, args.layers)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    carried = {"memory": None}
    state = dict(network=network, optimizer=optimizer, carried=carried)
    with training.Run(args, network, envs, args.total_timesteps, state) as run:
        while envs.steps < args.total_timesteps:
            action, memory = act(network, envs.observation, carried["memory"])
            if memory is not None:
                carried["memory"] = detached(memory)
            envs.step(action.detach().numpy())
            optimizer.zero_grad()
            (action - torch.randn_like(action)).square().mean().backward()
            optimizer.step()
            run.end_iteration()
        return run.finish()
