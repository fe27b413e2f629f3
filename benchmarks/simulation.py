"""Simulation speed through each interface, beside EnvPool and gymnasium-robotics."""

import functools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import envpool
import gymnasium
import numpy as np

import rlmanip
from rlmanip import wrappers
from step_rate import rate
from stock import TASKS, make_stock
from tables import print_table

ALL_TASKS = (*TASKS, "Valve", "ValveGrasped", "ValveMultiTurn", "ValveRandomized")
STACKS = (
    (),
    ("SparseReward",),
    ("DenseReward",),
    ("StagedReward",),
    ("FlattenGoal",),
    ("HindsightRelabel",),
    ("DelayedSensor",),
    ("thesis",),
    ("adaptive",),
    ("reverse",),
    ("thesis", "StagedReward", "FlattenGoal"),
)
type Rows = Iterator[list[object]]


def ours(task: str, num_envs: int | None = None, threads: int = 1, **arguments: Any) -> Any:
    env_id = f"RLManip/Fetch{task}-v0"
    if num_envs is None:
        return gymnasium.make(env_id, **arguments)
    return gymnasium.make_vec(env_id, num_envs, num_threads=threads, **arguments)


def pool(task: str, num_envs: int, threads: int) -> Any:
    return envpool.make_gymnasium(f"Fetch{task}-v4", num_envs=num_envs, num_threads=threads)


def compared(peer: float, *own: float) -> list[str]:
    return [f"{peer:,.0f}", *(f"{speed:,.0f} ({speed / peer:.1f}x)" for speed in own)]


def beside_envpool(task: str, num_envs: int, threads: int, policy: Any = None) -> list[str]:
    own = (ours(task, num_envs, threads, physics=physics) for physics in ("fast", "reference"))
    peer = pool(task, min(num_envs, 1024), threads)  # 4,096 of EnvPool's do not fit in 24 GB
    return compared(*(rate(envs, policy) for envs in (peer, *own)))


def peers(threads: int) -> None:
    header = ["fast", "reference"]
    print_table(
        f"`make_vec`, 256 envs, {threads} threads, steps per second",
        ["Task", "Actions", "EnvPool", *header],
        (
            [task, name, *beside_envpool(task, 256, threads, policy)]
            for task in TASKS
            for name, policy in (("random", None), ("expert", rlmanip.expert(ours(task))))
        ),
    )
    print_table(
        "`gymnasium.make`, random actions, steps per second",
        ["Task", "gymnasium-robotics", *header],
        (
            [
                task,
                *compared(
                    *map(rate, (make_stock(task), ours(task), ours(task, physics="reference")))
                ),
            ]
            for task in TASKS
        ),
    )


def sizes(threads: int) -> None:
    print_table(
        "PickAndPlace by batch size, random actions, steps per second",
        ["Envs", "EnvPool", "fast", "reference"],
        ([f"{n:,}", *beside_envpool("PickAndPlace", n, threads)] for n in (1, 8, 64, 1024, 4096)),
    )


def share_outside_mujoco(envs: Any) -> float:
    engine, inside = envs.batch.sim._batch, 0.0

    def timed(call: Callable[..., None], *arguments: Any) -> None:
        nonlocal inside
        start = time.perf_counter()
        call(*arguments)
        inside += time.perf_counter() - start

    for name in ("step", "forward", "reset"):
        setattr(engine, name, functools.partial(timed, getattr(engine, name)))
    total = sum(50 * envs.num_envs / rate(envs, seconds=1e-9) for _ in range(8))  # 8 episodes
    return 1 - inside / total


def peak_megabytes(task: str, num_envs: int) -> float:
    """Of a whole new process that plays one episode."""
    program = (
        f"import gymnasium, pathlib, rlmanip; envs = gymnasium.make_vec('RLManip/Fetch{task}-v0', "
        f"{num_envs}); envs.reset(); [envs.step(envs.action_space.sample()) for _ in range(51)]; "
        "print(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"
    )
    return int(subprocess.check_output([sys.executable, "-c", program])) / 1024


def milliseconds(call: Callable[[], object]) -> str:
    def once() -> float:
        start = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start)

    return f"{np.median([once() for _ in range(5)]):.3g}"


def overheads(threads: int) -> None:
    def rows() -> Rows:
        for task in ALL_TASKS:
            envs, expert = ours(task, 256, threads), rlmanip.expert(ours(task))
            speeds = rate(envs), rate(envs, expert), rate(ours(task))
            outside, memory = share_outside_mujoco(envs), peak_megabytes(task, 4096)
            yield [task, *(f"{speed:,.0f}" for speed in speeds), f"{outside:.1%}", f"{memory:.0f}"]

    header = ["256 envs, random", "256 envs, expert", "`make`, random", "Outside MuJoCo"]
    print_table("Fast physics, steps per second", ["Task", *header, "MB at 4,096 envs"], rows())


def set_up(threads: int) -> None:
    task = "PickAndPlace"
    makers: dict[str, Callable[[], Any]] = {
        "gymnasium-robotics, 1 env": lambda: make_stock(task),
        "fast, 1 env": lambda: ours(task),
        "reference, 1 env": lambda: ours(task, physics="reference"),
        "EnvPool, 256 envs": lambda: pool(task, 256, threads),
        "fast, 256 envs": lambda: ours(task, 256, threads),
        "reference, 256 envs": lambda: ours(task, 256, threads, physics="reference"),
    }
    print_table(
        "PickAndPlace, milliseconds",
        ["Env", "Construction", "Reset"],
        ([name, milliseconds(make), milliseconds(make().reset)] for name, make in makers.items()),
    )


def wrapped(threads: int) -> None:
    def stacked(env: Any, forms: Any, stack: tuple[str, ...]) -> Any:
        for name in stack:
            if name.islower():  # a curriculum, held at its start, where it does the most work
                env = forms.StartStateCurriculum(env, name, episodes=10**9)
            else:
                env = getattr(forms, name)(env)
        return env

    def rows() -> Rows:
        for stack in STACKS:
            env = stacked(ours("PickAndPlace"), wrappers, stack)
            envs = stacked(ours("PickAndPlace", 256, threads), wrappers.vector, stack)
            yield [" + ".join(stack) or "none", f"{rate(env):,.0f}", f"{rate(envs):,.0f}"]

    header = ["Wrappers", "`make`", "256 envs"]
    print_table("PickAndPlace under wrappers, random actions, steps per second", header, rows())


def pixels(threads: int) -> None:
    def stock_frames(size: int) -> float:
        """Gymnasium-Robotics's own rendering, of as many frames."""
        env = make_stock("PickAndPlace", render_mode="rgb_array", width=size, height=size)
        env.reset()
        env.render()
        return 1000 / float(
            milliseconds(lambda: [env.step(np.zeros(4)), env.render(), env.render()])
        )

    def rows() -> Rows:
        for size, depth in ((64, False), (84, False), (84, True), (256, False)):
            arguments: Any = {"image_size": size, "depth": depth}
            own = [ours("ValvePixels", count, threads, **arguments) for count in (None, 32)]
            for env in own:
                env.reset()  # the first picture loads OpenGL
            speeds = list(map(rate, own))
            yield [f"{size}{', depth' * depth}", *compared(stock_frames(size), *speeds)]

    header = ["Pixels", "gymnasium-robotics", "`make`", "32 envs"]
    print_table("Two pictures a step, steps per second", header, rows())
