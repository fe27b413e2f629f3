"""CACLA and CACLA+Var (van Hasselt and Wiering, 2007): the continuous actor-critic learning
automaton. When an action turns out better than the critic expected, the actor moves towards it.

python baselines/cacla.py --env-id InvertedPendulum-v5
python baselines/cacla.py --env-id RLManip/FetchValveGrasped-v0 --no-var
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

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
    """Train CACLA. The defaults in the code are for RLManip tasks, and other envs have a preset."""

    env_id: str = "RLManip/FetchReach-v0"
    """a registered id, or module:Id to import a module that registers it"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    total_timesteps: Count = 100_000
    """env steps to train for"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    num_envs: Annotated[int, Range(1, 65_536)] = 64
    """envs that run side by side; each of their joint steps is learned from once"""
    gamma: Fraction = 0.8
    """discount factor"""
    learning_rate: NonNegative = 3e-3
    """the critic's learning rate, for Adam"""
    policy_lr: NonNegative = 1e-3
    """the actor's learning rate"""
    anneal_lr: bool = True
    """lower the learning rates linearly to zero"""
    exploration_noise: NonNegative = 0.4
    """the first standard deviation of the Gaussian exploration, for actions in [-1, 1]"""
    end_noise: NonNegative = 0.15
    """the last standard deviation of the exploration"""
    var: bool = True
    """CACLA+Var: repeat the actor's step once for each standard deviation of the TD error"""
    var_rate: Annotated[float, Range(1e-9, 1)] = 0.01
    """how quickly the TD error's running variance follows it"""

    aids: bool = True
    """use the four training aids below; if not, only those that you name"""
    reward: Literal["sparse", "dense", "staged"] | None = "staged"
    """the reward to train on, in a goal env; None for the env's own, which evaluation uses"""
    curriculum: Literal["none", "thesis", "adaptive", "reverse"] = "none"
    """easier starts early in training, in an RLManip env; evaluation never has them"""
    episode_steps: Annotated[int, Range(0)] = 25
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
    activation: Literal["elu", "relu", "silu", "tanh"] = "silu"
    """the hidden layers' activation"""
    cuda: bool = False
    """learn on the GPU, if there is one; networks this small are faster on the CPU"""
    torch_deterministic: bool = True
    """use only deterministic cuDNN kernels"""
    run: RunFlags = field(default_factory=RunFlags)


OTHER_ENVS = Args(total_timesteps=250_000, num_envs=32, gamma=0.97, reward=None, episode_steps=0)

ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}
NEAR_GOAL = 0.02  # m or rad: at this distance, the heading to the goal has faded to half
STEPS_PER_ITERATION = 16  # between updates of the inputs' moments


def defaults_for(args: Args, env: training.EnvInfo) -> Args:
    return Args() if env.is_task else OTHER_ENVS


def make_envs(args: Args, total_steps: int) -> training.Monitor:
    limit: dict = {"max_episode_steps": args.episode_steps} if args.episode_steps else {}
    envs = gymnasium.make_vec(training.env_spec(args), args.num_envs, **limit)
    training.check_actions(envs, "continuous")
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
    variance: Tensor  # of the TD error

    def __init__(self, envs: training.Monitor, args: Args):
        super().__init__()
        self.args = args
        self.space = envs.single_observation_space
        self.to_env = training.ActionScaling(envs.single_action_space)
        input_size = features(training.as_tensors(envs.observation), self.space, args).shape[1]
        action_size = spaces.flatdim(envs.single_action_space)
        self.normalize = nn.BatchNorm1d(input_size, eps=1e-3, momentum=None, affine=False).eval()
        self.actor = mlp(input_size, action_size, args, output_gain=0.01)
        self.critic = mlp(input_size, 1, args)
        self.register_buffer("variance", torch.ones(()))

    def forward(self, observation: Tensors) -> Tensor:
        """The deterministic policy, which is evaluated and saved."""
        inputs = self.normalize(features(observation, self.space, self.args))
        return self.to_env(self.actor(inputs))

    def inputs(self, observation: np.ndarray | dict) -> Tensor:
        device = next(self.parameters()).device
        return features(training.as_tensors(observation, device), self.space, self.args)


def act(
    agent: Agent, envs: training.Monitor, inputs: Tensor, noise: float, args: Args
) -> tuple[Tensor, Tensor]:
    """Take one step in each env, and return the critic's and the actor's loss for it."""
    mean = agent.actor(inputs)
    action = mean.detach() + noise * torch.randn_like(mean)
    action = action.clamp(agent.to_env.low, agent.to_env.high)
    _, reward, terminated, _, _ = envs.step(agent.to_env(action).cpu().numpy())

    with torch.no_grad():
        next_value = agent.critic(agent.normalize(agent.inputs(envs.outcome))).squeeze(1)
        scale = 1 - min(args.gamma, 0.99)  # so that values are about the size of one reward
        discount = args.gamma * inputs.new_tensor(~terminated)
        target = scale * inputs.new_tensor(reward) + discount * next_value
    error = target - agent.critic(inputs).squeeze(1)

    with torch.no_grad():
        repeats = (error > 0).float()  # only the error's sign counts: that is CACLA
        if args.var:
            agent.variance.lerp_(error.square().mean(), args.var_rate)
            repeats = (error.relu() / (agent.variance.sqrt() + 1e-12)).ceil()
    return error.square().mean(), (repeats * (action - mean).square().sum(1)).mean()


def train(args: Args) -> dict:
    total_steps = args.total_timesteps
    device = training.start_torch(args.seed, args.cuda, args.torch_deterministic)
    envs = make_envs(args, total_steps)
    envs.reset(seed=training.training_seed(args.seed))
    agent = Agent(envs, args).to(device)
    groups = [{"params": agent.critic.parameters()}, {"params": agent.actor.parameters()}]
    optimizer = torch.optim.Adam(groups, fused=True)

    state = dict(agent=agent, optimizer=optimizer)
    with training.Run(args, agent, envs, total_steps, state) as run:
        while envs.steps < total_steps and envs.episodes < (args.total_episodes or math.inf):
            progress = envs.steps / total_steps
            decay = 1 - progress if args.anneal_lr else 1
            optimizer.param_groups[0]["lr"] = args.learning_rate * decay
            optimizer.param_groups[1]["lr"] = args.policy_lr * decay
            noise = float(np.interp(progress, (0, 1), (args.exploration_noise, args.end_noise)))

            inputs = []
            for _ in range(STEPS_PER_ITERATION):
                inputs.append(agent.inputs(envs.observation))
                value_loss, policy_loss = act(agent, envs, agent.normalize(inputs[-1]), noise, args)
                optimizer.zero_grad()
                (value_loss + policy_loss).backward()
                optimizer.step()
            update_moments(agent.normalize, torch.cat(inputs))

            run.log({"losses/value_loss": value_loss, "losses/policy_loss": policy_loss})
            run.end_iteration()
        return run.finish()


if __name__ == "__main__":
    training.main(train, Args, defaults_for)
