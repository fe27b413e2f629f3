"""Proximal policy optimisation (Schulman et al., 2017) for continuous actions.

python baselines/ppo_continuous.py --env-id RLManip/FetchValve-v0
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlmanip.errors import UsageError
from rlmanip.training.envs import task_name
from rlmanip.training.flags import TorchFlags, limited, main, with_defaults
from rlmanip.training.networks import mlp, start_torch
from rlmanip.training.run import Run
from rlmanip.training.training_envs import TrainingEnvs


@dataclass
class Args(TorchFlags):
    """Train PPO. Flags that default to None get their value from the env: see the tables below."""

    total_timesteps: int | None = limited(None, 1)
    """env steps to train for, rounded up to whole rollouts"""
    learning_rate: float | None = limited(None, 0)
    """AdamW's learning rate"""
    num_envs: int | None = limited(None, 1, 65_536)
    """envs that run side by side"""
    num_steps: int | None = limited(None, 1, 1_000_000)
    """steps of each env per rollout"""
    anneal_lr: bool = True
    """lower the learning rate linearly to zero"""
    gamma: float | None = limited(None, 0, 1)
    """discount factor"""
    gae_lambda: float | None = limited(None, 0, 1)
    """lambda of generalised advantage estimation"""
    num_minibatches: int | None = limited(None, 1)
    """minibatches per epoch"""
    update_epochs: int | None = limited(None, 1)
    """passes over each rollout"""
    norm_adv: bool = True
    """standardise the advantages"""
    clip_coef: float = limited(0.2, 0)
    """how far the probability ratio may move"""
    clip_vloss: bool = False
    """clip the value's change by the same amount"""
    ent_coef: float | None = limited(None, -1, 1)
    """weight of the entropy bonus"""
    vf_coef: float = limited(0.5, 0)
    """weight of the value loss"""
    max_grad_norm: float = limited(0.5, 0)
    """longest gradient allowed"""
    target_kl: float | None = limited(None, 0)
    """end an update early once the policy has moved this far"""
    kl_budget: float | None = limited(None, 0)
    """slow the actor while its updates have a larger KL divergence than this; 0 turns that off"""
    initial_gamma: float | None = limited(None, 0, 1)
    """the discount factor rises from this to --gamma: near rewards are the easiest to learn from"""
    weight_decay: float | None = limited(None, 0)
    """AdamW's weight decay"""
    bounds_coef: float = limited(0.02, 0)
    """weight of the penalty on mean actions outside their bounds, where noise would not explore"""
    init_log_std: float | None = limited(None, -10, 3)
    """log of the first exploration noise, for actions in [-1, 1]"""


# fmt: off
OTHER_ENVS = dict(
    total_timesteps=1_000_000, num_envs=16, num_steps=128, num_minibatches=8, update_epochs=10,
    learning_rate=1e-3, kl_budget=0.03, weight_decay=0.01, ent_coef=0.0, init_log_std=-0.3,
    initial_gamma=0.99, gamma=0.99, gae_lambda=0.95, num_layers=2, hidden_size=64,
    activation="silu",
)
RLMANIP_ENVS = dict(
    total_timesteps=500_000, num_envs=128, num_steps=32, num_minibatches=8, update_epochs=6,
    learning_rate=3e-3, kl_budget=0.05, weight_decay=0.05, ent_coef=0.0, init_log_std=-0.4,
    initial_gamma=0.88, gamma=0.96, gae_lambda=0.8, num_layers=3, hidden_size=64,
    activation="silu", reward="staged",
)
BY_TASK: dict[str, dict[str, Any]] = {
    "Valve": dict(total_timesteps=400_000, curriculum="thesis", episode_steps=25),
    "ValveRandomized": dict(total_timesteps=600_000, curriculum="thesis", episode_steps=25),
    "ValveMultiTurn": dict(total_timesteps=800_000, curriculum="thesis", episode_steps=60),
    "ValveGrasped": dict(total_timesteps=150_000, episode_steps=25),
    "Reach": dict(
        total_timesteps=40_000, episode_steps=10, num_steps=10, num_minibatches=2, update_epochs=4,
    ),
    "PickAndPlace": dict(curriculum="reverse", episode_steps=25, update_epochs=3),
    "Push": dict(
        total_timesteps=1_500_000, curriculum="reverse", episode_steps=25, kl_budget=0.07,
        weight_decay=0.1, initial_gamma=0.91, gae_lambda=0.75,
    ),
    "Slide": dict(
        total_timesteps=5_000_000, curriculum="thesis", episode_steps=22, num_envs=256,
        update_epochs=5, learning_rate=2e-3, kl_budget=0.04, ent_coef=0.01, weight_decay=0.03,
        gamma=0.97, gae_lambda=0.85,
    ),
}
# fmt: on


class Normalizer(nn.Module):
    """Standardises with the running moments of all that it has been updated with."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    std: Tensor
    clip = 5.0

    def __init__(self, size: int, least_std: float):
        super().__init__()
        self.least_std = least_std
        self.register_buffer("count", torch.zeros((), dtype=torch.long))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("std", torch.ones(size))

    def update(self, batch: Tensor) -> None:
        self.count += len(batch)
        share, shift = len(batch) / self.count.item(), batch.mean(0) - self.mean
        self.mean += share * shift
        self.variance.lerp_(batch.var(0, correction=0) + (1 - share) * shift**2, share)
        self.std = self.variance.sqrt().clamp(min=self.least_std)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.std).clamp(-self.clip, self.clip)


class Agent(nn.Module):
    """A Gaussian policy and a critic. Both read normalised observations, and the critic
    predicts standardised returns, so that no setting depends on the env's units.
    """

    action_bounds: Tensor

    def __init__(self, envs: TrainingEnvs, args: Any):
        super().__init__()
        observation_size, action_size = envs.observation_size, envs.action_size
        self.register_buffer("action_bounds", torch.tensor(envs.action_bounds), persistent=False)
        # The floor keeps an input that was constant in training from blowing up later.
        self.normalize = Normalizer(observation_size, least_std=0.03)
        self.returns = Normalizer(1, least_std=1e-6)
        self.actor = mlp(observation_size, action_size, args, output_gain=0.01)
        self.critic = mlp(observation_size, 1, args, output_gain=0.1)
        self.log_std = nn.Parameter(torch.full((action_size,), float(args.init_log_std)))

    def value(self, x: Tensor) -> Tensor:
        return self.critic(x).squeeze(-1) * self.returns.std + self.returns.mean

    def log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        """Up to a constant, which cancels in PPO's ratio."""
        noise = (action - mean) / self.log_std.exp()
        return -0.5 * noise.square().sum(-1) - self.log_std.sum()

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum()


class Rollout(NamedTuple):
    """Tensors of shape `(num_steps, num_envs, ...)`."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor
    truncated: Tensor


@torch.no_grad()
def collect(agent: Agent, envs: TrainingEnvs, num_steps: int) -> Rollout:
    device, steps = agent.log_std.device, []
    noises = torch.randn(num_steps, envs.num_envs, envs.action_size, device=device)
    for noise in noises * agent.log_std.exp():
        observation = envs.observation
        mean = agent.actor(agent.normalize(torch.as_tensor(observation, device=device)))
        action = (mean + noise).cpu().numpy()
        steps.append((observation, action, *envs.step(action)))
    columns = (np.array(column, np.float32) for column in zip(*steps, strict=True))
    return Rollout(*(torch.as_tensor(column, device=device) for column in columns))


def estimate_advantages(
    rollout: Rollout, value: Tensor, next_value: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimation. A time limit ends the sum, but not the value."""
    advantage = rollout.reward + gamma * (1 - rollout.terminated) * next_value - value
    carry = gamma * gae_lambda * (1 - rollout.terminated) * (1 - rollout.truncated)
    for step in reversed(range(len(advantage) - 1)):
        advantage[step] += carry[step] * advantage[step + 1]
    return advantage


def update(
    agent: Agent, optimizer: torch.optim.Optimizer, rollout: Rollout, gamma: float, args: Any
) -> dict[str, Tensor]:
    with torch.no_grad():
        x, action = agent.normalize(rollout.observation), rollout.action
        value, next_value = agent.value(x), agent.value(agent.normalize(rollout.next_observation))
        advantage = estimate_advantages(rollout, value, next_value, gamma, args.gae_lambda)
        returns = (advantage + value).reshape(-1, 1)
        explained_variance = 1 - advantage.var() / returns.var()
        agent.returns.update(returns)
        target, old_value = agent.returns(returns), agent.returns(value.reshape(-1, 1))
        x, action, advantage = x.flatten(0, 1), action.flatten(0, 1), advantage.flatten()
        old_log_prob = agent.log_prob(agent.actor(x), action)
        if args.norm_adv:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

    parameters, clip = list(agent.parameters()), args.clip_coef
    samples = x, action, old_log_prob, advantage, old_value, target
    for _ in range(args.update_epochs):
        order = torch.randperm(len(returns), device=returns.device)
        minibatches = (column[order].tensor_split(args.num_minibatches) for column in samples)
        for x, action, old_log_prob, advantage, old_value, target in zip(*minibatches, strict=True):
            mean = agent.actor(x)
            log_ratio = agent.log_prob(mean, action) - old_log_prob
            ratio = log_ratio.exp()
            clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
            policy_loss = -torch.min(advantage * ratio, advantage * clipped_ratio).mean()
            excess = mean - mean.detach().clamp(*agent.action_bounds)
            bounds_loss = excess.square().sum(-1).mean()

            prediction = agent.critic(x)
            error = (prediction - target).square()
            if args.clip_vloss:
                clipped = prediction.clamp(old_value - clip, old_value + clip)
                error = torch.max(error, (clipped - target).square())
            value_loss = 0.5 * error.mean()

            entropy = agent.entropy()
            actor_loss = policy_loss + args.bounds_coef * bounds_loss - args.ent_coef * entropy
            optimizer.zero_grad()
            (actor_loss + args.vf_coef * value_loss).backward()
            nn.utils.clip_grad_norm_(parameters, args.max_grad_norm, foreach=True)
            optimizer.step()

        approx_kl = (ratio - 1 - log_ratio).mean()
        if args.target_kl is not None and approx_kl > args.target_kl:
            break

    # Last, so that the update saw the inputs that the rollout's actions were drawn from.
    agent.normalize.update(rollout.observation.flatten(0, 1))
    losses = {
        "value_loss": value_loss,
        "policy_loss": policy_loss,
        "entropy": entropy,
        "old_approx_kl": -log_ratio.mean(),
        "approx_kl": approx_kl,
        "clipfrac": ((ratio - 1).abs() > clip).float().mean(),
        "explained_variance": explained_variance,
    }
    return {f"losses/{name}": loss.detach() for name, loss in losses.items()}


def train(flags: Args) -> dict[str, Any]:
    task = task_name(flags.env_id)
    args: Any = with_defaults(flags, RLMANIP_ENVS | BY_TASK.get(task, {}) if task else OTHER_ENVS)
    batch_size = args.num_envs * args.num_steps
    if not 2 * args.num_minibatches <= batch_size <= 10**7:
        raise UsageError("--num-envs x --num-steps must be from 2 x --num-minibatches to 10^7")
    steps = math.ceil(args.total_timesteps / batch_size) * batch_size

    device, run = start_torch(args), Run(args, steps, args.num_envs, actions="continuous")
    agent = Agent(run.envs, args).to(device)
    groups: list[dict[str, Any]] = [
        {"params": agent.actor.parameters()},
        {"params": agent.critic.parameters()},
        {"params": [agent.log_std]},
    ]
    optimizer = torch.optim.AdamW(groups, eps=1e-5, weight_decay=args.weight_decay, fused=True)
    policy = nn.Sequential(agent.normalize, agent.actor)
    brake = np.ones(3)  # only the actor's acts: as the noise shrinks, a step moves it further
    run.keep(agent, optimizer, brake)
    with run:
        for progress in run.rounds(policy):
            decay = 1 - progress if args.anneal_lr else 1
            for group, factor in zip(optimizer.param_groups, brake, strict=True):
                group["lr"] = args.learning_rate * decay * factor
            gamma = np.interp(
                progress, (0, 2 / 3), (min(args.initial_gamma, args.gamma), args.gamma)
            )

            rollout = collect(agent, run.envs, args.num_steps)
            losses = update(agent, optimizer, rollout, float(gamma), args)

            if args.kl_budget:
                headroom = args.kl_budget * decay / (losses["losses/approx_kl"].item() + 1e-8)
                brake[0] = min(brake[0] * np.clip(headroom, 0.2, 3) ** 0.2, 1)
            run.log(losses | {"charts/learning_rate": optimizer.param_groups[0]["lr"]})
        return run.finish(policy)


if __name__ == "__main__":
    main(train, Args)
