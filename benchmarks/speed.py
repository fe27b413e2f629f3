"""Times every feature through each of its interfaces, beside the usual alternative.

python benchmarks/speed.py [--threads 2] [--only peers replay ...] [--peer-python PATH]

`--peer-python` is an interpreter that has panda-gym and robosuite: see motors.py.
"""

import importlib
import shutil
import sys
from pathlib import Path

import tyro

MODULES = {  # each is imported only if asked for, since each needs other libraries
    "simulation": ("peers", "sizes", "overheads", "set_up", "wrapped", "pixels"),
    "motors": ("motors",),
    "learners": ("replay", "clients", "neural", "tabular", "planners"),
    "commands": ("commands",),
}
SECTIONS = {section: module for module, sections in MODULES.items() for section in sections}


def main(threads: int = 2, only: tuple[str, ...] = (), peer_python: Path | None = None) -> None:
    if unknown := set(only) - set(SECTIONS):
        sys.exit(f"there is no section {unknown.pop()!r}; there are: {', '.join(SECTIONS)}")
    names = only or tuple(SECTIONS)
    if peer_python and "motors" not in names:
        sys.exit("--peer-python is for the section 'motors'")
    if peer_python and not shutil.which(peer_python):
        sys.exit(f"--peer-python must be a program, and {peer_python} is none")
    sections = {name: getattr(importlib.import_module(SECTIONS[name]), name) for name in names}
    for name, section in sections.items():
        if name == "motors":
            section(threads, peer_python)
        else:
            section(threads)


if __name__ == "__main__":
    tyro.cli(main)
