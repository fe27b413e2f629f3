"""REINFORCE (Williams, 1992): make each action more likely in proportion to the return after it.

python baselines/reinforce.py --env-id CartPole-v1
python baselines/reinforce.py --env-id RLManip/FetchReach-v0
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from rlmanip import training
from rlmanip.training import Count, EnvKwargs, Fraction, NonNegative, Range, RunFlags, Seed, Tensors
from rlmanip.wrappers import vector


@dataclass
class Args:
    """Train REINFORCE, on discrete or continuous actions. RLManip tasks have a preset."""

    env_id: str = "CartPole-v1"
    """a registered id, or module:Id to import a module that registers it"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    total_timesteps: Count = 300_000
    """env steps to learn from"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    num_envs: Annotated[int, Range(1, 65_536)] = 16
    """episodes per update, played side by side"""
    learning_rate: NonNegative = 5e-3
    """Adam's learning rate"""
    anneal_lr: bool = True
    """lower the learning rate linearly to zero"""
    gamma: Fraction = 0.99
    """discount factor"""
    baseline: bool = True
    """subtract a learned value from each return, which lowers the gradient's variance"""
    norm_adv: bool = True
    """standardise the returns, after the baseline"""
    norm_obs: bool = True
    """standardise the networks' inputs"""
    discount_gradient: bool = False
    """weigh step t by gamma^t, as the theory does; it is usually left out"""
    init_log_std: Annotated[float, Range(-10, 3)] = -0.7
    """log of the first noise of continuous actions, which lie in [-1, 1]"""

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

    action_delay: training.DelaySteps = 0
    """steps by which actions arrive late, or a range to draw from; evaluation has no delay"""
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


RLMANIP_TASKS = Args(
    total_timesteps=100_000,
    num_envs=128,
    learning_rate=1e-2,
    gamma=0.8,
    reward="staged",
    episode_steps=15,
)

ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}
NEAR_GOAL = 0.02  # m or rad: at this distance, the heading to the goal has faded to half
LONGEST_EPISODE = 10_000  # steps, in an env without a time limit


def defaults_for(args: Args, env: training.EnvInfo) -> Args:
    return RLMANIP_TASKS if env.is_task else Args()


def make_envs(args: Args, total_steps: int) -> training.Monitor:
    limit: dict = {"max_episode_steps": args.episode_steps} if args.episode_steps else {}
    envs = gymnasium.make_vec(training.env_spec(args), args.num_envs, **limit)
    training.check_actions(envs, "any")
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
    if args.action_delay:
        envs = vector.ActionDelay(envs, args.action_delay)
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
    def __init__(self, envs: training.Monitor, args: Args):
        super().__init__()
        self.args = args
        self.space = envs.single_observation_space
        self.to_env = training.ActionScaling(envs.single_action_space)
        input_size = features(training.as_tensors(envs.observation), self.space, args).shape[1]
        action_size = spaces.flatdim(envs.single_action_space)
        self.is_discrete = isinstance(envs.single_action_space, spaces.Discrete)
        self.normalize = nn.BatchNorm1d(input_size, eps=1e-3, momentum=None, affine=False).eval()
        self.actor = mlp(input_size, action_size, args, output_gain=0.01)
        self.value = mlp(input_size, 1, args)
        self.log_std = nn.Parameter(torch.full((action_size,), float(args.init_log_std)))

    def forward(self, observation: Tensors) -> Tensor:
        """The deterministic policy, which is evaluated and saved."""
        output = self.actor(self.normalize(features(observation, self.space, self.args)))
        return self.to_env(output.argmax(1) if self.is_discrete else output)

    def inputs(self, observation: np.ndarray | dict) -> Tensor:
        device = next(self.parameters()).device
        return features(training.as_tensors(observation, device), self.space, self.args)

    def distribution(self, inputs: Tensor) -> Distribution:
        output = self.actor(self.normalize(inputs))
        if self.is_discrete:
            return Categorical(logits=output)
        return Independent(Normal(output, self.log_std.exp()), 1)

    def sample(self, inputs: Tensor) -> Tensor:
        """A draw from `distribution`, without the cost of building it."""
        output = self.actor(self.normalize(inputs))
        if self.is_discrete:  # the largest of the logits plus Gumbel noise
            return (output - torch.empty_like(output).exponential_().log()).argmax(1)
        return torch.normal(output, self.log_std.exp())


class Batch(NamedTuple):
    """A row for each step of some whole episodes."""

    inputs: Tensor
    action: Tensor
    returns: Tensor
    time: Tensor  # within the episode


@torch.no_grad()
def play(agent: Agent, envs: training.Monitor, gamma: float) -> Batch:
    """One episode in each env."""
    observation, _ = envs.reset()
    is_playing = np.ones(envs.num_envs, bool)
    inputs, actions, rewards, masks = [], [], [], []
    for _ in range(LONGEST_EPISODE):
        inputs.append(agent.inputs(observation))
        actions.append(agent.sample(inputs[-1]))
        env_action = agent.to_env(actions[-1]).cpu().numpy()
        observation, reward, terminated, truncated, _ = envs.step(env_action, counted=is_playing)
        rewards.append(reward * is_playing)
        masks.append(is_playing)
        is_playing = is_playing & ~(terminated | truncated)
        if not is_playing.any():
            break

    returns = np.array(rewards, np.float32)
    for time in reversed(range(len(returns) - 1)):
        returns[time] += gamma * returns[time + 1]
    device = agent.log_std.device
    played = torch.as_tensor(np.array(masks), device=device)
    return Batch(
        torch.stack(inputs)[played],
        torch.stack(actions)[played],
        torch.as_tensor(returns, device=device)[played],
        played.nonzero()[:, 0],
    )


def losses(agent: Agent, batch: Batch, args: Args) -> tuple[Tensor, Tensor]:
    """The policy's and the baseline's."""
    advantage = batch.returns
    value_loss = batch.returns.new_zeros(())
    if args.baseline:  # its unit is the return of a reward of 1 at every step
        scale = 1 / (1 - min(args.gamma, 0.99))
        value = agent.value(agent.normalize(batch.inputs)).squeeze(1)
        advantage = batch.returns - scale * value.detach()
        value_loss = (value - batch.returns / scale).square().mean()
    if args.norm_adv:
        advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
    if args.discount_gradient:
        advantage = advantage * args.gamma**batch.time
    log_prob = agent.distribution(batch.inputs).log_prob(batch.action)
    return -(advantage * log_prob).mean(), value_loss


def train(args: Args) -> dict:
    total_steps = args.total_timesteps
    device = training.start_torch(args.seed, args.cuda, args.torch_deterministic)
    envs = make_envs(args, total_steps)
    envs.reset(seed=training.training_seed(args.seed))
    agent = Agent(envs, args).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), fused=True)

    state = dict(agent=agent, optimizer=optimizer)
    with training.Run(args, agent, envs, total_steps, state) as run:
        while envs.steps < total_steps and envs.episodes < (args.total_episodes or math.inf):
            progress = envs.steps / total_steps
            learning_rate = args.learning_rate * (1 - progress if args.anneal_lr else 1)
            optimizer.param_groups[0]["lr"] = learning_rate

            batch = play(agent, envs, args.gamma)
            policy_loss, value_loss = losses(agent, batch, args)
            optimizer.zero_grad()
            (policy_loss + value_loss).backward()
            optimizer.step()
            if args.norm_obs and len(batch.inputs) > 1:
                update_moments(agent.normalize, batch.inputs)

            run.log({"losses/policy_loss": policy_loss, "losses/value_loss": value_loss})
            run.log({"charts/learning_rate": learning_rate})
            run.end_iteration()
        return run.finish()


if __name__ == "__main__":
    training.main(train, Args, defaults_for)
