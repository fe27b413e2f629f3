"""Simulated seconds per second with motors, beside "mocap", panda-gym and robosuite.

The two peers need older libraries than ours, so they have an environment of their own:

python3.11 -m venv peers
peers/bin/pip install panda-gym==3.0.7 robosuite==1.5.2 mujoco==3.3.7
python benchmarks/speed.py --only motors --peer-python peers/bin/python
"""

import contextlib
import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import gymnasium

from rlmanip.envs.control.choice import MOTOR_CONTROLLERS
from step_rate import rate
from tables import print_table


class Case(NamedTuple):
    robot: str
    task: str
    control: str

    @property
    def plain_task(self) -> str:
        """ "mocap" cannot turn a tilted valve."""
        return self.task.removesuffix("Tilted")

    @property
    def under_mocap(self) -> Case:
        return Case("Fetch", self.plain_task, "mocap")


class PeerCase(NamedTuple):
    library: str
    task: str
    control: str


type Key = tuple[Case, int] | PeerCase  # one of ours has a number of envs

NEAREST_TASKS = {  # panda-gym has nothing to turn, and robosuite nothing simpler than Lift
    "Reach": {"panda-gym": "Reach", "robosuite": "Lift"},
    "Push": {"panda-gym": "Push", "robosuite": "Lift"},
    "PickAndPlace": {"panda-gym": "PickAndPlace", "robosuite": "Lift"},
    "Valve": {"panda-gym": "PickAndPlace", "robosuite": "Door"},
}
PEER_CONTROLS = {"panda-gym": ("ee", "joints"), "robosuite": ("OSC_POSE", "JOINT_TORQUE")}
MOCAP_CASES = [Case("Fetch", task, "mocap") for task in NEAREST_TASKS]
MOTOR_CASES = [
    *(Case("Panda", task, "tool") for task in NEAREST_TASKS),
    *(Case(robot, "ValveTilted", "pose") for robot in ("Fetch", "Panda")),
    *(Case("Fetch", "Valve", control) for control in MOTOR_CONTROLLERS),
]


class PeerWorkers(contextlib.ExitStack):
    """Processes that each step one env and never wait for another: a peer's fastest set-up."""

    def __init__(self, python: Path, count: int):
        super().__init__()
        self._log = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command = [python, Path(__file__).with_name("peer_worker.py")]
        variables = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": "", "MUJOCO_GL": "disable"}
        pipe = subprocess.PIPE
        self._workers = [
            self.enter_context(
                subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=self._log, env=variables, text=True
                )
            )
            for _ in range(count)
        ]
        self.versions: dict[str, str] = json.loads(self._answers()[0])

    def speed(self, case: PeerCase, seconds: float) -> float:
        for worker in self._workers:
            print(json.dumps([*case, seconds]), file=worker.stdin, flush=True)
        return sum(map(float, self._answers()))

    def _answers(self) -> list[str]:
        lines = [worker.stdout.readline() if worker.stdout else "" for worker in self._workers]
        if not all(lines):
            self._log.seek(0)
            sys.exit(f"{self._log.read()}\nthe peers failed; benchmarks/motors.py has their set-up")
        return lines


def own_speed(case: Case, num_envs: int, threads: int, seconds: float) -> float:
    env_id = f"RLManip/{case.robot}{case.task}-v0"
    env = (
        gymnasium.make(env_id, control=case.control)
        if num_envs == 1
        else gymnasium.make_vec(env_id, num_envs, num_threads=threads, control=case.control)
    )
    with contextlib.closing(env):
        env.reset(seed=0)
        return rate(env, seconds=seconds) * getattr(env.unwrapped, "dt")  # noqa: B009


def nearest_peers(task: str) -> list[PeerCase]:
    return [
        PeerCase(library, peer_task, control)
        for library, peer_task in NEAREST_TASKS[task].items()
        for control in PEER_CONTROLS[library]
    ]


def interleaved(timers: dict[Key, Callable[[], float]], repeats: int) -> dict[Key, float]:
    """Medians. Each round takes every timer once, so that the machine's drift hits all alike."""
    rounds = [{key: timer() for key, timer in timers.items()} for _ in range(repeats)]
    return {key: statistics.median(each[key] for each in rounds) for key in timers}


def rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


def print_beside_mocap(speeds: dict[Key, float], sizes: tuple[int, ...], threads: int) -> None:
    def rows() -> Iterator[list[str]]:
        for case in (*MOCAP_CASES, *MOTOR_CASES):
            cells = [case.robot + case.task, f"`{case.control}`"]
            for size in sizes:
                speed = speeds[case, size]
                cells += [rounded(speed), f"{speed / speeds[case.under_mocap, size]:.0%}"]
            yield cells

    header = ["Env", "Control"]
    for size in sizes:
        header += ["`make`" if size == 1 else f"{size} envs", "Share of `mocap`"]
    print_table(f"Simulated seconds per second, random actions, {threads} threads", header, rows())


def print_beside_peers(speeds: dict[Key, float], size: int, threads: int) -> None:
    def rows() -> Iterator[list[str]]:
        for case in MOTOR_CASES:
            fastest = max(nearest_peers(case.plain_task), key=speeds.__getitem__)
            ratio = rounded(speeds[case, size] / speeds[fastest])
            yield [case.robot + case.task, f"`{case.control}`", " ".join(fastest), ratio]

    print_table(
        f"The peers, random actions, {threads} processes",
        ["Library", "Task", "Control", "Simulated seconds per second"],
        ([*key, rounded(speed)] for key, speed in speeds.items() if isinstance(key, PeerCase)),
    )
    header = ["Env", "Control", "Fastest peer", "Times as fast"]
    print_table(f"{size} envs beside the fastest peer on the nearest task", header, rows())


def motors(
    threads: int,
    peer_python: Path | None = None,
    sizes: tuple[int, ...] = (1, 16, 256),
    seconds: float = 0.3,
    repeats: int = 3,
) -> None:
    """Each timing takes whole episodes, with their resets, for at least `seconds`."""
    with PeerWorkers(peer_python, threads) if peer_python else contextlib.nullcontext() as peers:
        timers: dict[Key, Callable[[], float]] = {}
        for task in NEAREST_TASKS:  # what is compared is timed close together
            cases = [case for case in (*MOCAP_CASES, *MOTOR_CASES) if case.plain_task == task]
            for size, case in itertools.product(sizes, cases):
                timers[case, size] = functools.partial(own_speed, case, size, threads, seconds)
            if peers:
                for peer in nearest_peers(task):
                    timers[peer] = functools.partial(peers.speed, peer, 2 * seconds)
        for key in timers:
            if isinstance(key, PeerCase):
                timers[key]()  # builds its env, and compiles robosuite's controllers
        speeds = interleaved(timers, repeats)
    print_beside_mocap(speeds, sizes, threads)
    if peers:
        print_beside_peers(speeds, max(sizes), threads)
        print("\n" + ", ".join(map(" ".join, peers.versions.items())))
    else:
        print("\nGive --peer-python to time panda-gym and robosuite too.")
