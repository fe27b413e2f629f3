"""Soft actor-critic (Haarnoja et al., 2018) with hindsight replay (Andrychowicz et al., 2017).

python baselines/sac_her.py --env-id RLManip/FetchPickAndPlace-v0
python baselines/sac_her.py --env-id RLManip/FetchPush-v0 --reward sparse --curriculum none
"""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlmanip import training
from rlmanip.training import Count, EnvKwargs, Fraction, NonNegative, Range, RunFlags, Seed, Tensors
from rlmanip.wrappers import HerReplayBuffer, Transitions, vector


@dataclass
class Args:
    """Train SAC with hindsight. The defaults in the code are FetchPickAndPlace's."""

    env_id: str = "RLManip/FetchPickAndPlace-v0"
    """a goal env with continuous actions; module:Id imports a module that registers it"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    total_timesteps: Count = 50_000
    """env steps to train for"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    num_envs: Annotated[int, Range(1, 65_536)] = 16
    """envs that run side by side"""
    learning_starts: Annotated[int, Range(0)] = 2000
    """steps of random play before the first update"""
    updates_per_step: Annotated[float, Range(0.001, 100)] = 0.25
    """critic updates for each env step"""
    batch_size: Annotated[int, Range(2, 65_536)] = 256
    """transitions per update"""
    buffer_size: Annotated[int, Range(100, 10**8)] = 1_000_000
    """observations that the replay buffer keeps"""
    strategy: Literal["future", "final", "episode", "random"] = "future"
    """where in its episode a sample's new goal was achieved"""
    relabel_share: Fraction = 0.5
    """the share of samples that get a new goal"""
    idle_weight: Annotated[float, Range(0.001, 1)] = 0.05
    """how often steps are sampled after which the achieved goal never moves, relative to others"""
    imitation_coef: NonNegative = 0.0
    """weight of imitating the actions that led to a new goal; it falls to a tenth"""
    q_lr: NonNegative = 3e-3
    """the critics' learning rate, for AdamW"""
    policy_lr: NonNegative = 3e-3
    """the actor's learning rate"""
    anneal_lr: bool = True
    """lower the learning rates linearly, to a twentieth"""
    gamma: Annotated[float, Range(0, 0.9999)] = 0.93
    """discount factor"""
    initial_gamma: Fraction = 0.9
    """the discount factor rises from this to --gamma: near rewards are the easiest to learn from"""
    tau: Fraction = 0.05
    """how far the target networks move towards the learned ones, at each actor update"""
    policy_frequency: Count = 2
    """critic updates per actor update"""
    pessimism: Fraction = 0.5
    """1 targets the lower of the two critics, as in the paper; 0 their mean"""
    clamp_targets: bool = True
    """keep the critics' targets within the returns that the reward's bounds allow"""
    layer_norm: bool = True
    """normalise the critics' hidden layers, which bounds their values on unseen inputs"""
    alpha: Annotated[float, Range(1e-9)] = 0.01
    """the first weight of the entropy bonus"""
    autotune: bool = True
    """learn that weight, so that the policy keeps --target-entropy"""
    target_entropy: Annotated[float, Range(-10, 0.69)] = -0.5
    """the policy's entropy for each action entry, in nats; the paper has -1"""
    noise_correlation: Fraction = 0.5
    """of the exploration noise from step to step: a hand that keeps its course finds more"""

    aids: bool = True
    """use the four training aids below; if not, only those that you name"""
    reward: Literal["sparse", "dense", "staged"] | None = "staged"
    """the reward to train on, in a goal env; None for the env's own, which evaluation uses"""
    curriculum: Literal["none", "thesis", "adaptive", "reverse"] = "thesis"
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

    num_layers: Annotated[int, Range(1, 64)] = 3
    """hidden layers of each network"""
    hidden_size: Annotated[int, Range(1, 8192)] = 128
    """units per hidden layer"""
    activation: Literal["elu", "relu", "silu", "tanh"] = "relu"
    """the hidden layers' activation"""
    bfloat16: bool = True
    """multiply matrices in bfloat16, if the processor has instructions for it"""
    compile: bool = False
    """use torch.compile, which needs a C++ compiler and pays only on runs of ten minutes or more"""
    cuda: bool = False
    """learn on the GPU, if there is one; networks this small are faster on the CPU"""
    torch_deterministic: bool = True
    """use only deterministic cuDNN kernels"""
    run: RunFlags = field(default_factory=RunFlags)


# fmt: off
OWN_TASKS = Args(total_timesteps=60_000, initial_gamma=0.75, curriculum="none", episode_steps=0)
PRESETS = {  # for the staged reward
    "RLManip/FetchPickAndPlace-v0": Args(),
    "RLManip/FetchReach-v0": replace(
        OWN_TASKS, total_timesteps=5000, learning_starts=300, episode_steps=10, gamma=0.8,
    ),
    "RLManip/FetchPush-v0": Args(total_timesteps=70_000, initial_gamma=0.75),
    "RLManip/FetchValve-v0": Args(total_timesteps=30_000, idle_weight=0.2),
    "RLManip/FetchValveRandomized-v0": Args(idle_weight=0.2),
    "RLManip/FetchValveMultiTurn-v0": Args(total_timesteps=60_000, episode_steps=60),
    "RLManip/FetchValveGrasped-v0": Args(total_timesteps=20_000, curriculum="none"),
    "RLManip/FetchSlide-v0": Args(  # a strike is early and precise: short episodes, little noise
        total_timesteps=1_200_000, episode_steps=14, num_envs=64, updates_per_step=3 / 32,
        relabel_share=0.25, idle_weight=0.1, q_lr=1.5e-3, policy_lr=1e-3, initial_gamma=0.88,
        gamma=0.92, tau=0.02, target_entropy=-1.5, noise_correlation=0.2,
    ),
}
NO_TASK_KNOWLEDGE = Args(  # for any other reward, and for other packages' envs
    total_timesteps=250_000, learning_starts=5000, updates_per_step=3 / 16, relabel_share=0.8,
    idle_weight=0.02, imitation_coef=1.0, q_lr=2e-3, policy_lr=2e-3, initial_gamma=0.96,
    gamma=0.96, pessimism=0.0, reward=None, curriculum="none", episode_steps=0,
    noise_correlation=0.7,
)
# fmt: on

ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}
NEAR_GOAL = 0.02  # m or rad: at this distance, the heading to the goal has faded to half
LOG_STD_RANGE = (-5.0, 0.5)
MOST_UPDATES_PER_SAMPLE = 64  # one large sample costs far less than many small ones
TOO_SHORT = "Raise --total-timesteps, or lower --num-envs or --learning-starts."


def defaults_for(args: Args, env: training.EnvInfo) -> Args:
    is_staged = env.is_task and args.reward == "staged"
    preset = PRESETS.get(env.id, OWN_TASKS) if is_staged else NO_TASK_KNOWLEDGE
    first_episodes = args.num_envs * (preset.episode_steps or env.time_limit or 0)
    preset = replace(preset, total_timesteps=max(preset.total_timesteps, 3 * first_episodes))
    if preset.learning_starts >= args.total_timesteps:
        return replace(preset, learning_starts=args.total_timesteps // 2)
    return preset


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


def features(observation: Tensors, args: Args) -> Tensor:
    """The networks' inputs, with a row for each observation."""
    assert isinstance(observation, dict)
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


def mlp(
    inputs: int, outputs: int, args: Args, output_gain: float, layer_norm: bool
) -> nn.Sequential:
    network = nn.Sequential()
    for _ in range(args.num_layers):
        network.append(linear(inputs, args.hidden_size))
        if layer_norm:
            network.append(nn.LayerNorm(args.hidden_size, elementwise_affine=False))
        network.append(ACTIVATIONS[args.activation]())
        inputs = args.hidden_size
    return network.append(linear(inputs, outputs, output_gain))


class Agent(nn.Module):
    """An actor and two critics, and a target copy of each, which trails it."""

    def __init__(self, envs: training.Monitor, args: Args):
        super().__init__()
        self.args = args
        self.to_env = training.ActionScaling(envs.single_action_space)
        if (self.to_env.high - self.to_env.low != 2).any():
            raise training.UsageError(
                "the actor's tanh needs bounded actions: use ppo_continuous.py"
            )
        input_size = features(training.as_tensors(envs.observation), args).shape[1]
        action_size = spaces.flatdim(envs.single_action_space)
        self.normalize = nn.BatchNorm1d(input_size, eps=1e-3, momentum=None, affine=False).eval()
        self.actor = mlp(input_size, 2 * action_size, args, output_gain=0.01, layer_norm=False)
        self.critics = nn.ModuleList(
            mlp(input_size + action_size, 1, args, output_gain=0.1, layer_norm=args.layer_norm)
            for _ in range(2)
        )
        self.log_alpha = nn.Parameter(torch.tensor(math.log(args.alpha)))
        self.target_actor = copy.deepcopy(self.actor).requires_grad_(False)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)

    def forward(self, observation: Tensors) -> Tensor:
        """The policy that is evaluated and saved: the target actor, an average and so steadier."""
        mean, _ = self.target_actor(self.inputs(observation)).chunk(2, dim=1)
        return self.to_env(mean.tanh())

    def inputs(self, observation: Tensors) -> Tensor:
        return self.normalize(features(observation, self.args)).clamp(-5, 5)

    def sample(self, inputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The squashed Gaussian's action for this standard normal noise, and its log density."""
        mean, spread = self.actor(inputs).float().chunk(2, dim=1)
        low, high = LOG_STD_RANGE
        log_std = low + (high - low) * (spread + 1).sigmoid()
        unsquashed = mean + log_std.exp() * noise
        log_prob = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        log_slope = 2 * (math.log(2) - unsquashed - nn.functional.softplus(-2 * unsquashed))
        return unsquashed.tanh(), (log_prob - log_slope).sum(1, keepdim=True)


class Batch(NamedTuple):
    """A row for each relabelled transition."""

    inputs: Tensor
    action: Tensor
    reward: Tensor
    next_inputs: Tensor
    discount: Tensor
    leads_to_goal: Tensor


@torch.no_grad()
def prepare(agent: Agent, sample: Transitions, gamma: float, device: str) -> Batch:
    def column(values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=device).float().reshape(len(values), -1)

    observation = training.as_tensors(sample.observation, device)
    agent.normalize.train()(features(observation, agent.args))  # this updates its moments
    agent.normalize.eval()
    # A step that starts at its new goal shows nothing worth imitating.
    delta = sample.observation["desired_goal"] - sample.observation["achieved_goal"]
    leads_to_goal = sample.is_relabelled & (np.abs(delta).max(axis=1) > NEAR_GOAL)
    return Batch(
        inputs=agent.inputs(observation),
        action=column(sample.action),
        reward=column(sample.reward),
        next_inputs=agent.inputs(training.as_tensors(sample.next_observation, device)),
        discount=column(gamma * ~sample.terminated),
        leads_to_goal=column(leads_to_goal),
    )


def q_values(critics: Iterable[nn.Module], inputs: Tensor, action: Tensor) -> Tensor:
    """A column for each critic."""
    both = torch.cat([inputs, action], dim=1)
    return torch.cat([critic(both) for critic in critics], dim=1).float()


def critic_errors(agent: Agent, batch: Batch, bounds: Tensor, args: Args) -> tuple[Tensor, Tensor]:
    """Each critic's values, and their errors from the TD target, which is clamped to `bounds`."""
    with torch.no_grad():
        action, log_prob = agent.sample(batch.next_inputs, torch.randn_like(batch.action))
        q = q_values(agent.target_critics, batch.next_inputs, action)
        value = torch.lerp(q.mean(1, keepdim=True), q.amin(1, keepdim=True), args.pessimism)
        value -= agent.log_alpha.exp() * log_prob
        target = (batch.reward + batch.discount * value).clamp(*bounds)
    q = q_values(agent.critics, batch.inputs, batch.action)
    return q, q - target


def actor_loss(
    agent: Agent, critic: nn.Module, batch: Batch, imitation: Tensor, args: Args
) -> Tensor:
    """The actor's loss and the entropy weight's, which share no parameter."""
    action, log_prob = agent.sample(batch.inputs, torch.randn_like(batch.action))
    value = q_values([critic], batch.inputs, action)
    # In hindsight, these actions reached their goal. Copying them (Ghosh et al., 2021) leads the
    # hand to the object long before a sparse reward's value has spread that far.
    copying = batch.leads_to_goal * (action - batch.action).square()
    soft_value = value - agent.log_alpha.detach().exp() * log_prob
    excess_entropy = -log_prob.detach().mean() - args.target_entropy * action.shape[1]
    alpha_loss = agent.log_alpha * excess_entropy
    return (imitation * copying).sum(1).mean() - soft_value.mean() + alpha_loss


def check_run_length(args: Args, envs: training.Monitor) -> None:
    """Steps can be sampled only once their episode has ended. In a task, that is at its limit."""
    lasts_to_the_limit = not getattr(envs.unwrapped, "terminate_on_success", True)
    episode_steps = (training.time_limit(envs) or 0) if lasts_to_the_limit else 0
    first_update = max(args.learning_starts, args.num_envs * episode_steps)
    if first_update > args.total_timesteps:
        raise training.UsageError(
            f"the first update would come at step {first_update:,}. {TOO_SHORT}"
        )


def train(args: Args) -> dict:
    total_steps = args.total_timesteps
    device = training.start_torch(args.seed, args.cuda, args.torch_deterministic)
    rng = np.random.default_rng(args.seed)
    envs = make_envs(args, total_steps)
    envs.reset(seed=training.training_seed(args.seed))
    buffer = HerReplayBuffer(
        envs,
        args.buffer_size,
        args.strategy,
        args.relabel_share,
        args.idle_weight,
        seed=int(rng.integers(2**63)),
    )
    check_run_length(args, envs)
    reward_bounds = training.reward_bounds(envs) if args.clamp_targets else (-math.inf, math.inf)

    agent = Agent(envs, args).to(device)
    actor_parameters = list(agent.actor.parameters())
    learned = [*actor_parameters, *agent.critics.parameters()]
    if args.autotune:
        actor_parameters.append(agent.log_alpha)
    trailing = [*agent.target_actor.parameters(), *agent.target_critics.parameters()]
    q_optimizer = torch.optim.AdamW(agent.critics.parameters(), fused=True)
    actor_optimizer = torch.optim.AdamW(actor_parameters, fused=True)
    noise = rng.standard_normal((args.num_envs, len(agent.to_env.low)))

    has_bfloat16 = args.bfloat16 and training.has_fast_bfloat16(device)
    precision = torch.autocast(device, torch.bfloat16, enabled=has_bfloat16)
    errors_of = precision(torch.compile(critic_errors) if args.compile else critic_errors)
    loss_of = precision(torch.compile(actor_loss) if args.compile else actor_loss)

    @torch.no_grad()
    def explore() -> np.ndarray:
        fresh = math.sqrt(1 - args.noise_correlation**2) * rng.standard_normal(noise.shape)
        noise[:] = args.noise_correlation * noise + fresh
        if envs.steps < args.learning_starts and not args.run.init_from:
            return np.clip(noise, -1, 1)
        inputs = agent.inputs(training.as_tensors(envs.observation, device))
        action, _ = agent.sample(inputs, inputs.new_tensor(noise))
        return action.cpu().numpy()

    def learn(updates: range, progress: float) -> None:
        decay = 1 - 0.95 * progress if args.anneal_lr else 1
        q_optimizer.param_groups[0]["lr"] = args.q_lr * decay
        actor_optimizer.param_groups[0]["lr"] = args.policy_lr * decay
        ramp = min(progress / 0.6, 1)
        gamma = args.gamma - (1 - ramp) * max(args.gamma - args.initial_gamma, 0)
        imitation = torch.tensor(args.imitation_coef * (1 - 0.9 * ramp), device=device)
        bounds = torch.tensor(reward_bounds, device=device) / (1 - gamma)

        sample = prepare(agent, buffer.sample(len(updates) * args.batch_size, envs), gamma, device)
        batches = map(Batch, *(column.split(args.batch_size) for column in sample), strict=True)
        for update, batch in zip(updates, batches, strict=True):
            values, errors = errors_of(agent, batch, bounds, args)
            q_losses = errors.square().mean(0)
            q_loss = q_losses.mean()
            q_optimizer.zero_grad()
            q_loss.backward()
            q_optimizer.step()

            if update % args.policy_frequency == 0:
                critic = agent.critics[update // args.policy_frequency % 2]  # they take turns
                loss = loss_of(agent, critic, batch, imitation, args)
                actor_optimizer.zero_grad()
                loss.backward(inputs=actor_parameters)
                actor_optimizer.step()
                with torch.no_grad():
                    torch._foreach_lerp_(tuple(trailing), tuple(learned), args.tau)
                run.log({"losses/actor_loss": loss, "losses/alpha": agent.log_alpha.exp()})
        for number, value, error in zip((1, 2), values.mean(0), q_losses, strict=True):
            run.log({f"losses/qf{number}_values": value, f"losses/qf{number}_loss": error})
        run.log({"losses/qf_loss": q_loss, "charts/learning_rate": args.q_lr * decay})

    state = dict(
        agent=agent,
        q_optimizer=q_optimizer,
        actor_optimizer=actor_optimizer,
        replay_buffer=buffer,
        rng=rng,
        noise=noise,
    )
    with training.Run(args, agent, envs, total_steps, state) as run:
        if envs.steps == 0:  # --init-from may have set the target actor
            agent.actor.load_state_dict(agent.target_actor.state_dict())
        while envs.steps < total_steps and envs.episodes < (args.total_episodes or math.inf):
            progress = envs.steps / total_steps
            updates_before = int(envs.steps * args.updates_per_step)
            observation = envs.observation
            action = explore().reshape(envs.action_space.shape or ())
            env_action = agent.to_env(torch.as_tensor(action, device=device).flatten(1))
            buffer.add(observation, action, *envs.step(env_action.cpu().numpy()))

            updates = range(updates_before, int(envs.steps * args.updates_per_step))
            if envs.steps >= args.learning_starts and len(buffer):
                for first in range(0, len(updates), MOST_UPDATES_PER_SAMPLE):
                    learn(updates[first : first + MOST_UPDATES_PER_SAMPLE], progress)
            run.end_iteration()
        if not actor_optimizer.state:
            raise training.UsageError(f"the run has ended before its first update. {TOO_SHORT}")
        return run.finish()


if __name__ == "__main__":
    training.main(train, Args, defaults_for)
