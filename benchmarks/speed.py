"""Times every feature through each of its interfaces, beside the usual alternative.

python benchmarks/speed.py [--threads 2] [--only peers replay ...] [--peer-python PATH]

`--peer-python` is an interpreter that has panda-gym and robosuite: see motors.py.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import tyro

import commands
import learners
import motors
import simulation

SECTIONS: dict[str, Callable[[int], None]] = {
    section.__name__: section
    for section in (
        simulation.peers,
        simulation.sizes,
        simulation.overheads,
        simulation.set_up,
        simulation.wrapped,
        simulation.pixels,
        motors.motors,
        learners.replay,
        learners.clients,
        learners.neural,
        learners.tabular,
        learners.planners,
        commands.commands,
    )
}


def main(threads: int = 2, only: tuple[str, ...] = (), peer_python: Path | None = None) -> None:
    if unknown := set(only) - set(SECTIONS):
        sys.exit(f"there is no section {unknown.pop()!r}; there are: {', '.join(SECTIONS)}")
    names = only or tuple(SECTIONS)
    if peer_python and "motors" not in names:
        sys.exit("--peer-python is for the section 'motors'")
    if peer_python and not shutil.which(peer_python):
        sys.exit(f"--peer-python must be a program, and {peer_python} is none")
    for name in names:
        if name == "motors":
            motors.motors(threads, peer_python)
        else:
            SECTIONS[name](threads)


if __name__ == "__main__":
    tyro.cli(main)
