"""Times panda-gym and robosuite for `motors.py`, in an interpreter of their own (Python 3.11).

It first writes its libraries' versions. Then it answers each line `[library, task, control,
seconds]` with the simulated seconds per second. All lines are JSON.
"""

import functools
import importlib
import json
import os
import sys
import time
from importlib.metadata import version

import numpy as np

EPISODE_STEPS = 50


class PandaGym:
    def __init__(self, task: str, control: str):
        importlib.import_module("panda_gym")
        gymnasium = importlib.import_module("gymnasium")
        self.env = gymnasium.make(f"Panda{task}-v3", control_type=control).unwrapped
        self.dt = self.env.sim.dt
        self.action_size = self.env.action_space.shape[0]


class Robosuite:
    """With our step of 0.1 s, and without rebuilding the model at each reset."""

    def __init__(self, task: str, control: str):
        robosuite = importlib.import_module("robosuite")
        config = robosuite.load_composite_controller_config(robot="Panda")
        arm = robosuite.load_part_controller_config(default_controller=control)
        config["body_parts"]["right"] = arm | {"gripper": {"type": "GRIP"}}
        self.dt = 0.1
        self.env = robosuite.make(
            task,
            robots="Panda",
            controller_configs=config,
            control_freq=1 / self.dt,
            has_renderer=False,
            has_offscreen_renderer=False,
            use_camera_obs=False,
            hard_reset=False,
            lite_physics=True,
        )
        self.action_size = self.env.action_dim


@functools.cache
def load(library: str, task: str, control: str) -> PandaGym | Robosuite:
    return PandaGym(task, control) if library == "panda-gym" else Robosuite(task, control)


def speed(peer: PandaGym | Robosuite, seconds: float, rng: np.random.Generator) -> float:
    """Over whole episodes, which go on after a success, as ours do. Resets are timed."""
    spent, episodes = 0.0, 0
    while spent < seconds:
        actions = rng.uniform(-1, 1, (EPISODE_STEPS, peer.action_size))
        start = time.perf_counter()
        peer.env.reset()
        for action in actions:
            peer.env.step(action)
        spent += time.perf_counter() - start
        episodes += 1
    return episodes * EPISODE_STEPS * peer.dt / spent


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # PyBullet prints from C
    libraries = ("panda-gym", "pybullet", "robosuite", "mujoco")
    print(json.dumps({name: version(name) for name in libraries}), file=answers)
    rng = np.random.default_rng()
    for line in sys.stdin:
        *case, seconds = json.loads(line)
        print(json.dumps(speed(load(*case), seconds, rng)), file=answers)


if __name__ == "__main__":
    main()
