"""TD3 (Fujimoto et al., 2018) with hindsight experience replay (Andrychowicz et al., 2017).

python baselines/td3_her.py --env-id RLManip/FetchPickAndPlace-v0
python baselines/td3_her.py --env-id RLManip/FetchPush-v0 --reward sparse --curriculum none
"""

import copy
import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlmanip.errors import UsageError
from rlmanip.training.envs import task_name, time_limit_of
from rlmanip.training.flags import TorchFlags, has_default_reward, limited, main, with_defaults
from rlmanip.training.networks import has_fast_bfloat16, mlp, start_torch
from rlmanip.training.run import Run
from rlmanip.training.training_envs import TrainingEnvs
from rlmanip.wrappers import HerReplayBuffer, Transitions
from rlmanip.wrappers.layers import outermost


@dataclass
class Args(TorchFlags):
    """Train TD3 with hindsight. Flags that default to None get their value from tables below."""

    env_id: str = "RLManip/FetchPickAndPlace-v0"
    """a goal env with continuous actions; module:Id imports a module that registers it"""
    total_timesteps: int | None = limited(None, 1)
    """env steps to train for"""
    num_envs: int | None = limited(None, 1, 65_536)
    """envs that run side by side"""
    learning_starts: int | None = limited(None, 0)
    """steps of random play before the first update"""
    updates_per_step: float | None = limited(None, 0.001, 100)
    """critic updates for each env step"""
    batch_size: int = limited(256, 2, 65_536)
    """transitions per update"""
    buffer_size: int = limited(1_000_000, 100, 10**8)
    """observations that the replay buffer keeps"""
    strategy: Literal["future", "final", "episode", "random"] = "future"
    """where in its episode a sample's new goal was achieved"""
    relabel_share: float | None = limited(None, 0, 1)
    """the share of samples that get a new goal"""
    idle_weight: float | None = limited(None, 0.001, 1)
    """how often steps are sampled after which the achieved goal never moves, relative to others"""
    imitation_coef: float | None = limited(None, 0)
    """weight of imitating the actions that led to a new goal; it falls to a tenth"""
    q_lr: float | None = limited(None, 0)
    """the critics' learning rate, for AdamW"""
    policy_lr: float | None = limited(None, 0)
    """the actor's"""
    anneal_lr: bool = True
    """lower the learning rates linearly, to a twentieth"""
    gamma: float | None = limited(None, 0, 0.9999)
    """discount factor"""
    initial_gamma: float | None = limited(None, 0, 1)
    """the discount factor rises from this to --gamma: near rewards are the easiest to learn from"""
    tau: float | None = limited(None, 0, 1)
    """how far the target networks move towards the learned ones, at each actor update"""
    policy_frequency: int = limited(2, 1)
    """critic updates per actor update"""
    policy_noise: float | None = limited(None, 0)
    """noise on the target's action, which smooths the value"""
    noise_clip: float = limited(0.5, 0)
    """the most that this noise may be"""
    pessimism: float | None = limited(None, 0, 1)
    """1 targets the lower of the two critics, as in the paper; 0 their mean"""
    exploration_noise: float | None = limited(None, 0)
    """the first standard deviation of the noise on actions in [-1, 1]"""
    end_noise: float | None = limited(None, 0)
    """the last"""
    noise_correlation: float | None = limited(None, 0, 1)
    """from one step to the next; a hand that keeps its course finds the object sooner"""
    saturation_coef: float | None = limited(None, 0)
    """weight of the penalty that keeps the actor's tanh from going flat"""
    bfloat16: bool = True
    """multiply matrices in bfloat16, if the processor has instructions for it"""
    compile: bool = False
    """use torch.compile, which needs a C++ compiler and pays only on runs of ten minutes or more"""


# fmt: off
NO_TASK_KNOWLEDGE = dict(  # for the env's own reward, and for envs from elsewhere
    total_timesteps=250_000, num_envs=16, learning_starts=5000, updates_per_step=3 / 16,
    relabel_share=0.8, idle_weight=0.02, imitation_coef=1.0, q_lr=2e-3, policy_lr=2e-3,
    initial_gamma=0.96, gamma=0.96, pessimism=0.0, exploration_noise=0.4, end_noise=0.3,
    noise_correlation=0.7, policy_noise=0.1, saturation_coef=0.003, tau=0.05,
    num_layers=3, hidden_size=128, activation="relu",
)
STAGED = NO_TASK_KNOWLEDGE | dict(
    total_timesteps=60_000, learning_starts=2000, updates_per_step=0.25, relabel_share=0.5,
    idle_weight=0.05, imitation_coef=0.0, q_lr=3e-3, policy_lr=3e-3, initial_gamma=0.75,
    gamma=0.93, pessimism=0.5, exploration_noise=0.3, noise_correlation=0.5,
    reward="staged",
)
HELPED = dict(curriculum="thesis", episode_steps=25)
BY_TASK: dict[str, dict[str, Any]] = {
    "Reach": dict(total_timesteps=5000, learning_starts=300, episode_steps=10, gamma=0.8),
    "Push": HELPED | dict(total_timesteps=70_000),
    "PickAndPlace": HELPED | dict(total_timesteps=50_000, initial_gamma=0.9),
    "Valve": HELPED | dict(total_timesteps=30_000, initial_gamma=0.9, idle_weight=0.2),
    "ValveRandomized": HELPED | dict(total_timesteps=50_000, initial_gamma=0.9, idle_weight=0.2),
    "ValveMultiTurn": HELPED | dict(total_timesteps=60_000, initial_gamma=0.9, episode_steps=60),
    "ValveGrasped": dict(total_timesteps=20_000, initial_gamma=0.9, episode_steps=25),
    "Slide": dict(  # a strike is early and must be precise: short episodes, and little noise
        total_timesteps=1_200_000, curriculum="thesis", episode_steps=14, num_envs=64,
        updates_per_step=3 / 32, relabel_share=0.25, idle_weight=0.1, q_lr=1.5e-3, policy_lr=1e-3,
        initial_gamma=0.88, gamma=0.92, policy_noise=0.04, saturation_coef=0.001, tau=0.02,
        exploration_noise=0.25, end_noise=0.05, noise_correlation=0.2,
    ),
}
# fmt: on

AT_GOAL = 0.02  # a step that starts this near its new goal shows nothing worth imitating
TOO_SHORT = "Raise --total-timesteps, or lower --num-envs or --learning-starts."


class Batch(NamedTuple):
    """Rows of relabelled transitions. Observations are normalised."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    discount: Tensor
    leads_to_goal: Tensor


class Agent(nn.Module):
    def __init__(self, observation_size: int, action_size: int, args: Args):
        super().__init__()
        self.actor = mlp(observation_size, action_size, args, output_gain=0.01)
        # Layer norm bounds what a critic makes of inputs that it has never seen.
        self.critics = nn.ModuleList(
            mlp(observation_size + action_size, 1, args, output_gain=0.1, layer_norm=True)
            for _ in range(2)
        )

    def q_values(self, observation: Tensor, action: Tensor) -> Tensor:
        both = torch.cat([observation, action], dim=1)
        return torch.cat([critic(both) for critic in self.critics], dim=1).float()


def critic_errors(agent: Agent, target: Agent, batch: Batch, bounds: Tensor, args: Any) -> Tensor:
    """Each critic's values, and its errors from the TD target, which is clamped to `bounds`."""
    with torch.no_grad():
        noise = args.policy_noise * torch.randn_like(batch.action)
        action = target.actor(batch.next_observation).tanh()
        action = (action + noise.clamp(-args.noise_clip, args.noise_clip)).clamp(-1, 1)
        q = target.q_values(batch.next_observation, action)
        value = torch.lerp(q.mean(1, keepdim=True), q.amin(1, keepdim=True), args.pessimism)
        td_target = (batch.reward + batch.discount * value).clamp(*bounds)
    q = agent.q_values(batch.observation, batch.action)
    return torch.stack([q, q - td_target])


def actor_loss(
    agent: Agent, critic: nn.Module, batch: Batch, imitation: Tensor, args: Any
) -> Tensor:
    drive = agent.actor(batch.observation).float()
    action = drive.tanh()
    value = critic(torch.cat([batch.observation, action], dim=1)).float()
    # In hindsight, these actions reached their goal. Copying them (Ghosh et al., 2021) leads the
    # hand to the object long before a sparse reward's value has spread that far.
    copying = batch.leads_to_goal * (action - batch.action).square()
    penalties = imitation * copying + args.saturation_coef * drive.square()
    return penalties.sum(1).mean() - value.mean()


@torch.no_grad()
def prepare(
    sample: Transitions, envs: TrainingEnvs, normalize: nn.Module, gamma: float, device: str
) -> Batch:
    way = sample.observation["desired_goal"] - sample.observation["achieved_goal"]
    columns = (
        envs.encode(sample.observation),
        sample.action,
        sample.reward,
        envs.encode(sample.next_observation),
        gamma * ~sample.terminated,
        sample.is_relabelled & (np.abs(way).max(axis=1) > AT_GOAL),
    )
    batch = Batch(*(torch.as_tensor(c, device=device).float().reshape(len(c), -1) for c in columns))
    normalize.train()(batch.observation)  # in this mode, it updates its moments
    before, after = map(normalize.eval(), (batch.observation, batch.next_observation))
    return batch._replace(observation=before, next_observation=after)


def fill_in(flags: Args) -> Any:
    """The flags with their defaults, in a run that is long enough to learn."""
    task = task_name(flags.env_id)
    is_staged = task and (flags.reward == "staged" or has_default_reward(flags))
    defaults = STAGED | BY_TASK.get(task or "", {}) if is_staged else NO_TASK_KNOWLEDGE
    args: Any = with_defaults(flags, defaults)

    # Steps can be sampled only once their episode has ended.
    episode_steps = args.episode_steps or time_limit_of(args.env_id, args.env_kwargs) or 0
    first_episodes = args.num_envs * episode_steps
    if flags.total_timesteps is None:
        args.total_timesteps = max(args.total_timesteps, 3 * first_episodes)
    if flags.learning_starts is None and args.learning_starts >= args.total_timesteps:
        args.learning_starts = args.total_timesteps // 2
    ends_early = not task or args.env_kwargs.get("terminate_on_success")
    first_update = max(args.learning_starts, 0 if ends_early else first_episodes)
    if first_update > args.total_timesteps:
        raise UsageError(f"the first update would come at step {first_update:,}. {TOO_SHORT}")
    return args


def train(flags: Args) -> dict[str, Any]:
    args = fill_in(flags)
    device, run = start_torch(args), Run(args, args.total_timesteps, args.num_envs, "continuous")
    envs, rng = run.envs, np.random.default_rng(args.seed)
    if not isinstance(envs.raw_observation, dict) or not outermost(envs.envs, "compute_reward"):
        raise UsageError("hindsight needs a goal env, with dict observations and compute_reward")
    if (np.abs(envs.action_bounds) != 1).any():
        raise UsageError("the actor's tanh needs bounded actions: use ppo_continuous.py")
    buffer = HerReplayBuffer(
        envs.envs,
        min(args.buffer_size, 2 * args.total_timesteps + 2 * args.num_envs),
        args.strategy,
        args.relabel_share,
        args.idle_weight,
        seed=int(rng.integers(2**63)),
    )
    reward_bounds = outermost(envs.envs, "reward_bounds") or (-math.inf, math.inf)

    standardize = nn.BatchNorm1d(envs.observation_size, 1e-3, None, affine=False)
    normalize = nn.Sequential(standardize, nn.Hardtanh(-5, 5)).to(device).eval()
    agent = Agent(envs.observation_size, envs.action_size, args).to(device)
    target = copy.deepcopy(agent).requires_grad_(False)
    learned, trailing = tuple(agent.parameters()), tuple(target.parameters())
    actor_parameters = list(agent.actor.parameters())
    q_optimizer = torch.optim.AdamW(agent.critics.parameters(), fused=True)
    actor_optimizer = torch.optim.AdamW(actor_parameters, fused=True)
    policy = nn.Sequential(normalize, target.actor, nn.Tanh())  # an average, so the steadier one
    noise = rng.standard_normal((envs.num_envs, envs.action_size))
    run.keep(normalize, agent, target, q_optimizer, actor_optimizer, buffer, rng, noise)

    bfloat16 = args.bfloat16 and has_fast_bfloat16(device)
    errors_of, loss_of = (
        torch.autocast(device, torch.bfloat16, bfloat16)(torch.compile(f) if args.compile else f)
        for f in (critic_errors, actor_loss)
    )

    def act(progress: float) -> np.ndarray:
        kept = args.noise_correlation
        noise[:] = kept * noise + math.sqrt(1 - kept**2) * rng.standard_normal(noise.shape)
        if envs.steps < args.learning_starts:
            return np.clip(noise, -1, 1)
        with torch.no_grad():
            action = agent.actor(normalize(torch.as_tensor(envs.observation, device=device))).tanh()
        spread = np.interp(progress, (0, 1), (args.exploration_noise, args.end_noise))
        return np.clip(action.cpu().numpy() + spread * noise, -1, 1)

    def learn(updates: range, progress: float) -> None:
        decay = 1 - 0.95 * progress * args.anneal_lr
        q_optimizer.param_groups[0]["lr"] = args.q_lr * decay
        actor_optimizer.param_groups[0]["lr"] = args.policy_lr * decay
        ramp = min(progress / 0.6, 1)
        gamma = args.gamma - (1 - ramp) * max(args.gamma - args.initial_gamma, 0)
        imitation = torch.tensor(args.imitation_coef * (1 - 0.9 * ramp), device=device)
        bounds = torch.tensor(reward_bounds, device=device) / (1 - gamma)

        # One large sample costs far less than many small ones.
        sample = buffer.sample(len(updates) * args.batch_size, envs.envs)
        prepared = prepare(sample, envs, normalize, gamma, device)
        columns = (column.split(args.batch_size) for column in prepared)
        for update, batch in zip(updates, map(Batch, *columns), strict=True):
            values, errors = errors_of(agent, target, batch, bounds, args)
            q_losses = errors.square().mean(0)
            q_optimizer.zero_grad()
            (q_loss := q_losses.mean()).backward()
            q_optimizer.step()

            turn, wait = divmod(update, args.policy_frequency)
            if not wait:
                loss = loss_of(agent, agent.critics[turn % 2], batch, imitation, args)
                actor_optimizer.zero_grad()
                loss.backward(inputs=actor_parameters)
                actor_optimizer.step()
                with torch.no_grad():
                    torch._foreach_lerp_(trailing, learned, args.tau)
                run.log({"losses/actor_loss": loss})
        for number, value, error in zip((1, 2), values.mean(0), q_losses, strict=True):
            run.log({f"losses/qf{number}_values": value, f"losses/qf{number}_loss": error})
        run.log({"losses/qf_loss": q_loss, "charts/learning_rate": args.q_lr * decay})

    with run:
        for progress in run.rounds(policy):
            observation, action = envs.raw_observation, act(progress)
            updates_before = int(envs.steps * args.updates_per_step)
            envs.step(action)
            buffer.add(observation, action.reshape(envs.raw_action.shape), *envs.raw_step)
            updates = range(updates_before, int(envs.steps * args.updates_per_step))
            if envs.steps >= args.learning_starts and len(buffer):
                for first in range(0, len(updates), 64):
                    learn(updates[first : first + 64], progress)
        if not actor_optimizer.state:
            raise UsageError(f"the run has ended before its first update. {TOO_SHORT}")
        return run.finish(policy)


if __name__ == "__main__":
    main(train, Args)
