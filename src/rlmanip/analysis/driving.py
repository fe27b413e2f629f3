"""Drives a batch for a check, by tool commands, which every robot and control can follow."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.analysis.subject import FaultError, Subject
from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.task import MOTOR_PERIOD, STEP_LENGTH

OPEN, SHUT = 1, -1  # finger actions
FINER_STEPS = 'Give the scene a shorter step, such as <option timestep="0.001"/>'


@contextlib.contextmanager
def started(subject: Subject, count: int) -> Iterator[EpisodeBatch]:
    with contextlib.closing(subject.make_batch(count)) as envs:
        envs.batch.reset(envs.batch.everyone, range(count))
        yield envs.batch


def idle(batch: EpisodeBatch, seconds: float) -> None:
    for _ in range(count_steps(batch, seconds)):
        step(batch, np.zeros((len(batch.everyone), batch.controller.action_size)))


def count_steps(batch: EpisodeBatch, seconds: float) -> int:
    return max(round(seconds / batch.task.dt), 1)


def count_moves(batch: EpisodeBatch, moves: int) -> int:
    """The steps in which full actions go this many times `STEP_LENGTH`."""
    return count_steps(batch, moves * MOTOR_PERIOD) if batch.task.has_motors else moves


def move_towards(batch: EpisodeBatch, target: ArrayLike, grip: float) -> None:
    move(batch, batch.task.expert_gain * (target - batch.robot.position) / STEP_LENGTH, grip)


def move(batch: EpisodeBatch, direction: np.ndarray, grip: float) -> None:
    rest = (grip, 0) if batch.task.arm.turns_wrist else (grip,)
    command = np.hstack([np.clip(direction, -1, 1), np.tile(rest, (len(direction), 1))])
    step(batch, np.clip(batch.controller.follow(command, batch.read_state()), -1, 1))


def play_at_random(batch: EpisodeBatch, steps: int) -> Iterator[None]:
    """Yields after each step."""
    shape = (steps, len(batch.everyone), batch.controller.action_size)
    for actions in np.random.default_rng(0).uniform(-1, 1, shape):
        step(batch, actions)
        yield


def step(batch: EpisodeBatch, actions: np.ndarray) -> None:
    if batch.controller.step(actions).any():
        of_the_robot = ", or the robot a shorter `substep`" if batch.task.has_motors else ""
        raise FaultError(f"the simulation diverges. {FINER_STEPS}{of_the_robot}")
