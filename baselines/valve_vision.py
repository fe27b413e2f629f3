"""The visual module that Vermedal (2019) proposes: a small network estimates the valve's pose and
angle from the cameras, and a policy that was trained on true states acts on the estimate.

As the estimate improves it takes over the driving, so that the network also learns from the
states that its own mistakes lead to (DAgger; Ross et al., 2011).

python baselines/valve_vision.py
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlmanip.training.flags import TorchFlags, limited, main, with_defaults
from rlmanip.training.networks import has_fast_bfloat16, start_torch
from rlmanip.training.vision_run import VisionRun
from rlmanip.vision import as_valve_observation, estimator_inputs


@dataclass
class Args(TorchFlags):
    """Learn to see the valve, and turn it from pictures."""

    env_id: str = "RLManip/FetchValvePixels-v0"
    """the pixel task, or its Dense twin"""
    policy: str = "RLManip/FetchValve-v0"
    """the state policy: a run folder or policy file, or an id for the one that ships"""
    cuda: bool = True
    """learn on the GPU, if there is one"""
    evaluations: int = limited(2, 1, 10_000)
    """how many times to evaluate during training"""
    total_timesteps: int = limited(60_000, 1)
    """env steps to learn from"""
    num_envs: int = limited(32, 1, 4096)
    """envs that run side by side; there is one update for each of their joint steps"""
    batch_size: int = limited(96, 1, 65_536)
    """steps per update"""
    buffer_size: int = limited(8192, 4096, 10**6)
    """how many of the latest steps to keep"""
    learning_rate: float = limited(2e-3, 0)
    """AdamW's highest learning rate; it rises at first, and then falls to zero"""
    exploration_noise: float = limited(0.35, 0)
    """on the driving policy's actions"""
    channels: int = limited(16, 1, 256)
    """of the first convolution; later ones have two, three and four times as many"""


DEFAULTS = dict(hidden_size=256, num_layers=2, episode_steps=25, eval_episodes=100)


class Estimator(nn.Module):
    def __init__(self, pictures: Tensor, own: Tensor, outputs: int, args: Any):
        super().__init__()
        self.eye, self.head, width = nn.Sequential(), nn.Sequential(), 3
        for depth, kernel in enumerate((4, 3, 3, 3), 1):
            self.eye.extend([nn.Conv2d(width, depth * args.channels, kernel, 2, 1), nn.ReLU()])
            width = depth * args.channels
        width = self.look(pictures).shape[1] + own.shape[1]
        for _ in range(args.num_layers):
            self.head.extend([nn.Linear(width, args.hidden_size), nn.ReLU()])
            width = args.hidden_size
        for weight in (parameter for parameter in self.parameters() if parameter.ndim > 1):
            nn.init.kaiming_normal_(weight)
        self.head.append(nn.Linear(width, outputs))

    def look(self, pictures: Tensor) -> Tensor:
        """Channels stay last in memory, which is the faster way on a CPU."""
        features = self.eye((pictures * (2 / 255) - 1).permute(0, 3, 1, 2))
        return features.permute(0, 2, 3, 1).flatten(1)

    def forward(self, pictures: Tensor, own: Tensor) -> Tensor:
        return self.head(torch.cat([self.look(pictures), own], dim=1)).float()


def train(flags: Args) -> dict[str, Any]:
    args: Any = with_defaults(flags, DEFAULTS)
    device = start_torch(args)
    run = VisionRun(args, args.total_timesteps, args.num_envs, args.policy)
    envs, rng = run.envs, np.random.default_rng(args.seed)

    def present() -> list[Tensor]:
        """Pictures, the robot's own state, and the true pose to estimate from them."""
        return [*map(torch.as_tensor, (*estimator_inputs(envs.raw_observation), envs.observation))]

    def room_for(part: Tensor) -> Tensor:
        """From NumPy, whose zeros take no memory until they are written."""
        return torch.from_numpy(np.zeros((args.buffer_size, *part.shape[1:]), part.numpy().dtype))

    memory = [room_for(part) for part in present()]
    estimator = Estimator(memory[0][:1], memory[1][:1], envs.observation_size, args).to(device)
    optimizer = torch.optim.AdamW(estimator.parameters(), fused=True)
    precision = torch.autocast(device, torch.bfloat16, has_fast_bfloat16(device))
    run.keep(estimator, optimizer, rng, *memory)

    with run:
        for progress in run.rounds(estimator):
            pictures, own, truth = step = present()
            for kept, part in zip(memory, step, strict=True):
                kept[(envs.steps + torch.arange(envs.num_envs)) % args.buffer_size] = part
            with torch.no_grad(), precision:
                estimate = estimator(pictures.to(device), own.to(device)).cpu()
            drives = torch.arange(envs.num_envs)[:, None] < progress * envs.num_envs
            belief = torch.where(drives, estimate, truth).numpy()
            action = run.state_policy(as_valve_observation(envs.raw_observation, belief))
            envs.step(action + args.exploration_noise * rng.standard_normal(action.shape))

            chosen = torch.randint(min(envs.steps, args.buffer_size), (args.batch_size,))
            pictures, own, truth = (kept[chosen].to(device) for kept in memory)
            with precision:
                loss = nn.functional.smooth_l1_loss(estimator(pictures, own), truth, beta=0.1)
            rate = args.learning_rate * min(20 * progress, 1 - progress)
            optimizer.param_groups[0]["lr"] = rate
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            run.log({"losses/estimate_loss": loss, "charts/learning_rate": rate})
        return run.finish(estimator)


if __name__ == "__main__":
    main(train, Args)
