"""One job of a sweep: a script with its flags, and the folder that it fills."""

import os
import subprocess
import sys
import zlib
from pathlib import Path
from typing import IO, NamedTuple

from rlmanip.errors import UsageError
from rlmanip.training.records import PROGRESS, RESULT, locked, plain
from rlmanip.training.scripts import version_of

LOG = "log.txt"
VERSION = "script_version.txt"  # of the script that the job was started with
UNFINISHED = ".unfinished"  # from the job's start until it exits with 0
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Script(NamedTuple):
    path: Path
    version: str
    folder_name: str

    @classmethod
    def in_sweep(cls, path: Path, root: Path) -> "Script":
        """Once a script has been edited, its runs go into a folder of their own."""
        version = version_of(path)
        marked = f"{path.stem}-{version}"
        holds_other_work = any(
            note.read_text() != version and _holds_a_run(note.parent)
            for note in (root / path.stem).glob(f"*/*/*/{VERSION}")
        )
        is_apart = holds_other_work or (root / marked).exists()
        return cls(path, version, marked if is_apart else path.stem)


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
        command = [sys.executable, str(job.script.path), f"--env-id={job.env_id}"]
        command += [f"--seed={job.seed}", f"--run-dir={folder}", f"--threads={threads}"]
        command += ["--resume"] * _holds_a_run(folder)
        quiet = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {"TQDM_MININTERVAL": "30"}
        (folder / VERSION).write_text(job.script.version)
        (folder / UNFINISHED).touch()
        with (folder / LOG).open("wb") as log:
            ended = subprocess.run(
                [sys.executable, "-I", str(_SUPERVISOR), *command, *job.flags],
                stdin=lifeline,
                stdout=log,
                stderr=log,
                env=os.environ | quiet,
                check=False,
            )
        if ended.returncode == 0:
            (folder / UNFINISHED).unlink()


def _holds_a_run(folder: Path) -> bool:
    return (folder / RESULT).exists() or (folder / PROGRESS).exists()
