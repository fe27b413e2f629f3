"""`rlmanip sweep`."""

import contextlib
import itertools
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import tyro

from rlmanip.cpus import usable_cpus
from rlmanip.errors import UsageError
from rlmanip.sweeps.jobs import LOG, VERSION, grid, has_finished
from rlmanip.sweeps.runners import run_here, run_on_ray
from rlmanip.training.argv import SENSOR_FLAGS, split_outside_brackets
from rlmanip.training.envs import find_spec
from rlmanip.training.records import read_record
from rlmanip.training.scripts import find_script
from rlmanip.training.signals import Stopped, StopSignals

_SET_BY_THE_SWEEP = ("env-id", "seed", "run-dir", "threads", "resume")
_SWITCH_PREFIXES = {"true": "", "yes": "", "on": "", "false": "no-", "no": "no-", "off": "no-"}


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
        env_ids: registered ids, or module:Id
        seeds: the seeds to run each combination with
        flags: the values to try, as in reward=sparse,staged aids=yes,no env-kwargs.damping=0.2,0.8
        out: the folder for all the runs
        workers: jobs at a time on this machine; by default as many as its CPUs have room for
        threads: the number of threads that each job may use
        ray: the address of a Ray cluster to run the jobs on, such as auto or ray://head:10001
    """
    if threads < 1 or (workers is not None and workers < 1):
        raise UsageError("--threads and --workers must be at least 1")
    if workers is not None and ray is not None:
        raise UsageError("--workers is for this machine: Ray runs as many jobs as it has CPUs for")
    if ray is None:  # a cluster's nodes may have modules that this machine lacks
        for env_id in env_ids:
            find_spec(env_id)
    out = out.expanduser()
    # The scripts' flags that take text, such as `input: Literal["true", "delayed"]`.
    sources = "\n".join(find_script(name).read_text("utf-8", "replace") for name in scripts)
    text_flags = re.findall(r"(?m)^ +([\w-]+): (?:Literal|str)\b", sources.replace("_", "-"))
    jobs = grid(scripts, env_ids, settings(flags, text_flags), seeds, out)
    for path, _, folder_name in dict.fromkeys(job.script for job in jobs):
        if folder_name != path.stem:
            print(f"{path.name} has been edited. Its runs go into {out / folder_name}")

    counter = (f"[{count}/{len(jobs)}]" for count in itertools.count(1))
    waiting = []
    for job in jobs:
        folder = job.folder(out)
        if has_finished(folder):
            note = "" if (folder / VERSION).exists() else ", by an unknown version of the script"
            print(f"{next(counter)} {folder}: {_score(folder)} (skipped: finished earlier{note})")
        else:
            waiting.append(job)
    if ray is None:
        outcomes = run_here(waiting, out, threads, workers or max(usable_cpus() // threads, 1))
    else:
        outcomes = run_on_ray(waiting, out, threads, ray)
    failures = []
    try:
        with StopSignals(), contextlib.closing(outcomes):
            for job, error in outcomes:
                folder = job.folder(out)
                score = _score(folder) if has_finished(folder) else "FAILED"
                print(f"{next(counter)} {folder}: {score}", flush=True)
                if score == "FAILED":
                    failures.append(f"{folder}: {error}" if error else _end_of_log(folder))
    except Stopped:
        print("Stopped. Run the same command again to go on.", file=sys.stderr)
        raise
    if failures:
        print("", *failures, sep="\n\n", file=sys.stderr)
        sys.exit(f"{len(failures)} of {len(jobs)} runs failed. The same command tries them again.")


def settings(flags: Sequence[str], text_flags: Collection[str] = ()) -> list[list[str]]:
    """A script's command line, for each combination of the flags' values."""
    choices = {}
    for flag in flags:
        name, _, values = flag.partition("=")
        head, dot, key = name.strip().lstrip("-").partition(".")
        name = head.replace("_", "-") + dot + key
        if not (head and values.strip(", ")):
            raise UsageError(f"give each of --flags as name=value,value, not {flag!r}")
        if name in choices or name in _SET_BY_THE_SWEEP:
            raise UsageError(f"--flags may not set {name}, which is set already")
        stripped = map(str.strip, split_outside_brackets(values, ","))
        choices[name] = [(name, value) for value in stripped if value]
    combinations = itertools.product(*(choices[name] for name in sorted(choices)))
    return [_command_line(dict(combination), text_flags) for combination in combinations]


def _command_line(setting: dict[str, str], text_flags: Collection[str]) -> list[str]:
    words = []
    pairs: dict[str, list[str]] = {}  # of the flags that take key=value
    for name, value in setting.items():
        flag, has_key, key = name.partition(".")
        if has_key and f"--{flag}" in ("--env-kwargs", *SENSOR_FLAGS):
            pairs.setdefault(flag, []).append(f"{key}={value}")
        elif value.lower() in _SWITCH_PREFIXES and name not in text_flags:
            words.append(f"--{_SWITCH_PREFIXES[value.lower()]}{name}")
        else:
            words += [f"--{name}", *value.split()]
    for flag, values in pairs.items():
        words += [f"--{flag}", *values]
    return words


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
