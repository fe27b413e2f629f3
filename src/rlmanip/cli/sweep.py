"""`rlmanip sweep`."""

import itertools
import os
import sys
from pathlib import Path
from typing import Annotated

import tyro

from rlmanip.errors import UsageError
from rlmanip.experiment.folder import read_record
from rlmanip.experiment.making import find_spec
from rlmanip.experiment.sweep import grid, run_jobs

_SET_BY_THE_SWEEP = ("env-id", "seed", "run-dir", "threads", "resume")


def sweep(
    scripts: tuple[str, ...],
    env_ids: tuple[str, ...],
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5),
    flags: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE,VALUE...")] = (),
    out: Path = Path("runs/sweep"),
    workers: int | None = None,
    threads: int = 1,
    ray: str | None = None,
) -> None:
    """Train every combination. When run again, it skips finished runs and resumes broken ones.

    Args:
        scripts: baselines by name, or scripts of your own by path
        env_ids: ids, or module:Id
        seeds: of each combination
        flags: such as reward=sparse,staged anneal-lr=true,false env-kwargs.damping=0.2,0.8
        out: the folder for all the runs
        workers: jobs at a time on this machine; by default as many as its CPUs have room for
        threads: that each job may use
        ray: the address of a Ray cluster to run the jobs on, such as auto or ray://head:10001
    """
    if threads < 1 or (workers is not None and workers < 1):
        raise UsageError("--threads and --workers must be at least 1")
    for env_id in env_ids if ray is None else ():
        find_spec(env_id)
    jobs, out = grid(scripts, env_ids, settings(flags), seeds), out.expanduser()
    workers = workers or max((os.cpu_count() or 1) // threads, 1)
    failed = []
    try:
        for count, (job, has_finished) in enumerate(run_jobs(jobs, out, workers, threads, ray), 1):
            folder = job.folder(out)
            print(
                f"[{count}/{len(jobs)}] {folder}: {_score(folder) if has_finished else 'FAILED'}",
                flush=True,
            )
            failed += [] if has_finished else [folder / "log.txt"]
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command again to go on.")
    for log in failed:
        last_lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-8:]
        print(f"\n{log} ends:", *last_lines, sep="\n  ", file=sys.stderr)
    if failed:
        sys.exit(f"{len(failed)} of {len(jobs)} runs failed. The same command tries them again.")


def settings(flags: tuple[str, ...]) -> list[list[str]]:
    """The words for a script's command line, for each combination of the flags' values."""
    choices = {}
    for flag in flags:
        name, _, values = flag.partition("=")
        head, dot, key = name.strip().lstrip("-").partition(".")
        name = head.replace("_", "-") + dot + key
        if not (head and values.strip(", ")):
            raise UsageError(f"give each of --flags as name=value,value, not {flag!r}")
        if name in choices or name in _SET_BY_THE_SWEEP:
            raise UsageError(f"--flags may not set {name}, which is set already")
        choices[name] = [(name, value.strip()) for value in values.split(",") if value.strip()]
    return [
        _words(dict(each))
        for each in itertools.product(*(choices[name] for name in sorted(choices)))
    ]


def _words(setting: dict[str, str]) -> list[str]:
    words, arguments = [], []
    for name, value in setting.items():
        if name.startswith("env-kwargs."):
            arguments.append(f"{name.partition('.')[2]}={value}")
        elif value.lower() in ("true", "false") and name != "input":  # whose "true" is a choice
            words.append(f"--{name}" if value.lower() == "true" else f"--no-{name}")
        else:
            words += [f"--{name}", *value.split()]
    return words + ["--env-kwargs", *arguments] * bool(arguments)


def _score(folder: Path) -> str:
    result = read_record(folder) or {}
    success = result["success_rate"]
    return f"return {result['mean_return']:.4g}" if success is None else f"success {success:.1%}"
