"""REINFORCE (Williams, 1992): make each action more likely in proportion to the return after it.

python baselines/reinforce.py --env-id CartPole-v1
python baselines/reinforce.py --env-id RLManip/FetchReach-v0
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from rlmanip.training.envs import task_name
from rlmanip.training.flags import TorchFlags, limited, main, with_defaults
from rlmanip.training.networks import mlp, start_torch
from rlmanip.training.run import Run
from rlmanip.training.training_envs import TrainingEnvs

LONGEST_EPISODE = 10_000  # steps, in an env without a time limit


@dataclass
class Args(TorchFlags):
    """Train REINFORCE. Flags that default to None get their value from the tables below."""

    env_id: str = "CartPole-v1"
    """a registered id, or module:Id; actions may be discrete or continuous"""
    total_timesteps: int | None = limited(None, 1)
    """env steps to learn from"""
    num_envs: int | None = limited(None, 1, 65_536)
    """episodes per update, played side by side"""
    learning_rate: float | None = limited(None, 0)
    """Adam's learning rate"""
    anneal_lr: bool = True
    """lower the learning rate linearly to zero"""
    gamma: float | None = limited(None, 0, 1)
    """discount factor"""
    baseline: bool = True
    """subtract a learned value from each return, which lowers the gradient's variance"""
    norm_adv: bool = True
    """standardise the returns, after the baseline"""
    norm_obs: bool = True
    """standardise the observations"""
    discount_gradient: bool = False
    """weigh step t by gamma^t, as the theory does; it is usually left out"""
    init_log_std: float = limited(-0.7, -10, 3)
    """log of the first noise of continuous actions, which lie in [-1, 1]"""


NETWORK = dict(num_layers=2, hidden_size=64, activation="tanh")
OTHER_ENVS = dict(total_timesteps=300_000, num_envs=16, learning_rate=5e-3, gamma=0.99)
RLMANIP_ENVS = dict(
    total_timesteps=100_000,
    num_envs=128,
    learning_rate=1e-2,
    gamma=0.8,
    reward="staged",
    episode_steps=15,
)


class Agent(nn.Module):
    def __init__(self, envs: TrainingEnvs, args: Any):
        super().__init__()
        self.is_discrete = envs.is_discrete
        self.normalize = nn.BatchNorm1d(envs.observation_size, 1e-3, None, affine=False).eval()
        self.actor = mlp(envs.observation_size, envs.action_size, args, output_gain=0.01)
        self.value = mlp(envs.observation_size, 1, args)
        self.log_std = nn.Parameter(torch.full((envs.action_size,), args.init_log_std))

    def act(self, observation: Tensor) -> Tensor:
        """A draw from `policy`, without the cost of building it."""
        output = self.actor(self.normalize(observation))
        if self.is_discrete:  # the largest of the logits plus Gumbel noise
            return (output - torch.empty_like(output).exponential_().log()).argmax(1)
        return torch.normal(output, self.log_std.exp())

    def policy(self, observation: Tensor) -> Distribution:
        output = self.actor(self.normalize(observation))
        if self.is_discrete:
            return Categorical(logits=output)
        return Independent(Normal(output, self.log_std.exp()), 1)


@torch.no_grad()
def play(agent: Agent, envs: TrainingEnvs, gamma: float) -> list[Tensor]:
    """One episode in each env: every step's observation, action, return and time."""
    envs.reset()
    device, playing = agent.log_std.device, np.ones(envs.num_envs, bool)
    steps: list[tuple[np.ndarray, ...]] = []
    while playing.any() and len(steps) < LONGEST_EPISODE:
        observation = envs.observation
        action = agent.act(torch.as_tensor(observation, device=device)).cpu().numpy()
        reward, _, terminated, truncated = envs.step(action, is_used=playing)
        steps.append((observation, action, reward * playing, playing))
        playing = playing & ~(terminated | truncated)

    observations, actions, returns, played = map(np.array, zip(*steps, strict=True))
    returns = returns.astype(np.float32)
    for time in reversed(range(len(returns) - 1)):
        returns[time] += gamma * returns[time + 1]
    columns = observations[played], actions[played], returns[played], played.nonzero()[0]
    return [torch.as_tensor(column, device=device) for column in columns]


def train(flags: Args) -> dict[str, Any]:
    defaults = RLMANIP_ENVS if task_name(flags.env_id) else OTHER_ENVS
    args: Any = with_defaults(flags, NETWORK | defaults)
    device, run = start_torch(args), Run(args, args.total_timesteps, args.num_envs)
    agent = Agent(run.envs, args).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), fused=True)
    policy = nn.Sequential(agent.normalize, agent.actor)
    run.keep(agent, optimizer)
    with run:
        for progress in run.rounds(policy):
            observation, action, returns, time = play(agent, run.envs, args.gamma)

            advantage, value_loss = returns, torch.zeros((), device=device)
            if args.baseline:  # its unit is the return of a reward of 1 at every step
                scale = 1 / (1 - min(args.gamma, 0.99))
                value = agent.value(agent.normalize(observation)).squeeze(1)
                advantage = returns - scale * value.detach()
                value_loss = (value - returns / scale).square().mean()
            if args.norm_adv:
                advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
            if args.discount_gradient:
                advantage = advantage * args.gamma**time
            policy_loss = -(advantage * agent.policy(observation).log_prob(action)).mean()

            learning_rate = args.learning_rate * (1 - progress if args.anneal_lr else 1)
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.zero_grad()
            (policy_loss + value_loss).backward()
            optimizer.step()
            if args.norm_obs and len(observation) > 1:
                agent.normalize.train()(observation)  # in this mode, it updates its moments
                agent.normalize.eval()
            losses = {"losses/policy_loss": policy_loss, "losses/value_loss": value_loss}
            run.log(losses | {"charts/learning_rate": learning_rate})
        return run.finish(policy)


if __name__ == "__main__":
    main(train, Args)
