"""Times every feature through each of its interfaces, beside the usual alternative.

python benchmarks/speed.py [--threads 2] [--only peers replay ...]
"""

import sys

import tyro

import commands
import learners
import simulation

SECTIONS = {
    section.__name__: section
    for section in (
        simulation.peers,
        simulation.sizes,
        simulation.overheads,
        simulation.set_up,
        simulation.wrapped,
        simulation.pixels,
        learners.replay,
        learners.clients,
        learners.neural,
        learners.tabular,
        learners.planners,
        commands.commands,
    )
}


def main(threads: int = 2, only: tuple[str, ...] = ()) -> None:
    if unknown := set(only) - set(SECTIONS):
        sys.exit(f"there is no section {unknown.pop()!r}; there are: {', '.join(SECTIONS)}")
    for name in only or SECTIONS:
        SECTIONS[name](threads)


if __name__ == "__main__":
    tyro.cli(main)
