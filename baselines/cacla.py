"""CACLA and CACLA+Var (van Hasselt and Wiering, 2007): the continuous actor-critic learning
automaton. When an action turns out better than the critic expected, the actor moves towards it.

python baselines/cacla.py --env-id InvertedPendulum-v5
python baselines/cacla.py --env-id RLManip/FetchValveGrasped-v0 --no-var
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlmanip.training.envs import task_name
from rlmanip.training.flags import TorchFlags, limited, main, with_defaults
from rlmanip.training.networks import mlp, start_torch
from rlmanip.training.run import Run


@dataclass
class Args(TorchFlags):
    """Train CACLA. Flags that default to None get their value from the tables below."""

    env_id: str = "RLManip/FetchReach-v0"
    """a registered id, or module:Id; actions must be continuous"""
    total_timesteps: int | None = limited(None, 1)
    """env steps to train for"""
    num_envs: int | None = limited(None, 1, 65_536)
    """envs that run side by side; each of their joint steps is learned from once"""
    gamma: float | None = limited(None, 0, 1)
    """discount factor"""
    learning_rate: float = limited(3e-3, 0)
    """of the critic, for Adam"""
    policy_lr: float = limited(1e-3, 0)
    """of the actor"""
    anneal_lr: bool = True
    """lower the learning rates linearly to zero"""
    exploration_noise: float = limited(0.4, 0)
    """the first standard deviation of the Gaussian exploration, for actions in [-1, 1]"""
    end_noise: float = limited(0.15, 0)
    """the last"""
    var: bool = True
    """CACLA+Var: repeat the actor's step once for each standard deviation of the TD error"""
    var_rate: float = limited(0.01, 1e-9, 1)
    """how quickly the TD error's running variance follows it"""


NETWORK = dict(num_layers=2, hidden_size=64, activation="silu")
OTHER_ENVS = dict(total_timesteps=250_000, num_envs=32, gamma=0.97)
RLMANIP_ENVS = dict(
    total_timesteps=100_000, num_envs=64, gamma=0.8, reward="staged", episode_steps=25
)


class Agent(nn.Module):
    variance: Tensor  # of the TD error

    def __init__(self, observation_size: int, action_size: int, args: Any):
        super().__init__()
        self.normalize = nn.BatchNorm1d(observation_size, 1e-3, None, affine=False).eval()
        self.actor = mlp(observation_size, action_size, args, output_gain=0.01)
        self.critic = mlp(observation_size, 1, args)
        self.register_buffer("variance", torch.ones(()))


def losses(agent: Agent, mean: Tensor, step: list[Tensor], args: Any) -> tuple[Tensor, Tensor]:
    """The critic's and the actor's, for one step of each env. `mean` is the actor's output."""
    x, action, reward, next_x, terminated = step
    # Scaled so that values are about the size of one reward. A terminal state's is 0.
    scale = 1 - min(args.gamma, 0.99)
    with torch.no_grad():
        target = scale * reward + args.gamma * (1 - terminated) * agent.critic(next_x).squeeze(1)
    error = target - agent.critic(x).squeeze(1)

    with torch.no_grad():
        repeats = (error > 0).float()  # only the error's sign counts: that is CACLA
        if args.var:
            agent.variance.lerp_(error.square().mean(), args.var_rate)
            repeats = (error.relu() / (agent.variance.sqrt() + 1e-12)).ceil()
    return error.square().mean(), (repeats * (action - mean).square().sum(1)).mean()


def train(flags: Args) -> dict[str, Any]:
    defaults = RLMANIP_ENVS if task_name(flags.env_id) else OTHER_ENVS
    args: Any = with_defaults(flags, NETWORK | defaults)
    device, run = start_torch(args), Run(args, args.total_timesteps, args.num_envs, "continuous")
    envs = run.envs
    agent = Agent(envs.observation_size, envs.action_size, args).to(device)
    groups = [{"params": agent.critic.parameters()}, {"params": agent.actor.parameters()}]
    optimizer = torch.optim.Adam(groups, fused=True)
    policy = nn.Sequential(agent.normalize, agent.actor)
    run.keep(agent, optimizer)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    low, high = tensor(envs.action_bounds)
    with run:
        for progress in run.rounds(policy):
            decay = 1 - progress if args.anneal_lr else 1
            optimizer.param_groups[0]["lr"] = args.learning_rate * decay
            optimizer.param_groups[1]["lr"] = args.policy_lr * decay
            noise = float(np.interp(progress, (0, 1), (args.exploration_noise, args.end_noise)))

            seen = []
            for _ in range(16):
                seen.append(tensor(envs.observation))
                x = agent.normalize(seen[-1])
                mean = agent.actor(x)
                action = (mean.detach() + noise * torch.randn_like(mean)).clamp(low, high)
                reward, reached, terminated, _ = map(tensor, envs.step(action.cpu().numpy()))
                step = [x, action, reward, agent.normalize(reached), terminated]
                value_loss, policy_loss = losses(agent, mean, step, args)
                optimizer.zero_grad()
                (value_loss + policy_loss).backward()
                optimizer.step()

            agent.normalize.train()(torch.cat(seen))  # in this mode, it updates its moments
            agent.normalize.eval()
            run.log({"losses/value_loss": value_loss, "losses/policy_loss": policy_loss})
        return run.finish(policy)


if __name__ == "__main__":
    main(train, Args)
