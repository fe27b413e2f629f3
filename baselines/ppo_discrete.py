"""Proximal policy optimisation (Schulman et al., 2017) for discrete actions.

python baselines/ppo_discrete.py --env-id CartPole-v1
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlmanip.errors import UsageError
from rlmanip.training.flags import TorchFlags, limited, main, with_defaults
from rlmanip.training.networks import mlp, start_torch
from rlmanip.training.run import Run
from rlmanip.training.training_envs import TrainingEnvs


@dataclass
class Args(TorchFlags):
    """Train PPO on an env with discrete actions."""

    env_id: str = "CartPole-v1"
    """a registered id, or module:Id to import a module that registers it"""
    total_timesteps: int = limited(100_000, 1)
    """env steps to train for, rounded up to whole rollouts"""
    learning_rate: float = limited(2e-3, 0)
    """Adam's learning rate"""
    num_envs: int = limited(16, 1, 65_536)
    """envs that run side by side"""
    num_steps: int = limited(64, 1, 1_000_000)
    """steps of each env per rollout"""
    anneal_lr: bool = True
    """lower the learning rate linearly to zero"""
    gamma: float = limited(0.99, 0, 1)
    """discount factor"""
    gae_lambda: float = limited(0.95, 0, 1)
    """lambda of generalised advantage estimation"""
    num_minibatches: int = limited(4, 1)
    """minibatches per epoch"""
    update_epochs: int = limited(5, 1)
    """passes over each rollout"""
    norm_adv: bool = True
    """standardise the advantages"""
    norm_obs: bool = True
    """standardise the observations"""
    clip_coef: float = limited(0.2, 0)
    """how far the probability ratio may move"""
    clip_vloss: bool = False
    """clip the value's change by the same amount"""
    ent_coef: float = limited(0.01, -1, 1)
    """weight of the entropy bonus"""
    vf_coef: float = limited(0.5, 0)
    """weight of the value loss"""
    max_grad_norm: float = limited(0.5, 0)
    """longest gradient allowed"""
    target_kl: float | None = limited(None, 0)
    """end an update early once the policy has moved this far"""


NETWORK = dict(num_layers=2, hidden_size=64, activation="tanh")


class Agent(nn.Module):
    """Both networks read standardised observations, and the critic predicts standardised
    returns, so that no setting depends on the env's units.
    """

    def __init__(self, envs: TrainingEnvs, args: Args):
        super().__init__()
        self.normalize = nn.BatchNorm1d(envs.observation_size, 1e-3, None, affine=False).eval()
        self.returns: Any = nn.BatchNorm1d(1, 1e-8, None, affine=False).eval()
        self.actor = mlp(envs.observation_size, envs.action_size, args, output_gain=0.01)
        self.critic = mlp(envs.observation_size, 1, args, output_gain=0.1)

    def value(self, observation: Tensor) -> Tensor:
        standard = self.critic(self.normalize(observation)).squeeze(1)
        return standard * self.returns.running_var.sqrt() + self.returns.running_mean


@torch.no_grad()
def collect(agent: Agent, envs: TrainingEnvs, args: Args, device: str) -> list[Tensor]:
    """A rollout's observations, actions, advantages and values, flat."""
    steps = []
    # The largest of the logits plus Gumbel noise is a draw from their softmax.
    noises = -torch.empty(args.num_steps, envs.num_envs, envs.action_size).exponential_().log()
    for noise in noises:
        observation = envs.observation
        logits = agent.actor(agent.normalize(torch.as_tensor(observation, device=device)))
        action = (logits.cpu() + noise).argmax(1).numpy()
        steps.append((observation, action, *envs.step(action)))
    columns = (torch.as_tensor(np.concatenate(c), device=device) for c in zip(*steps, strict=True))
    observations, actions, rewards, next_observations, terminated, truncated = columns

    # Generalised advantage estimation. A time limit ends the sum, but not the value.
    values = agent.value(observations)
    errors = rewards.float() + args.gamma * ~terminated * agent.value(next_observations) - values
    advantages = errors.view(args.num_steps, -1)
    carry = args.gamma * args.gae_lambda * ~(terminated | truncated).view_as(advantages)
    for step in reversed(range(args.num_steps - 1)):
        advantages[step] += carry[step] * advantages[step + 1]
    return [observations, actions, advantages.flatten(), values]


def update(
    agent: Agent, optimizer: torch.optim.Optimizer, rollout: list[Tensor], args: Args
) -> dict[str, Tensor]:
    observations, action, advantage, value = rollout
    with torch.no_grad():
        returns = (advantage + value)[:, None]
        explained_variance = 1 - advantage.var() / returns.var()
        agent.returns.train()(returns)  # in this mode, it updates its moments
        target, old_value = agent.returns.eval()(returns), agent.returns(value[:, None])
        x, action = agent.normalize(observations), action[:, None]
        old_log_prob = agent.actor(x).log_softmax(1).gather(1, action)
        if args.norm_adv:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

    parameters, clip = list(agent.parameters()), args.clip_coef
    samples = x, action, old_log_prob, advantage[:, None], old_value, target
    for _ in range(args.update_epochs):
        order = torch.randperm(len(returns), device=returns.device)
        minibatches = (column[order].tensor_split(args.num_minibatches) for column in samples)
        for x, action, old_log_prob, advantage, old_value, target in zip(*minibatches, strict=True):
            log_probs = agent.actor(x).log_softmax(1)
            log_ratio = log_probs.gather(1, action) - old_log_prob
            ratio = log_ratio.exp()
            clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
            policy_loss = -torch.min(advantage * ratio, advantage * clipped_ratio).mean()
            entropy = -(log_probs.exp() * log_probs).sum(1).mean()

            prediction = agent.critic(x)
            error = (prediction - target).square()
            if args.clip_vloss:
                clipped = prediction.clamp(old_value - clip, old_value + clip)
                error = torch.max(error, (clipped - target).square())
            value_loss = 0.5 * error.mean()

            optimizer.zero_grad()
            (policy_loss - args.ent_coef * entropy + args.vf_coef * value_loss).backward()
            nn.utils.clip_grad_norm_(parameters, args.max_grad_norm, foreach=True)
            optimizer.step()

        approx_kl = (ratio - 1 - log_ratio).mean()
        if args.target_kl is not None and approx_kl > args.target_kl:
            break

    if args.norm_obs:  # last, so that the update saw the inputs that the actions came from
        agent.normalize.train()(observations)
        agent.normalize.eval()
    return {
        "losses/value_loss": value_loss,
        "losses/policy_loss": policy_loss,
        "losses/entropy": entropy,
        "losses/old_approx_kl": -log_ratio.mean(),
        "losses/approx_kl": approx_kl,
        "losses/clipfrac": ((ratio - 1).abs() > clip).float().mean(),
        "losses/explained_variance": explained_variance,
    }


def train(flags: Args) -> dict[str, Any]:
    args = with_defaults(flags, NETWORK)
    batch_size = args.num_envs * args.num_steps
    if not 2 * args.num_minibatches <= batch_size <= 10**7:
        raise UsageError("--num-envs x --num-steps must be from 2 x --num-minibatches to 10^7")
    steps = math.ceil(args.total_timesteps / batch_size) * batch_size

    device, run = start_torch(args), Run(args, steps, args.num_envs, actions="discrete")
    agent = Agent(run.envs, args).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), eps=1e-5, fused=True)
    policy = nn.Sequential(agent.normalize, agent.actor)
    run.keep(agent, optimizer)
    with run:
        for progress in run.rounds(policy):
            learning_rate = args.learning_rate * (1 - progress if args.anneal_lr else 1)
            optimizer.param_groups[0]["lr"] = learning_rate
            losses = update(agent, optimizer, collect(agent, run.envs, args, device), args)
            run.log(losses | {"charts/learning_rate": learning_rate})
        return run.finish(policy)


if __name__ == "__main__":
    main(train, Args)
