"""The visual module that Vermedal (2019) proposes: a small network estimates the valve's pose and
angle from the cameras, and a policy that was trained on true states acts on the estimate.

As the estimate improves it takes over the driving, so that the network also learns from the
states that its own mistakes lead to (DAgger; Ross et al., 2011).

python baselines/valve_vision.py
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

import rlmanip
from rlmanip import training
from rlmanip.training import Count, EnvKwargs, NonNegative, Range, RunFlags, Seed, Tensors
from rlmanip.wrappers import vector


@dataclass
class Args:
    """Learn to see the valve, and turn it from pictures."""

    env_id: str = "RLManip/FetchValvePixels-v0"
    """the pixel task, or its Dense twin"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """seed of the experiment"""
    policy: str = "RLManip/FetchValve-v0"
    """the state policy: a run folder or policy file, or an id for the one that ships"""
    total_timesteps: Count = 60_000
    """env steps to learn from"""
    total_episodes: Count | None = None
    """stop early, once this many training episodes have ended"""
    num_envs: Annotated[int, Range(1, 4096)] = 32
    """envs that run side by side; there is one update for each of their joint steps"""
    batch_size: Annotated[int, Range(1, 65_536)] = 96
    """steps per update"""
    buffer_size: Annotated[int, Range(4096, 10**6)] = 8192
    """how many of the latest steps to keep"""
    learning_rate: NonNegative = 2e-3
    """AdamW's highest learning rate; it rises at first, and then falls to zero"""
    exploration_noise: NonNegative = 0.35
    """the standard deviation of the noise on the driving policy's actions"""
    curriculum: Literal["none", "thesis", "adaptive", "reverse"] = "none"
    """easier starts early in training; evaluation never has them"""
    episode_steps: Annotated[int, Range(0)] = 25
    """cut training episodes to this length, so that few steps idle at the goal; 0 for whole ones"""
    channels: Annotated[int, Range(1, 256)] = 16
    """channels of the first convolution; later ones have two, three and four times as many"""
    num_layers: Annotated[int, Range(1, 64)] = 2
    """hidden layers after the convolutions"""
    hidden_size: Annotated[int, Range(1, 8192)] = 256
    """units per hidden layer"""
    cuda: bool = True
    """learn on the GPU, if there is one"""
    torch_deterministic: bool = True
    """use only deterministic cuDNN kernels"""
    run: RunFlags = field(default_factory=lambda: RunFlags(evaluations=2, eval_episodes=100))


AIDS = ["true valve poses as labels", "a trained state policy"]
# The share of the run over which help fades. The last two also wait for successes.
CURRICULUM_PACE = {"thesis": 1 / 2, "adaptive": 1 / 8, "reverse": 1 / 8}
# These make the network's inputs and targets about 1 in size.
TABLE_CENTRE = (1.3, 0.75, 0.55)  # m
POSITION_UNIT = 0.1  # m
FINGER_UNIT = 0.02  # m
OFFSET_UNIT = 0.05  # m
SPIN_UNIT = 0.2  # rad per step
RATE_UNITS = (0.02, 0.02, 0.02, 0.02, 0.02, SPIN_UNIT)  # m or rad per step
ROBOT_SIZES = [3, 2, 1, 6]  # position, fingers, yaw and their rates, in `observation`
TARGET_SIZES = [3, 2, 2, 1]  # offset, twist, doubled twist, speed


def make_envs(args: Args, total_steps: int) -> training.Monitor:
    spec = training.env_spec(args)
    if not spec.kwargs.get("task", "").endswith(":ValvePixels"):
        raise training.UsageError(
            f"this script is for RLManip/FetchValvePixels-v0, not {args.env_id}"
        )
    limit: dict = {"max_episode_steps": args.episode_steps} if args.episode_steps else {}
    envs = gymnasium.make_vec(spec, args.num_envs, **limit)
    if args.curriculum != "none":
        episodes = total_steps / args.num_envs / (training.time_limit(envs) or math.inf)
        fading = max(round(CURRICULUM_PACE[args.curriculum] * episodes), 1)
        envs = vector.StartStateCurriculum(envs, args.curriculum, fading, probability=0.5)
    return training.Monitor(envs)


def features(observation: Tensors) -> tuple[Tensor, Tensor]:
    """Both cameras' images side by side, and the robot's own state."""
    assert isinstance(observation, dict)
    position, fingers, yaw, rates = observation["observation"].split(ROBOT_SIZES, dim=1)
    parts = [
        (position - position.new_tensor(TABLE_CENTRE)) / POSITION_UNIT,
        fingers / FINGER_UNIT,
        yaw.sin(),
        yaw.cos(),
        rates / rates.new_tensor(RATE_UNITS),
    ]
    images = torch.cat([observation["head_image"], observation["wrist_image"]], dim=2)
    return images, torch.cat(parts, dim=1)


def targets(observation: Tensors, info: dict[str, np.ndarray]) -> Tensor:
    """The valve as seen from the gripper: its offset, its twist, twice that, and its speed.

    The doubled twist needs only the handle's line. The twist itself also needs its white tip.
    """
    assert isinstance(observation, dict)
    position, _, yaw, _ = observation["observation"].split(ROBOT_SIZES, dim=1)
    offset = (position.new_tensor(info["valve_position"]) - position) / OFFSET_UNIT
    twist = yaw.new_tensor(info["achieved_goal"]) - yaw
    speed = yaw.new_tensor(info["valve_velocity"]) / SPIN_UNIT
    angles = [twist.sin(), twist.cos(), (2 * twist).sin(), (2 * twist).cos()]
    return torch.cat([offset, *angles, speed], dim=1)


def wrap(angle: Tensor, period: float) -> Tensor:
    return (angle + period / 2) % period - period / 2


def as_valve_observation(observation: Tensors, estimate: Tensor) -> dict[str, Tensor]:
    """What FetchValve would observe, if this estimate of the targets were right."""
    assert isinstance(observation, dict)
    position, fingers, yaw, rates = observation["observation"].split(ROBOT_SIZES, dim=1)
    offset, single, doubled, speed = estimate.split(TARGET_SIZES, dim=1)
    rough_twist = torch.atan2(single[:, :1], single[:, 1:])
    doubled_twist = torch.atan2(doubled[:, :1], doubled[:, 1:])
    twist = rough_twist + wrap(doubled_twist / 2 - rough_twist, math.pi)
    goal = observation["desired_goal"]
    angle = goal + wrap(yaw + twist - goal, 2 * math.pi)  # a goal is at most half a turn away
    offset = OFFSET_UNIT * offset
    parts = [position, position + offset, offset, fingers, yaw, angle]
    parts += [(2 * twist).sin(), (2 * twist).cos(), rates, SPIN_UNIT * speed]
    return {"observation": torch.cat(parts, dim=1), "achieved_goal": angle, "desired_goal": goal}


class Estimator(nn.Module):
    def __init__(self, observation: Tensors, args: Args):
        super().__init__()
        self.eye = nn.Sequential()
        width = 3
        for depth, kernel in enumerate((4, 3, 3, 3), 1):
            self.eye.append(nn.Conv2d(width, depth * args.channels, kernel, stride=2, padding=1))
            self.eye.append(nn.ReLU())
            width = depth * args.channels
        images, robot = features(observation)
        width = self.look(images[:1]).shape[1] + robot.shape[1]
        self.head = nn.Sequential()
        for _ in range(args.num_layers):
            self.head.append(nn.Linear(width, args.hidden_size))
            self.head.append(nn.ReLU())
            width = args.hidden_size
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.kaiming_normal_(parameter)
        self.head.append(nn.Linear(width, sum(TARGET_SIZES)))

    def forward(self, observation: Tensors) -> dict[str, Tensor]:
        """What the state policy reads, when the two are evaluated and saved."""
        return as_valve_observation(observation, self.estimate(*features(observation)))

    def estimate(self, images: Tensor, robot: Tensor) -> Tensor:
        return self.head(torch.cat([self.look(images), robot], dim=1)).float()

    def look(self, images: Tensor) -> Tensor:
        """Channels stay last in memory, which is the faster way on a CPU."""
        maps = self.eye((images.float() * (2 / 255) - 1).permute(0, 3, 1, 2))
        return maps.permute(0, 2, 3, 1).flatten(1)


class ReplayBuffer:
    """The latest images, robot states and targets."""

    def __init__(self, capacity: int, examples: list[Tensor]):
        self.capacity = capacity
        self.written = 0
        self.columns = [rows.new_empty(capacity, *rows.shape[1:]) for rows in examples]

    def add(self, step: list[Tensor]) -> None:
        places = (self.written + torch.arange(len(step[0]))) % self.capacity
        for column, rows in zip(self.columns, step, strict=True):
            column[places] = rows
        self.written += len(places)

    def sample(self, count: int) -> list[Tensor]:
        places = torch.randint(min(self.written, self.capacity), (count,))
        return [column[places] for column in self.columns]

    def get_state(self) -> tuple[int, list[Tensor]]:
        return self.written, [column[: self.written] for column in self.columns]

    def set_state(self, state: tuple[int, list[Tensor]]) -> None:
        self.written, saved = state
        for column, rows in zip(self.columns, saved, strict=True):
            column[: len(rows)] = rows


def train(args: Args) -> dict:
    total_steps = args.total_timesteps
    device = training.start_torch(args.seed, args.cuda, args.torch_deterministic)
    rng = np.random.default_rng(args.seed)
    envs = make_envs(args, total_steps)
    envs.reset(seed=training.training_seed(args.seed))
    observation = training.as_tensors(envs.observation)
    truth = targets(observation, envs.info)
    buffer = ReplayBuffer(args.buffer_size, [*features(observation), truth])
    estimator = Estimator(observation, args).to(device)
    optimizer = torch.optim.AdamW(estimator.parameters(), fused=True)
    precision = torch.autocast(device, torch.bfloat16, enabled=training.has_fast_bfloat16(device))

    def act(observation: Tensors, belief: Tensor) -> np.ndarray:
        entries = as_valve_observation(observation, belief)
        return state_policy({key: rows.numpy() for key, rows in entries.items()})

    try:
        state_policy = rlmanip.load_policy(args.policy)
        act(observation, truth)
    except (OSError, ValueError) as error:
        raise training.UsageError(
            f"--policy must be one for RLManip/FetchValve-v0: {error}"
        ) from None
    policy = training.PerceptionPolicy(estimator, state_policy, "RLManip/FetchValve-v0")

    state = dict(estimator=estimator, optimizer=optimizer, rng=rng, buffer=buffer, truth=truth)
    with training.Run(args, policy, envs, total_steps, state, AIDS) as run:
        while envs.steps < total_steps and envs.episodes < (args.total_episodes or math.inf):
            progress = envs.steps / total_steps
            learning_rate = args.learning_rate * min(20 * progress, 1 - progress)
            optimizer.param_groups[0]["lr"] = learning_rate

            observation = training.as_tensors(envs.observation)
            images, robot = features(observation)
            buffer.add([images, robot, truth])
            with torch.no_grad(), precision:
                estimate = estimator.estimate(images.to(device), robot.to(device)).cpu()
            drives = torch.arange(args.num_envs)[:, None] < progress * args.num_envs
            action = act(observation, torch.where(drives, estimate, truth))
            noise = args.exploration_noise * rng.standard_normal(action.shape)
            envs.step(np.clip(action + noise, -1, 1))
            truth[:] = targets(training.as_tensors(envs.observation), envs.info)

            images, robot, labels = (column.to(device) for column in buffer.sample(args.batch_size))
            with precision:
                loss = nn.functional.smooth_l1_loss(
                    estimator.estimate(images, robot), labels, beta=0.1
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            run.log({"losses/estimate_loss": loss, "charts/learning_rate": learning_rate})
            run.end_iteration()
        buffer.written = 0  # it refills in seconds, and would be most of the last checkpoint
        return run.finish()


if __name__ == "__main__":
    training.main(train, Args)
