"""Proximal policy optimisation (Schulman et al., 2017) for discrete actions.

python baselines/ppo_discrete.py --env-id CartPole-v1
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlmanip import training
from rlmanip.training import Count, EnvKwargs, Fraction, NonNegative, Range, RunFlags, Seed, Tensors
from rlmanip.wrappers import vector


@dataclass
class Args:
    """Train PPO on an env with discrete actions."""

    env_id: str = "CartPole-v1"
    """a registered id, or module:Id to import a module that registers it"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    total_timesteps: Count = 100_000
    """env steps to train for, rounded up to whole rollouts"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    learning_rate: NonNegative = 2e-3
    """Adam's learning rate"""
    num_envs: Annotated[int, Range(1, 65_536)] = 16
    """envs that run side by side"""
    num_steps: Annotated[int, Range(1, 10**6)] = 64
    """steps of each env per rollout"""
    anneal_lr: bool = True
    """lower the learning rate linearly to zero"""
    gamma: Fraction = 0.99
    """discount factor"""
    gae_lambda: Fraction = 0.95
    """lambda of generalised advantage estimation"""
    num_minibatches: Count = 4
    """minibatches per epoch"""
    update_epochs: Count = 5
    """passes over each rollout"""
    norm_adv: bool = True
    """standardise the advantages"""
    norm_obs: bool = True
    """standardise the networks' inputs"""
    clip_coef: NonNegative = 0.2
    """how far the probability ratio may move"""
    clip_vloss: bool = False
    """clip the value's change by the same amount"""
    ent_coef: Annotated[float, Range(-1, 1)] = 0.01
    """weight of the entropy bonus"""
    vf_coef: NonNegative = 0.5
    """weight of the value loss"""
    max_grad_norm: NonNegative = 0.5
    """the norm that longer gradients are scaled down to"""
    target_kl: NonNegative | None = None
    """end an update early once its KL divergence passes this"""

    aids: bool = True
    """use the four training aids below; if not, only those that you name"""
    reward: Literal["sparse", "dense", "staged"] | None = None
    """the reward to train on, in a goal env; None for the env's own, which evaluation uses"""
    curriculum: Literal["none", "thesis", "adaptive", "reverse"] = "none"
    """easier starts early in training, in an RLManip env; evaluation never has them"""
    episode_steps: Annotated[int, Range(0)] = 0
    """cut training episodes to this length, so that few steps idle at the goal; 0 for whole ones"""
    goal_inputs: Literal["delta", "plain"] = "delta"
    """in a goal env, delta gives the networks the desired minus the achieved goal"""

    sensor_noise: training.Deviations = field(default_factory=dict)
    """noise in training only, by an observation part's name, pattern or unit: m=0.003 rad=0.02"""
    sensor_bias: training.Deviations = field(default_factory=dict)
    """likewise, an error that is drawn once per episode"""

    num_layers: Annotated[int, Range(1, 64)] = 2
    """hidden layers of each network"""
    hidden_size: Annotated[int, Range(1, 8192)] = 64
    """units per hidden layer"""
    activation: Literal["elu", "relu", "silu", "tanh"] = "tanh"
    """the hidden layers' activation"""
    cuda: bool = False
    """learn on the GPU, if there is one; networks this small are faster on the CPU"""
    torch_deterministic: bool = True
    """use only deterministic cuDNN kernels"""
    run: RunFlags = field(default_factory=RunFlags)


ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}
NEAR_GOAL = 0.02  # m or rad: at this distance, the heading to the goal has faded to half


def make_envs(args: Args, total_steps: int) -> training.Monitor:
    limit: dict = {"max_episode_steps": args.episode_steps} if args.episode_steps else {}
    envs = gymnasium.make_vec(training.env_spec(args), args.num_envs, **limit)
    training.check_actions(envs, "discrete")
    training.check_observations(envs)
    if args.curriculum != "none":
        episodes = total_steps / args.num_envs / (training.time_limit(envs) or math.inf)
        fading = max(round(CURRICULUM_PACE[args.curriculum] * episodes), 1)
        envs = vector.StartStateCurriculum(envs, args.curriculum, fading, probability=0.5)
    if args.reward == "staged":
        envs = vector.StagedReward(envs, reach=2, grasp=0.5, move=2, finish=1)
    elif args.reward == "dense":
        envs = vector.DenseReward(envs)
    elif args.reward == "sparse":
        envs = vector.SparseReward(envs)
    if args.sensor_noise or args.sensor_bias:
        envs = vector.SensorNoise(envs, args.sensor_noise, args.sensor_bias)
    return training.Monitor(envs)


def features(observation: Tensors, space: spaces.Space, args: Args) -> Tensor:
    """The networks' inputs, with a row for each observation."""
    if isinstance(observation, Tensor):
        rows = observation.reshape(observation.shape[0], -1)
        if isinstance(space, spaces.Discrete):  # one-hot
            rows = rows == int(space.start) + torch.arange(int(space.n), device=rows.device)
        return rows.float()
    state = observation["observation"]
    goal = observation["desired_goal"]
    if args.goal_inputs == "plain":
        return torch.cat([state, goal, observation["achieved_goal"]], dim=1)
    delta = goal - observation["achieved_goal"]
    heading = delta / (delta.square().sum(1, keepdim=True).sqrt() + NEAR_GOAL)
    return torch.cat([state, goal, delta, heading], dim=1)


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(inputs: int, outputs: int, args: Args, output_gain: float = 1.0) -> nn.Sequential:
    network = nn.Sequential()
    for _ in range(args.num_layers):
        network.append(linear(inputs, args.hidden_size))
        network.append(ACTIVATIONS[args.activation]())
        inputs = args.hidden_size
    return network.append(linear(inputs, outputs, output_gain))


def update_moments(normalize: nn.BatchNorm1d, batch: Tensor) -> None:
    normalize.train()(batch)
    normalize.eval()


class Agent(nn.Module):
    """A softmax policy and a critic. Both read standardised inputs, and the critic predicts
    standardised returns, so that no setting depends on the env's units.
    """

    def __init__(self, envs: training.Monitor, args: Args):
        super().__init__()
        self.args = args
        self.space = envs.single_observation_space
        self.to_env = training.ActionScaling(envs.single_action_space)
        input_size = features(training.as_tensors(envs.observation), self.space, args).shape[1]
        action_size = spaces.flatdim(envs.single_action_space)
        self.normalize = nn.BatchNorm1d(input_size, eps=1e-3, momentum=None, affine=False).eval()
        self.returns = nn.BatchNorm1d(1, eps=1e-8, momentum=None, affine=False).eval()
        self.actor = mlp(input_size, action_size, args, output_gain=0.01)
        self.critic = mlp(input_size, 1, args, output_gain=0.1)

    def forward(self, observation: Tensors) -> Tensor:
        """The deterministic policy, which is evaluated and saved."""
        inputs = self.normalize(features(observation, self.space, self.args))
        return self.to_env(self.actor(inputs).argmax(1))

    def inputs(self, observation: np.ndarray | dict) -> Tensor:
        device = next(self.parameters()).device
        return features(training.as_tensors(observation, device), self.space, self.args)

    def value(self, inputs: Tensor) -> Tensor:
        std = self.returns.get_buffer("running_var").sqrt()
        return self.critic(inputs).squeeze(1) * std + self.returns.get_buffer("running_mean")

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        return logits.log_softmax(1).gather(1, action[:, None]).squeeze(1)


class Rollout(NamedTuple):
    """Tensors of shape `(num_steps, num_envs, ...)`."""

    inputs: Tensor
    action: Tensor
    reward: Tensor
    next_inputs: Tensor
    terminated: Tensor
    truncated: Tensor


class Batch(NamedTuple):
    """A row for each step of a rollout. Inputs and values are standardised."""

    inputs: Tensor
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value: Tensor
    value_target: Tensor


@torch.no_grad()
def collect(agent: Agent, envs: training.Monitor, num_steps: int) -> Rollout:
    steps = []
    inputs = agent.inputs(envs.observation)
    # The largest of the logits plus Gumbel noise is a draw from their softmax.
    shape = (num_steps, envs.num_envs, spaces.flatdim(envs.single_action_space))
    for noise in -torch.empty(shape).exponential_().log().to(inputs):
        action = (agent.actor(agent.normalize(inputs)) + noise).argmax(1)
        observation, *results, _ = envs.step(agent.to_env(action).cpu().numpy())
        reward, terminated, truncated = inputs.new_tensor(np.array(results))
        next_inputs = agent.inputs(envs.outcome)  # at an episode's end, not the next one's start
        steps.append(Rollout(inputs, action, reward, next_inputs, terminated, truncated))
        inputs = next_inputs if observation is envs.outcome else agent.inputs(observation)
    return Rollout(*map(torch.stack, zip(*steps, strict=True)))


def estimate_advantages(
    rollout: Rollout, value: Tensor, next_value: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimation. A time limit ends the sum, but not the value."""
    advantage = rollout.reward + gamma * (1 - rollout.terminated) * next_value - value
    carry = gamma * gae_lambda * (1 - rollout.terminated) * (1 - rollout.truncated)
    for step in reversed(range(len(advantage) - 1)):
        advantage[step] += carry[step] * advantage[step + 1]
    return advantage


@torch.no_grad()
def prepare(agent: Agent, rollout: Rollout, gamma: float, args: Args) -> Batch:
    inputs = agent.normalize(rollout.inputs.flatten(0, 1))
    next_inputs = agent.normalize(rollout.next_inputs.flatten(0, 1))
    value = agent.value(inputs).view_as(rollout.reward)
    next_value = agent.value(next_inputs).view_as(rollout.reward)
    advantage = estimate_advantages(rollout, value, next_value, gamma, args.gae_lambda)
    returns = (advantage + value).reshape(-1, 1)
    update_moments(agent.returns, returns)
    advantage = advantage.flatten()
    if args.norm_adv:
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    action = rollout.action.flatten(0, 1)
    log_prob = agent.log_prob(agent.actor(inputs), action)
    value = agent.returns(value.reshape(-1, 1))
    return Batch(inputs, action, log_prob, advantage, value, agent.returns(returns))


def update(agent: Agent, optimizer: torch.optim.Optimizer, batch: Batch, args: Args) -> dict:
    parameters = list(agent.parameters())
    clip = args.clip_coef
    for _ in range(args.update_epochs):
        order = torch.randperm(len(batch.inputs), device=batch.inputs.device)
        for rows in order.tensor_split(args.num_minibatches):
            old = Batch(*(column.index_select(0, rows) for column in batch))
            logits = agent.actor(old.inputs)
            log_ratio = agent.log_prob(logits, old.action) - old.log_prob
            ratio = log_ratio.exp()
            clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
            policy_loss = -torch.min(old.advantage * ratio, old.advantage * clipped_ratio).mean()

            value = agent.critic(old.inputs)
            error = (value - old.value_target).square()
            if args.clip_vloss:
                clipped_value = value.clamp(old.value - clip, old.value + clip)
                error = torch.max(error, (clipped_value - old.value_target).square())
            value_loss = 0.5 * error.mean()

            entropy = -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
            actor_loss = policy_loss - args.ent_coef * entropy
            optimizer.zero_grad()
            (actor_loss + args.vf_coef * value_loss).backward()
            nn.utils.clip_grad_norm_(parameters, args.max_grad_norm, foreach=True)
            optimizer.step()

        approx_kl = (ratio - 1 - log_ratio).mean()
        if args.target_kl is not None and approx_kl > args.target_kl:
            break

    unexplained = (batch.value_target - batch.value).var() / batch.value_target.var()
    return {
        "losses/value_loss": value_loss,
        "losses/policy_loss": policy_loss,
        "losses/entropy": entropy,
        "losses/old_approx_kl": -log_ratio.mean(),
        "losses/approx_kl": approx_kl,
        "losses/clipfrac": ((ratio - 1).abs() > clip).float().mean(),
        "losses/explained_variance": 1 - unexplained,
    }


def train(args: Args) -> dict:
    batch_size = args.num_envs * args.num_steps
    if not 2 * args.num_minibatches <= batch_size <= 10**7:
        raise training.UsageError(
            "--num-envs x --num-steps must be from 2 x --num-minibatches to 10^7"
        )
    total_steps = math.ceil(args.total_timesteps / batch_size) * batch_size

    device = training.start_torch(args.seed, args.cuda, args.torch_deterministic)
    envs = make_envs(args, total_steps)
    envs.reset(seed=training.training_seed(args.seed))
    agent = Agent(envs, args).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), eps=1e-5, fused=True)

    state = dict(agent=agent, optimizer=optimizer)
    with training.Run(args, agent, envs, total_steps, state) as run:
        while envs.steps < total_steps and envs.episodes < (args.total_episodes or math.inf):
            progress = envs.steps / total_steps
            learning_rate = args.learning_rate * (1 - progress if args.anneal_lr else 1)
            optimizer.param_groups[0]["lr"] = learning_rate

            rollout = collect(agent, envs, args.num_steps)
            losses = update(agent, optimizer, prepare(agent, rollout, args.gamma, args), args)
            if args.norm_obs:  # last, so that the update saw the inputs that the actions came from
                update_moments(agent.normalize, rollout.inputs.flatten(0, 1))

            run.log(losses | {"charts/learning_rate": learning_rate})
            run.end_iteration()
        return run.finish()


if __name__ == "__main__":
    training.main(train, Args)
