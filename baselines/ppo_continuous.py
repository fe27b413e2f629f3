"""Proximal policy optimisation (Schulman et al., 2017) for continuous actions.

python baselines/ppo_continuous.py --env-id RLManip/FetchValve-v0
"""

import math
import re
from dataclasses import dataclass, field, replace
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
    """Train PPO. The defaults in the code are FetchValve's, and other envs have presets."""

    env_id: str = "RLManip/FetchValve-v0"
    """a registered id, or module:Id to import a module that registers it"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    total_timesteps: Count = 135_000
    """env steps to train for, rounded up to whole rollouts"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    learning_rate: NonNegative = 4e-3
    """AdamW's learning rate"""
    num_envs: Annotated[int, Range(1, 65_536)] = 128
    """envs that run side by side"""
    num_steps: Annotated[int, Range(1, 10**6)] = 14
    """steps of each env per rollout"""
    anneal_lr: bool = True
    """lower the learning rate linearly to zero"""
    gamma: Fraction = 0.95
    """discount factor"""
    gae_lambda: Fraction = 0.8
    """lambda of generalised advantage estimation"""
    num_minibatches: Count = 8
    """minibatches per epoch"""
    update_epochs: Count = 3
    """passes over each rollout"""
    norm_adv: bool = True
    """standardise the advantages"""
    norm_obs: bool = True
    """standardise the networks' inputs"""
    clip_coef: NonNegative = 0.3
    """how far the probability ratio may move"""
    clip_vloss: bool = False
    """clip the value's change by the same amount"""
    ent_coef: Annotated[float, Range(-1, 1)] = 0.0
    """weight of the entropy bonus"""
    vf_coef: NonNegative = 0.5
    """weight of the value loss"""
    max_grad_norm: NonNegative | None = None
    """the norm that longer gradients are scaled down to"""
    target_kl: NonNegative | None = None
    """end an update early once its KL divergence passes this"""
    kl_budget: NonNegative = 0.08
    """slow the actor while its updates have a larger KL divergence than this; 0 turns that off"""
    anneal_kl_budget: bool = False
    """lower that budget with the learning rate"""
    std_lr_scale: NonNegative = 0.5
    """the exploration noise's learning rate, as a multiple of the networks' one"""
    lr_hold: Annotated[float, Range(0, 0.99)] = 0.6
    """the share of the run for which the learning rate stays at its top, before it is lowered"""
    adam_beta1: Annotated[float, Range(0, 0.9999)] = 0.8
    """AdamW's momentum"""
    adam_beta2: Annotated[float, Range(0, 0.9999)] = 0.99
    """how slowly AdamW's estimate of the gradient's variance follows it"""
    smoothness_coef: NonNegative = 0.15
    """weight of the penalty on the mean action's change from step to step; it rises from zero"""
    initial_gamma: Fraction = 0.88
    """the discount factor rises from this to --gamma: near rewards are the easiest to learn from"""
    weight_decay: NonNegative = 0.01
    """AdamW's weight decay"""
    bounds_coef: NonNegative = 0.1
    """weight of the penalty on mean actions outside their bounds, where noise would not explore"""
    init_log_std: Annotated[float, Range(-10, 3)] = 0.1
    """log of the first exploration noise, for actions in [-1, 1]"""
    bold_actions: tuple[int, ...] = ()
    """indices of actions whose first noise is 1 instead, such as a real wrist's and fingers'"""

    aids: bool = True
    """use the six training aids below; if not, only those that you name"""
    reward: Literal["sparse", "dense", "staged"] | None = "staged"
    """the reward to train on, in a goal env; None for the env's own, which evaluation uses"""
    curriculum: Literal["none", "thesis", "adaptive", "reverse"] = "thesis"
    """easier starts early in training, in an RLManip env; evaluation never has them"""
    episode_steps: Annotated[int, Range(0)] = 14
    """cut training episodes to this length, so that few steps idle at the goal; 0 for whole ones"""
    goal_inputs: Literal["delta", "plain"] = "delta"
    """in a goal env, delta gives the networks the desired minus the achieved goal"""
    unused_parts: tuple[str, ...] = ()
    """parts of an RLManip env's observation_layout that the networks do not get"""
    contact_coef: NonNegative = 0.0
    """with motors, the reward lost for each 100 N of contact force above --gentle-force"""
    gentle_force: NonNegative = 230.0
    """the contact force that costs nothing, in N; the fingers' own grip counts too"""
    heading_scale: Annotated[float, Range(1e-6)] = 0.2
    """the distance from the goal, in m or rad, at which the heading input has faded to half"""
    stage_weights: tuple[float, float, float, float] = (6.0, 1.0, 1.0, 2.0)
    """the staged reward's weights: reach, grasp, move and finish"""
    help_probability: Fraction = 0.8
    """the share of starts that the curriculum eases at first"""

    action_delay: training.DelaySteps = 0
    """steps by which actions arrive late, or a range to draw from; evaluation has no delay"""
    sensor_noise: training.Deviations = field(default_factory=dict)
    """noise in training only, by an observation part's name, pattern or unit: m=0.003 rad=0.02"""
    sensor_bias: training.Deviations = field(default_factory=dict)
    """likewise, an error that is drawn once per episode"""

    num_layers: Annotated[int, Range(1, 64)] = 3
    """hidden layers of each network"""
    hidden_size: Annotated[int, Range(1, 8192)] = 48
    """units per hidden layer"""
    activation: Literal["elu", "relu", "silu", "tanh"] = "silu"
    """the hidden layers' activation"""
    cuda: bool = False
    """learn on the GPU, if there is one; networks this small are faster on the CPU"""
    torch_deterministic: bool = True
    """use only deterministic cuDNN kernels"""
    run: RunFlags = field(default_factory=lambda: RunFlags(evaluations=10))


# fmt: off
OTHER_VALVES = Args(num_steps=16, episode_steps=16, stage_weights=(4.0, 0.5, 2.0, 2.0))
TABLETOP = Args(  # goals in metres
    num_steps=25, episode_steps=25, hidden_size=64, heading_scale=0.05,
    stage_weights=(2.0, 0.5, 2.0, 1.0), curriculum="reverse", help_probability=0.5,
)
LONG_RUN = replace(  # nearer to the usual PPO, which is steadier over millions of steps
    TABLETOP, learning_rate=3e-3, lr_hold=0.0, adam_beta1=0.9, adam_beta2=0.999, num_steps=32,
    clip_coef=0.2, max_grad_norm=0.5, anneal_kl_budget=True, std_lr_scale=1.0, bounds_coef=0.02,
    init_log_std=-0.4, smoothness_coef=0.0, heading_scale=0.02,
)
PRESETS = {
    "RLManip/FetchValve-v0": Args(),
    "RLManip/FetchValveRandomized-v0": Args(  # with these, it also turns the held-out valves
        total_timesteps=400_000, num_steps=25, episode_steps=25, weight_decay=0.1, lr_hold=0.3,
        heading_scale=0.15,
    ),
    "RLManip/FetchValveMultiTurn-v0": replace(
        OTHER_VALVES, total_timesteps=320_000, num_steps=32, episode_steps=60, gamma=0.96,
    ),
    "RLManip/FetchValveGrasped-v0": replace(
        OTHER_VALVES, total_timesteps=60_000, curriculum="none", smoothness_coef=0.5,
    ),
    "RLManip/FetchReach-v0": Args(
        total_timesteps=25_000, num_steps=10, episode_steps=10, curriculum="none",
        num_minibatches=4, update_epochs=4, init_log_std=-0.4, smoothness_coef=0.5,
        stage_weights=(2.0, 0.5, 2.0, 1.0),
    ),
    "RLManip/FetchPickAndPlace-v0": replace(TABLETOP, total_timesteps=260_000),
    "RLManip/FetchPush-v0": replace(
        LONG_RUN, total_timesteps=1_000_000, num_steps=25, update_epochs=4, lr_hold=0.2,
        adam_beta1=0.8, adam_beta2=0.99, max_grad_norm=None, kl_budget=0.07, weight_decay=0.1,
        bounds_coef=0.1, smoothness_coef=0.05, initial_gamma=0.91, gamma=0.96, gae_lambda=0.75,
    ),
    "RLManip/FetchSlide-v0": replace(
        LONG_RUN, total_timesteps=5_000_000, curriculum="thesis", episode_steps=22, num_envs=256,
        update_epochs=5, learning_rate=2e-3, kl_budget=0.04, ent_coef=0.01, weight_decay=0.03,
        gamma=0.97, gae_lambda=0.85,
    ),
}
# With motors, by task, for any robot. Joints matter to a policy only if it drives them.
POSTURE = ("joint_positions", "joint_velocities", "tool_orientation", "last_action")
MOTOR_VALVE = Args(
    total_timesteps=240_000, num_envs=96, num_steps=22, episode_steps=22, num_minibatches=6,
    update_epochs=6, hidden_size=64, lr_hold=0.4, std_lr_scale=0.2, init_log_std=-1.0,
    bold_actions=(3, -1), smoothness_coef=0.4, stage_weights=(5.0, 1.5, 3.0, 1.0),
    help_probability=0.7, unused_parts=POSTURE, contact_coef=0.5, gentle_force=260.0,
)
MOTOR_PRESETS = {
    **dict.fromkeys(("Valve", "ValveGrasped", "ValveRandomized"), MOTOR_VALVE),
    "ValveTilted": replace(  # with less help or reward for it, some seeds never grip the wheel
        MOTOR_VALVE, total_timesteps=500_000, num_envs=84, num_steps=26, episode_steps=26,
        init_log_std=-1.45, initial_gamma=0.9, gamma=0.94, smoothness_coef=0.1,
        help_probability=0.8, stage_weights=(5.0, 3.0, 4.0, 1.0), contact_coef=1.0,
        gentle_force=230.0,
        unused_parts=(*POSTURE, "gripper_position", "valve_position", "valve_axis"),
    ),
    "Reach": replace(PRESETS["RLManip/FetchReach-v0"], unused_parts=POSTURE),
    "Push": replace(
        PRESETS["RLManip/FetchPush-v0"], total_timesteps=480_000, num_envs=96, num_steps=30,
        episode_steps=30, update_epochs=8, init_log_std=-0.7, curriculum="thesis",
        unused_parts=POSTURE,
    ),
    "PickAndPlace": replace(
        TABLETOP, total_timesteps=320_000, num_envs=64, num_steps=30, episode_steps=30,
        update_epochs=5, init_log_std=-0.9, bold_actions=(-1,), std_lr_scale=0.25,
        stage_weights=(3.0, 1.0, 4.0, 1.0), help_probability=0.55, unused_parts=POSTURE,
    ),
}
OWN_TASKS = replace(
    TABLETOP, total_timesteps=300_000, curriculum="none", episode_steps=0, heading_scale=0.1,
    smoothness_coef=0.3,
)
OTHER_ENVS = replace(
    LONG_RUN, total_timesteps=1_000_000, num_envs=16, num_steps=128, update_epochs=10,
    learning_rate=1e-3, kl_budget=0.03, init_log_std=-0.3, initial_gamma=0.99, gamma=0.99,
    gae_lambda=0.95, num_layers=2, reward=None, curriculum="none", episode_steps=0,
)
# fmt: on

ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}


def defaults_for(args: Args, env: training.EnvInfo) -> Args:
    if env.control in (None, "mocap"):
        return PRESETS.get(env.id, OWN_TASKS if env.is_task else OTHER_ENVS)
    task = re.sub(r"^RLManip/(Fetch|Panda)|-v\d+$", "", env.id)
    preset = MOTOR_PRESETS.get(task) or PRESETS.get(f"RLManip/Fetch{task}-v0", OWN_TASKS)
    if env.control in ("tool", "pose"):
        return preset
    return replace(  # to drive the joints, a policy must also learn the arm's kinematics
        preset,
        total_timesteps=2 * preset.total_timesteps,
        bold_actions=(-2, -1) if preset.bold_actions else (),
        unused_parts=() if env.control == "torque" else ("joint_velocities", "last_action"),
    )


class ContactPenalty(gymnasium.vector.VectorWrapper):
    """It fades in once the task is learned: before that, a policy would learn to touch nothing."""

    def __init__(self, env: gymnasium.vector.VectorEnv, args: Args, total_steps: int):
        super().__init__(env)
        if "joint_positions" not in getattr(env.unwrapped, "observation_layout", ()):
            raise training.UsageError("--contact-coef needs an RLManip env with motors")
        self.args = args
        self.fading = (0.25 * total_steps, 0.65 * total_steps)
        self.steps = 0

    def step(self, actions: np.ndarray) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        self.steps += self.num_envs
        weight = np.interp(self.steps, self.fading, (0, self.args.contact_coef))
        excess = np.clip((info["peak_contact_force"] - self.args.gentle_force) / 100, 0, 2)
        return observation, reward - weight * excess, terminated, truncated, info


def make_envs(args: Args, total_steps: int) -> training.Monitor:
    limit: dict = {"max_episode_steps": args.episode_steps} if args.episode_steps else {}
    envs = gymnasium.make_vec(training.env_spec(args), args.num_envs, **limit)
    training.check_actions(envs, "continuous")
    training.check_observations(envs)
    if args.curriculum != "none":
        episodes = total_steps / args.num_envs / (training.time_limit(envs) or math.inf)
        fading = max(round(CURRICULUM_PACE[args.curriculum] * episodes), 1)
        envs = vector.StartStateCurriculum(envs, args.curriculum, fading, args.help_probability)
    if args.reward == "staged":
        envs = vector.StagedReward(envs, *args.stage_weights)
    elif args.reward == "dense":
        envs = vector.DenseReward(envs)
    elif args.reward == "sparse":
        envs = vector.SparseReward(envs)
    if args.contact_coef:
        envs = ContactPenalty(envs, args, total_steps)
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
    heading = delta / (delta.square().sum(1, keepdim=True).sqrt() + args.heading_scale)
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


class Normalizer(nn.Module):
    """Standardises with the running moments of all that it has been updated with."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    std: Tensor

    def __init__(self, size: int, least_std: float):
        super().__init__()
        self.least_std = least_std
        self.register_buffer("count", torch.zeros((), dtype=torch.long))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("std", torch.ones(size))

    def update(self, batch: Tensor) -> None:
        self.count += len(batch)
        share = len(batch) / self.count.item()
        shift = batch.mean(0) - self.mean
        self.mean += share * shift
        self.variance.lerp_(batch.var(0, correction=0) + (1 - share) * shift**2, share)
        self.std = self.variance.sqrt().clamp(min=self.least_std)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.std).clamp(-5, 5)


class Agent(nn.Module):
    """A Gaussian policy and a critic. Both read standardised inputs, and the critic predicts
    standardised returns, so that no setting depends on the env's units.
    """

    def __init__(self, envs: training.Monitor, args: Args):
        super().__init__()
        self.args = args
        self.space = envs.single_observation_space
        self.to_env = training.ActionScaling(envs.single_action_space)
        width = features(training.as_tensors(envs.observation), self.space, args).shape[1]
        unused = training.columns_of(envs, args.unused_parts)
        self.columns = [column for column in range(width) if column not in unused]
        input_size = len(self.columns)
        action_size = spaces.flatdim(envs.single_action_space)
        # The floor keeps an input that was constant in training from blowing up later.
        self.normalize = Normalizer(input_size, least_std=0.03)
        self.returns = Normalizer(1, least_std=1e-6)
        self.actor = mlp(input_size, action_size, args, output_gain=0.01)
        self.critic = mlp(input_size, 1, args, output_gain=0.1)
        if not all(-action_size <= index < action_size for index in args.bold_actions):
            raise training.UsageError(f"--bold-actions must be indices of {action_size} actions")
        log_std = torch.full((action_size,), float(args.init_log_std))
        log_std[list(args.bold_actions)] = 0.0
        self.log_std = nn.Parameter(log_std)

    def forward(self, observation: Tensors) -> Tensor:
        """The deterministic policy, which is evaluated and saved."""
        inputs = self.normalize(self.used_features(observation))
        return self.to_env(self.actor(inputs))

    def used_features(self, observation: Tensors) -> Tensor:
        rows = features(observation, self.space, self.args)
        return rows[:, self.columns] if self.args.unused_parts else rows

    def inputs(self, observation: np.ndarray | dict) -> Tensor:
        device = next(self.parameters()).device
        return self.used_features(training.as_tensors(observation, device))

    def value(self, inputs: Tensor) -> Tensor:
        return self.critic(inputs).squeeze(1) * self.returns.std + self.returns.mean

    def log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        """Up to a constant, which cancels in PPO's ratio."""
        noise = (action - mean) / self.log_std.exp()
        return -0.5 * noise.square().sum(1) - self.log_std.sum()

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum()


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
    continues: Tensor  # 1 if the rollout also holds the next step of this episode


@torch.no_grad()
def collect(agent: Agent, envs: training.Monitor, num_steps: int) -> Rollout:
    steps = []
    inputs = agent.inputs(envs.observation)
    shape = (num_steps, envs.num_envs, len(agent.log_std))
    for noise in torch.randn(shape, device=inputs.device) * agent.log_std.exp():
        action = agent.actor(agent.normalize(inputs)) + noise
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
    agent.returns.update(returns)
    advantage = advantage.flatten()
    if args.norm_adv:
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    action = rollout.action.flatten(0, 1)
    log_prob = agent.log_prob(agent.actor(inputs), action)
    value = agent.returns(value.reshape(-1, 1))
    continues = (1 - rollout.terminated) * (1 - rollout.truncated)
    continues[-1] = 0
    target = agent.returns(returns)
    return Batch(inputs, action, log_prob, advantage, value, target, continues.flatten())


def shuffled_rows(args: Args) -> Tensor:
    """The smoothness penalty compares each step with the next, so it keeps each env's together."""
    rows = torch.arange(args.num_steps * args.num_envs)
    if not args.smoothness_coef:
        return torch.randperm(len(rows))
    return rows.view(args.num_steps, -1).T[torch.randperm(args.num_envs)].flatten()


def update(
    agent: Agent, optimizer: torch.optim.Optimizer, batch: Batch, progress: float, args: Args
) -> dict:
    parameters = list(agent.parameters())
    clip = args.clip_coef
    for _ in range(args.update_epochs):
        order = shuffled_rows(args).to(batch.inputs.device)
        for rows in order.tensor_split(args.num_minibatches):
            old = Batch(*(column.index_select(0, rows) for column in batch))
            mean = agent.actor(old.inputs)
            log_ratio = agent.log_prob(mean, old.action) - old.log_prob
            ratio = log_ratio.exp()
            clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
            policy_loss = -torch.min(old.advantage * ratio, old.advantage * clipped_ratio).mean()
            excess = mean - mean.detach().clamp(agent.to_env.low, agent.to_env.high)
            penalty = args.bounds_coef * excess.square().sum(1).mean()
            if args.smoothness_coef:  # after Mysore et al. (2021)
                change = mean.diff(dim=0).norm(dim=1) * old.continues[:-1]
                penalty = penalty + progress * args.smoothness_coef * change.mean()

            value = agent.critic(old.inputs)
            error = (value - old.value_target).square()
            if args.clip_vloss:
                clipped_value = value.clamp(old.value - clip, old.value + clip)
                error = torch.max(error, (clipped_value - old.value_target).square())
            value_loss = 0.5 * error.mean()

            entropy = agent.entropy()
            actor_loss = policy_loss + penalty - args.ent_coef * entropy
            optimizer.zero_grad()
            (actor_loss + args.vf_coef * value_loss).backward()
            if args.max_grad_norm is not None:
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
    groups = [agent.actor.parameters(), agent.critic.parameters(), [agent.log_std]]
    optimizer = torch.optim.AdamW(
        [{"params": group} for group in groups],
        betas=(args.adam_beta1, args.adam_beta2),
        eps=1e-5,
        weight_decay=args.weight_decay,
        fused=True,
    )
    actor_lr_scale = np.ones(1)  # as the noise shrinks, the same step moves the policy further

    state = dict(agent=agent, optimizer=optimizer, actor_lr_scale=actor_lr_scale)
    with training.Run(args, agent, envs, total_steps, state) as run:
        while envs.steps < total_steps and envs.episodes < (args.total_episodes or math.inf):
            progress = envs.steps / total_steps
            decay = min((1 - progress) / (1 - args.lr_hold), 1) if args.anneal_lr else 1
            scales = actor_lr_scale.item(), 1, args.std_lr_scale
            for group, scale in zip(optimizer.param_groups, scales, strict=True):
                group["lr"] = args.learning_rate * decay * scale
            first_gamma = min(args.initial_gamma, args.gamma)
            gamma = float(np.interp(progress, (0, 2 / 3), (first_gamma, args.gamma)))

            rollout = collect(agent, envs, args.num_steps)
            batch = prepare(agent, rollout, gamma, args)
            losses = update(agent, optimizer, batch, progress, args)
            if args.norm_obs:  # last, so that the update saw the inputs that the actions came from
                agent.normalize.update(rollout.inputs.flatten(0, 1))

            if args.kl_budget:
                budget = args.kl_budget * (decay if args.anneal_kl_budget else 1)
                headroom = budget / (losses["losses/approx_kl"].item() + 1e-8)
                actor_lr_scale[:] = np.minimum(actor_lr_scale * np.clip(headroom, 0.2, 3) ** 0.2, 1)
            run.log(losses | {"charts/learning_rate": optimizer.param_groups[0]["lr"]})
            run.end_iteration()
        return run.finish()


if __name__ == "__main__":
    training.main(train, Args, defaults_for)
