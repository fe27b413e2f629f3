"""CACLA behind a slow, noisy sensor, after Zhong, Weber and Wermter (2012): an Elman network
predicts the present state from late readings, and CACLA acts on the prediction.

The predictor never sees the true state. Its target is the reading that arrives `delay` steps later.

python baselines/cacla_predictive.py --env-id RLManip/Docking-v0 --input predicted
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

WINDOW = 30  # steps from an episode's start, through which the predictor is trained
KEPT_EPISODES = 1000
PREDICTOR_BATCH_SIZE = 32  # episodes
PREDICTOR_PERIOD = 3  # steps of each env between the predictor's updates


@dataclass
class Args:
    """Train CACLA on true, delayed or predicted observations."""

    env_id: str = "RLManip/Docking-v0"
    """a registered id, or module:Id to import a module that registers it"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    input: Literal["true", "delayed", "predicted"] = "predicted"
    """what the controller sees, in training and in evaluation"""
    delay: Annotated[int, Range(0, WINDOW - 1)] = 4
    """the sensor's delay, in steps"""
    noise: Annotated[float, Range(0, 1e6)] = 0.01
    """the standard deviation of the sensor's noise"""
    total_timesteps: Count = 60_000
    """env steps to train for"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    num_envs: Annotated[int, Range(1, 65_536)] = 32
    """envs that run side by side"""
    gamma: Fraction = 0.7
    """discount factor"""
    learning_rate: NonNegative = 3e-3
    """Adam's learning rate, for all three networks; it falls linearly to zero"""
    exploration_noise: NonNegative = 0.4
    """the first standard deviation of the Gaussian exploration, for actions in [-1, 1]"""
    end_noise: NonNegative = 0.1
    """the last standard deviation of the exploration"""
    context_size: Annotated[int, Range(1, 4096)] = 48
    """units of the Elman network"""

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
    activation: Literal["elu", "relu", "silu", "tanh"] = "relu"
    """the hidden layers' activation"""
    cuda: bool = False
    """learn on the GPU, if there is one; networks this small are faster on the CPU"""
    torch_deterministic: bool = True
    """use only deterministic cuDNN kernels"""
    run: RunFlags = field(default_factory=lambda: RunFlags(eval_episodes=40))


ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}
NEAR_GOAL = 0.02  # m or rad: at this distance, the heading to the goal has faded to half


def sensor_of(args: Args) -> dict | None:
    return None if args.input == "true" else {"delay": args.delay, "noise": args.noise}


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
    sensor = sensor_of(args)
    if sensor:
        envs = vector.DelayedSensor(envs, **sensor)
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


class Elman(nn.Module):
    """A hidden layer that also reads its own last state, the context. It corrects the reading."""

    def __init__(self, input_size: int, action_size: int, context_size: int):
        super().__init__()
        self.rnn = nn.RNN(input_size + action_size, context_size)
        self.readout = nn.Linear(context_size, input_size)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)

    def forward(self, inputs: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`inputs` is `(time, envs, reading and last action)`. Also returns the last context."""
        contexts, last = self.rnn(inputs, context)
        return inputs[..., : self.readout.out_features] + self.readout(contexts), last


class Agent(nn.Module):
    """CACLA's networks, which act on the sensor's readings as they are."""

    def __init__(self, envs: training.Monitor, args: Args):
        super().__init__()
        self.args = args
        self.space = envs.single_observation_space
        self.to_env = training.ActionScaling(envs.single_action_space)
        input_size = features(training.as_tensors(envs.observation), self.space, args).shape[1]
        action_size = spaces.flatdim(envs.single_action_space)
        self.actor = mlp(input_size, action_size, args, output_gain=0.01)
        self.critic = mlp(input_size, 1, args)
        self.elman = Elman(input_size, action_size, args.context_size)

    def forward(self, observation: Tensors) -> Tensor:
        return self.to_env(self.actor(features(observation, self.space, self.args)))

    def inputs(self, observation: np.ndarray | dict) -> Tensor:
        device = next(self.parameters()).device
        return features(training.as_tensors(observation, device), self.space, self.args)

    def perceive(
        self, reading: Tensor, last_action: Tensor, context: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The state to act on, and the context after it."""
        if self.args.input != "predicted":
            return reading, context
        state, context = self.elman(torch.cat([reading, last_action], dim=1)[None], context)
        return state[0], context


class PredictivePolicy(nn.Module):
    """The agent behind its predictor. The memory is the last action and the context."""

    def __init__(self, agent: Agent):
        super().__init__()
        self.agent = agent

    def forward(
        self, observation: Tensors, memory: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        agent = self.agent
        reading = features(observation, agent.space, agent.args)
        if memory is None:
            memory = empty_memory(agent, reading.shape[0])
        state, context = agent.perceive(reading, *memory)
        action = agent.to_env(agent.actor(state))
        return action, (action.flatten(1).float(), context)


def empty_memory(agent: Agent, num_envs: int) -> tuple[Tensor, Tensor]:
    like = agent.to_env.low
    return like.new_zeros(num_envs, len(like)), like.new_zeros(1, num_envs, agent.args.context_size)


class Episodes(nn.Module):
    """The predictor's inputs in the first `WINDOW` steps of recent episodes. NaN is no step."""

    inputs: Tensor
    column: Tensor  # where each env's present episode is written
    time: Tensor

    def __init__(self, num_envs: int, input_size: int):
        super().__init__()
        count = num_envs * max(KEPT_EPISODES // num_envs, 2)
        self.register_buffer("inputs", torch.full((WINDOW + 1, count, input_size), torch.nan))
        self.register_buffer("column", torch.arange(num_envs))
        self.register_buffer("time", torch.zeros(num_envs, dtype=torch.long))

    def add(self, inputs: Tensor, ended: Tensor) -> None:
        self.inputs[self.time, self.column] = inputs
        self.time = (self.time + 1).clamp(max=WINDOW) * ~ended
        self.column = (self.column + len(ended) * ended) % self.inputs.shape[1]
        self.inputs[:, self.column[ended]] = torch.nan

    def sample(self, count: int) -> Tensor:
        has_begun = self.inputs[0, :, 0].isfinite().float()
        return self.inputs[:WINDOW, torch.multinomial(has_begun + 1e-9, count, replacement=True)]


def prediction_loss(elman: Elman, inputs: Tensor, delay: int) -> Tensor:
    predicted, _ = elman(inputs[: WINDOW - delay].nan_to_num())
    arrived = inputs[delay:, :, : predicted.shape[-1]]
    error = (predicted - arrived.nan_to_num()) * arrived.isfinite()
    return error.abs().sum() / arrived.isfinite().sum().clamp(min=1)


def train(args: Args) -> dict:
    total_steps = args.total_timesteps
    device = training.start_torch(args.seed, args.cuda, args.torch_deterministic)
    envs = make_envs(args, total_steps)
    envs.reset(seed=training.training_seed(args.seed))
    agent = Agent(envs, args).to(device)
    episodes = Episodes(args.num_envs, agent.elman.rnn.input_size).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), fused=True)
    last_action, context = empty_memory(agent, args.num_envs)
    predicts = args.input == "predicted"
    policy = PredictivePolicy(agent) if predicts else agent

    state = dict(
        agent=agent,
        episodes=episodes,
        optimizer=optimizer,
        context=context,
        last_action=last_action,
    )
    with training.Run(args, policy, envs, total_steps, state, sensor=sensor_of(args)) as run:
        while envs.steps < total_steps and envs.episodes < (args.total_episodes or math.inf):
            progress = envs.steps / total_steps
            optimizer.param_groups[0]["lr"] = args.learning_rate * (1 - progress)
            noise = float(np.interp(progress, (0, 1), (args.exploration_noise, args.end_noise)))

            reading = agent.inputs(envs.observation)
            predictor_inputs = torch.cat([reading, last_action], dim=1)
            with torch.no_grad():
                inputs, context[:] = agent.perceive(reading, last_action, context)
            mean = agent.actor(inputs)
            action = mean.detach() + noise * torch.randn_like(mean)
            action = action.clamp(agent.to_env.low, agent.to_env.high)
            env_action = agent.to_env(action)
            _, reward, terminated, truncated, _ = envs.step(env_action.cpu().numpy())
            last_action[:] = env_action.flatten(1)

            # CACLA: the critic learns by TD(0), and the actor moves towards actions that beat it.
            with torch.no_grad():
                next_inputs, _ = agent.perceive(agent.inputs(envs.outcome), last_action, context)
                discount = args.gamma * inputs.new_tensor(~terminated)
                target = inputs.new_tensor(reward) + discount * agent.critic(next_inputs).squeeze(1)
            error = target - agent.critic(inputs).squeeze(1)
            losses = {
                "losses/value_loss": error.square().mean(),
                "losses/policy_loss": ((error > 0) * (action - mean).square().sum(1)).mean(),
            }
            if predicts:
                ended = torch.as_tensor(terminated | truncated, device=device)
                episodes.add(predictor_inputs, ended)
                context[:, ended] = 0
                last_action[ended] = 0
                if envs.steps % (PREDICTOR_PERIOD * args.num_envs) == 0:
                    sample = episodes.sample(PREDICTOR_BATCH_SIZE)
                    losses["losses/prediction_loss"] = prediction_loss(
                        agent.elman, sample, args.delay
                    )
            optimizer.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            optimizer.step()

            run.log(losses)
            run.end_iteration()
        return run.finish()


if __name__ == "__main__":
    training.main(train, Args)
