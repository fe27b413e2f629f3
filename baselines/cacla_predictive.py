"""CACLA behind a slow, noisy sensor, after Zhong, Weber and Wermter (2012): an Elman network
predicts the present state from late readings, and CACLA acts on the prediction.

The predictor never sees the true state. Its target is the reading that arrives `delay` steps later.

python baselines/cacla_predictive.py --env-id RLManip/Docking-v0 --input predicted
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlmanip.training.flags import TorchFlags, limited, main, with_defaults
from rlmanip.training.networks import mlp, start_torch
from rlmanip.training.run import Run

WINDOW = 30  # steps from an episode's start, through which the predictor is trained
MEMORY = 1000  # episodes


@dataclass
class Args(TorchFlags):
    """Train CACLA on true, delayed or predicted observations."""

    env_id: str = "RLManip/Docking-v0"
    """a registered id, or module:Id; actions must be continuous"""
    input: Literal["true", "delayed", "predicted"] = "predicted"
    """what the controller sees, in training and in evaluation"""
    delay: int = limited(4, 0, WINDOW - 1)
    """of the sensor, in steps"""
    noise: float = limited(0.01, 0, 1e6)
    """the standard deviation of the sensor's noise"""
    total_timesteps: int = limited(60_000, 1)
    """env steps to train for"""
    num_envs: int = limited(32, 1, 65_536)
    """envs that run side by side"""
    gamma: float = limited(0.7, 0, 1)
    """discount factor"""
    learning_rate: float = limited(3e-3, 0)
    """of the critic, the actor and the predictor, for Adam; it falls linearly to zero"""
    exploration_noise: float = limited(0.4, 0)
    """the first standard deviation of the Gaussian exploration, for actions in [-1, 1]"""
    end_noise: float = limited(0.1, 0)
    """the last"""
    context_size: int = limited(48, 1, 4096)
    """units of the Elman network"""


NETWORK = dict(num_layers=2, hidden_size=64, activation="relu", eval_episodes=40)


class Elman(nn.Module):
    """A hidden layer that also reads its own last state, the context. It corrects the reading."""

    def __init__(self, observation_size: int, action_size: int, context_size: int):
        super().__init__()
        self.rnn = nn.RNN(observation_size + action_size, context_size)
        self.readout = nn.Linear(context_size, observation_size)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)

    def predict(self, inputs: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`inputs` is `(time, envs, reading and last action)`. Also returns the last context."""
        contexts, last = self.rnn(inputs, context)
        return inputs[..., : self.readout.out_features] + self.readout(contexts), last

    def forward(self, reading: Tensor) -> Tensor:
        """The prediction at an episode's start."""
        inputs = nn.functional.pad(reading, (0, self.rnn.input_size - reading.shape[1]))
        return self.predict(inputs[None])[0][0]


class Episodes(nn.Module):
    """The predictor's inputs in the first `WINDOW` steps of recent episodes. NaN is no step."""

    inputs: Tensor
    column: Tensor  # where each env's present episode is written
    time: Tensor

    def __init__(self, num_envs: int, input_size: int):
        super().__init__()
        count = num_envs * max(MEMORY // num_envs, 2)
        self.register_buffer("inputs", torch.full((WINDOW + 1, count, input_size), torch.nan))
        self.register_buffer("column", torch.arange(num_envs))
        self.register_buffer("time", torch.zeros(num_envs, dtype=torch.long))

    def add(self, inputs: Tensor, ended: Tensor) -> None:
        self.inputs[self.time, self.column] = inputs
        self.time = (self.time + 1).clamp(max=WINDOW) * ~ended
        self.column = (self.column + len(ended) * ended) % self.inputs.shape[1]
        self.inputs[:, self.column[ended]] = torch.nan

    def sample(self, count: int) -> Tensor:
        begun = self.inputs[0, :, 0].isfinite().float()
        return self.inputs[:WINDOW, torch.multinomial(begun + 1e-9, count, replacement=True)]


def prediction_loss(elman: Elman, inputs: Tensor, delay: int) -> Tensor:
    predicted = elman.predict(inputs[: WINDOW - delay].nan_to_num())[0]
    arrived = inputs[delay:, :, : predicted.shape[-1]]
    error = (predicted - arrived.nan_to_num()) * arrived.isfinite()
    return error.abs().sum() / arrived.isfinite().sum().clamp(min=1)


def train(flags: Args) -> dict[str, Any]:
    args = with_defaults(flags, NETWORK)
    sensor = None if args.input == "true" else {"delay": args.delay, "noise": args.noise}
    device = start_torch(args)
    run = Run(args, args.total_timesteps, args.num_envs, "continuous", sensor)
    envs, predicts = run.envs, args.input == "predicted"
    size, action_size = envs.observation_size, envs.action_size
    actor, critic = mlp(size, action_size, args, output_gain=0.01), mlp(size, 1, args)
    elman = Elman(size, action_size, args.context_size)
    episodes = Episodes(args.num_envs, size + action_size)
    networks = nn.ModuleList([actor, critic, elman, episodes]).to(device)
    optimizer = torch.optim.Adam(networks.parameters(), fused=True)
    policy = nn.Sequential(elman, actor) if predicts else actor
    context = torch.zeros(1, args.num_envs, args.context_size, device=device)
    last_action = torch.zeros(args.num_envs, action_size, device=device)
    run.keep(networks, optimizer, context, last_action)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    @torch.no_grad()
    def perceive(reading: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The state to act on, the context after it, and the predictor's inputs."""
        inputs = torch.cat([tensor(reading), last_action], dim=1)
        state, after = elman.predict(inputs[None], context) if predicts else (inputs[None], context)
        return state[0, :, :size], after, inputs

    low, high = tensor(envs.action_bounds)
    with run:
        for progress in run.rounds(policy):
            optimizer.param_groups[0]["lr"] = args.learning_rate * (1 - progress)
            noise = float(np.interp(progress, (0, 1), (args.exploration_noise, args.end_noise)))

            state, context[:], inputs = perceive(envs.observation)
            mean = actor(state)
            action = (mean.detach() + noise * torch.randn_like(mean)).clamp(low, high)
            reward, reading, terminated, truncated = envs.step(action.cpu().numpy())
            last_action[:] = tensor(envs.raw_action).flatten(1)

            # CACLA: the critic learns by TD(0), and the actor moves towards actions that beat it.
            next_value = critic(perceive(reading)[0]).detach().squeeze(1)
            target = tensor(reward) + args.gamma * tensor(~terminated) * next_value
            error = target - critic(state).squeeze(1)
            losses = {
                "losses/value_loss": error.square().mean(),
                "losses/policy_loss": ((error > 0) * (action - mean).square().sum(1)).mean(),
            }
            if predicts:
                ended = torch.as_tensor(terminated | truncated, device=device)
                episodes.add(inputs, ended)
                context[:, ended] = last_action[ended] = 0
                if envs.steps % (3 * args.num_envs) == 0:
                    sample = episodes.sample(32)
                    losses["losses/prediction_loss"] = prediction_loss(elman, sample, args.delay)
            optimizer.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            optimizer.step()
            run.log(losses)
        return run.finish(policy)


if __name__ == "__main__":
    main(train, Args)
