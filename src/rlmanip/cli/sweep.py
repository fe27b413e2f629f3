"""`rlmanip sweep`."""

import contextlib
import itertools
import sys
from pathlib import Path
from typing import Annotated

import tyro

from rlmanip.cpus import usable_cpus
from rlmanip.errors import UsageError
from rlmanip.sweeps.jobs import LOG, VERSION, has_finished
from rlmanip.sweeps.runners import grid, run_here, run_on_ray
from rlmanip.training.argv import split_outside_brackets
from rlmanip.training.envs import find_spec
from rlmanip.training.records import read_record
from rlmanip.training.signals import Stopped, StopSignals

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
    if workers is not None and ray is not None:
        raise UsageError("--workers is for this machine: Ray runs as many jobs as it has CPUs for")
    for env_id in env_ids if ray is None else ():
        find_spec(env_id)
    out = out.expanduser()
    jobs = grid(scripts, env_ids, settings(flags), seeds, out)
    for script in dict.fromkeys(job.script for job in jobs):
        if script.folder_name != script.path.stem:
            print(
                f"{script.path.name} has been edited. Its runs go into {out / script.folder_name}"
            )

    numbers = (f"[{count}/{len(jobs)}]" for count in itertools.count(1))
    waiting = []
    for job in jobs:
        if has_finished(folder := job.folder(out)):
            print(f"{next(numbers)} {folder}: {_score(folder)} ({_why_skipped(folder)})")
        else:
            waiting.append(job)
    if ray is None:
        endings = run_here(waiting, out, threads, workers or max(usable_cpus() // threads, 1))
    else:
        endings = run_on_ray(waiting, out, threads, ray)
    failures = []
    try:
        with StopSignals(), contextlib.closing(endings):
            for job, obstacle in endings:
                is_done = has_finished(folder := job.folder(out))
                score = _score(folder) if is_done else "FAILED"
                print(f"{next(numbers)} {folder}: {score}", flush=True)
                if not is_done:
                    failures.append(f"{folder}: {obstacle}" if obstacle else _end_of_log(folder))
    except Stopped:
        print("Stopped. Run the same command again to go on.", file=sys.stderr)
        raise
    for failure in failures:
        print(f"\n{failure}", file=sys.stderr)
    if failures:
        sys.exit(f"{len(failures)} of {len(jobs)} runs failed. The same command tries them again.")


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
        each = map(str.strip, split_outside_brackets(values, ","))
        choices[name] = [(name, value) for value in each if value]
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


def _why_skipped(folder: Path) -> str:
    unknown = "" if (folder / VERSION).exists() else ", by an unknown version of the script"
    return f"skipped: finished earlier{unknown}"


def _end_of_log(folder: Path) -> str:
    lines = (folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
    return "\n  ".join([f"{folder / LOG} ends:", *lines[-8:]])


def _score(folder: Path) -> str:
    try:
        result = read_record(folder) or {}
    except UsageError as error:  # one such result is no reason to stop the other jobs
        return str(error)
    success = result["success_rate"]
    return f"return {result['mean_return']:.4g}" if success is None else f"success {success:.1%}"
