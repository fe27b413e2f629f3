"""The jobs of a sweep: each a script with its flags, and the folder that it fills."""

import itertools
import os
import subprocess
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from rlmanip.errors import UsageError
from rlmanip.training.records import PROGRESS, RESULT, locked, plain
from rlmanip.training.scripts import find_script, version_of

LOG = "log.txt"
VERSION = "script_version.txt"  # of the script that the job was started with
UNFINISHED = ".unfinished"  # from the job's start until it exits with 0
_MAX_JOBS = 100_000
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Script(NamedTuple):
    path: Path
    version: str
    folder_name: str

    @classmethod
    def in_sweep(cls, path: Path, root: Path) -> Script:
        """Once a script has been edited, its runs go into a folder of their own."""
        version = version_of(path)
        versioned_name = f"{path.stem}-{version}"
        is_edited = (root / versioned_name).exists() or any(
            file.read_text() != version and _holds_a_run(file.parent)
            for file in (root / path.stem).glob(f"*/*/*/{VERSION}")
        )
        return cls(path, version, versioned_name if is_edited else path.stem)


class Job(NamedTuple):
    script: Script
    env_id: str
    flags: tuple[str, ...]
    seed: int

    def folder(self, root: Path) -> Path:
        """Named after the job, so that a sweep can be run again, or widened."""
        words = "_".join(flag.removeprefix("--") for flag in self.flags).replace("=", "_")
        setting = plain(words)[:120] or "defaults"
        if not setting.endswith(words) or not setting.strip("."):  # something was lost
            setting += f"_{zlib.crc32(repr(self.flags).encode()):08x}"
        return root / self.script.folder_name / plain(self.env_id) / setting / f"seed-{self.seed}"


def grid(
    scripts: Sequence[str],
    env_ids: Sequence[str],
    settings: Sequence[Sequence[str]],
    seeds: Sequence[int],
    root: Path,
) -> list[Job]:
    """A job for every combination, the first seed of each before any second one."""
    count = len(scripts) * len(env_ids) * len(settings) * len(seeds)
    if not count:
        raise UsageError("give at least one script, one env id and one seed")
    if count > _MAX_JOBS:
        raise UsageError(f"that makes over {_MAX_JOBS:,} jobs")
    found = [Script.in_sweep(find_script(name), root) for name in scripts]
    if len({script.path for script in found}) > len({script.path.stem for script in found}):
        raise UsageError("two scripts of one name would share a folder: rename one")
    by_folder: dict[Path, Job] = {}
    for seed, script, env_id, flags in itertools.product(seeds, found, env_ids, settings):
        job = Job(script, env_id, tuple(flags), seed)
        if by_folder.setdefault(job.folder(root), job) != job:
            raise UsageError(f"{by_folder[job.folder(root)]} and {job} would share one folder")
    return list(by_folder.values())


def has_finished(folder: Path) -> bool:
    """A result is not enough: the upload after it may have failed."""
    return (folder / RESULT).exists() and not (folder / UNFINISHED).exists()


def run(job: Job, folder: Path, threads: int, lifeline: IO[bytes] | int) -> None:
    """Start the job or go on with it. It is stopped when the pipe `lifeline` closes."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, ".sweep.lock"):
        if has_finished(folder):
            return
        with locked(folder):  # the job of a sweep that was just killed may still be stopping
            pass
        if version_of(job.script.path) != job.script.version:
            raise UsageError(f"{job.script.path} was edited while the sweep ran")
        command = [sys.executable, "-I", str(_SUPERVISOR), sys.executable, str(job.script.path)]
        command += [f"--env-id={job.env_id}", f"--seed={job.seed}", f"--run-dir={folder}"]
        command += [f"--threads={threads}", *(["--resume"] if _holds_a_run(folder) else [])]
        command += job.flags
        environ = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        environ["TQDM_MININTERVAL"] = "30"  # seconds between progress bars in the log
        (folder / VERSION).write_text(job.script.version)
        (folder / UNFINISHED).touch()
        with (folder / LOG).open("wb") as log:
            status = subprocess.call(command, stdin=lifeline, stdout=log, stderr=log, env=environ)
        if status == 0:
            (folder / UNFINISHED).unlink()


def _holds_a_run(folder: Path) -> bool:
    return (folder / RESULT).exists() or (folder / PROGRESS).exists()
