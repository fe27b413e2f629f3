"""Runs scripts as jobs, side by side on this machine or on a Ray cluster."""

import functools
import io
import itertools
import os
import subprocess
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import rlmanip
from rlmanip.errors import UsageError, import_extra
from rlmanip.experiment.folder import RESULT, plain, tidy

MOST_JOBS = 100_000
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def baselines() -> dict[str, Path]:
    """The scripts by name: inside the installed package, or beside it in a checkout."""
    package = Path(rlmanip.__file__).parent
    installed = package / "baselines"
    folder = installed if installed.is_dir() else package / "../../baselines"
    return {path.stem: path.resolve() for path in sorted(folder.glob("*.py"))}


def find_script(name: str) -> Path:
    """A script of the user's, by path, or a baseline, by name."""
    if (path := Path(name).expanduser()).is_file():
        return path.resolve()
    if (stem := name.removeprefix("baselines/").removesuffix(".py")) in (known := baselines()):
        return known[stem]
    raise UsageError(f"{name!r} is neither a file nor one of the baselines: {', '.join(known)}")


class Job(NamedTuple):
    script: Path
    env_id: str
    flags: tuple[str, ...]
    seed: int

    def folder(self, root: Path) -> Path:
        """Named after the job, so that a sweep can be run again, or widened."""
        words = "_".join(flag.removeprefix("--") for flag in self.flags).replace("=", "_")
        setting = plain(words)[:120] or "defaults"
        if not setting.endswith(words) or not setting.strip("."):  # something was lost
            setting += f"_{zlib.crc32(repr(self.flags).encode()):08x}"
        return root / self.script.stem / plain(self.env_id) / setting / f"seed-{self.seed}"


def grid(
    scripts: Sequence[str],
    env_ids: Sequence[str],
    settings: Sequence[Sequence[str]],
    seeds: Sequence[int],
) -> list[Job]:
    """A job for every combination, the first seed of each before any second one."""
    if len(scripts) * len(env_ids) * len(settings) * len(seeds) > MOST_JOBS:
        raise UsageError(f"that makes over {MOST_JOBS:,} jobs")
    every = itertools.product(seeds, map(find_script, scripts), env_ids, map(tuple, settings))
    jobs = list(dict.fromkeys(Job(script, env, flags, seed) for seed, script, env, flags in every))
    owners: dict[Path, Job] = {}
    for job in jobs:
        if (other := owners.setdefault(job.folder(Path()), job)) != job:
            raise UsageError(f"{other} and {job} would share one folder: rename one script")
    return jobs


def run_jobs(
    jobs: Sequence[Job], root: Path, workers: int, threads: int, ray_address: str | None = None
) -> Iterator[tuple[Job, bool]]:
    """Yields each job as it ends, and whether it has finished. Its output is in `log.txt`.

    Finished jobs are not run again, and broken ones go on from their last checkpoint.
    """
    waiting = []
    for job in jobs:
        if (job.folder(root) / RESULT).exists():
            yield job, True
        else:
            waiting.append(job)
    if ray_address is not None:
        yield from _run_on_ray(waiting, root, threads, ray_address)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        futures = {pool.submit(_run, job, job.folder(root), threads): job for job in waiting}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)  # on Ctrl-C, which running jobs get too


def _run(job: Job, folder: Path, threads: int) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, str(job.script), f"--env-id={job.env_id}", f"--seed={job.seed}"]
    command += [f"--run-dir={folder}", f"--threads={threads}", "--resume", *job.flags]
    quiet = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {"TQDM_MININTERVAL": "30"}
    with (folder / "log.txt").open("wb") as log:
        subprocess.run(command, stdout=log, stderr=log, env=os.environ | quiet, check=False)
    return (folder / RESULT).exists()


def _run_on_ray(
    jobs: Sequence[Job], root: Path, threads: int, address: str
) -> Iterator[tuple[Job, bool]]:
    """The nodes need RLManip but no shared disk: scripts and run folders travel with the jobs."""
    ray = import_extra("ray", "cluster")
    try:
        ray.init(address, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise UsageError(f"cannot reach Ray at {address}: {error}") from None
    try:
        remote = functools.partial(ray.remote(num_cpus=threads)(_run_elsewhere).remote, threads)
        running = {remote(j, j.script.read_bytes(), _pack(j.folder(root))): j for j in jobs}
        while running:
            (done,), _ = ray.wait(list(running))
            folder = (job := running.pop(done)).folder(root)
            try:
                _unpack(ray.get(done), folder)
            except ray.exceptions.RayError as error:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / "log.txt").write_text(str(error), encoding="utf-8")
            yield job, (folder / RESULT).exists()
    finally:
        ray.shutdown()


def _run_elsewhere(threads: int, job: Job, source: bytes, archive: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as temporary:
        script, folder = Path(temporary, job.script.name), Path(temporary, "run")
        script.write_bytes(source)
        _unpack(archive, folder)
        _run(job._replace(script=script), folder, threads)
        return _pack(folder)


def _pack(folder: Path) -> bytes:
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        # The result comes last, so that a folder that has one is whole.
        for path in sorted(folder.glob("*"), key=lambda path: path.name == RESULT):
            tar.add(path, path.name)
    return archive.getvalue()


def _unpack(archive: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    if (folder / RESULT).exists():
        tidy(folder)
