"""Runs scripts as jobs, side by side on this machine or on a Ray cluster."""

import contextlib
import functools
import io
import itertools
import os
import tempfile
import zipfile
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from rlmanip.errors import UsageError, import_extra, one_line
from rlmanip.sweeps import jobs
from rlmanip.sweeps.jobs import Job, Script
from rlmanip.training.records import RESULT, tidy
from rlmanip.training.scripts import find_script

MOST_JOBS = 100_000
# Each job as it ends, and what kept it from running, if anything.
Endings = Generator[tuple[Job, str | None], None, None]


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
    if count > MOST_JOBS:
        raise UsageError(f"that makes over {MOST_JOBS:,} jobs")
    found = [Script.in_sweep(find_script(name), root) for name in scripts]
    if len({script.path for script in found}) > len({script.path.stem for script in found}):
        raise UsageError("two scripts of one name would share a folder: rename one")
    every = itertools.product(seeds, found, env_ids, map(tuple, settings))
    distinct = dict.fromkeys(Job(script, env, flags, seed) for seed, script, env, flags in every)
    owners: dict[Path, Job] = {}
    for job in distinct:
        if (other := owners.setdefault(job.folder(root), job)) != job:
            raise UsageError(f"{other} and {job} would share one folder")
    return list(distinct)


def run_here(waiting: Sequence[Job], root: Path, threads: int, workers: int) -> Endings:
    """Closing the result stops the jobs that are running."""
    with _lifeline() as (lifeline, held_end):
        pool = ThreadPoolExecutor(workers)
        try:
            futures = {
                pool.submit(_try, job, job.folder(root), threads, lifeline): job for job in waiting
            }
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            held_end.close()
            pool.shutdown()


def run_on_ray(waiting: Sequence[Job], root: Path, threads: int, address: str) -> Endings:
    """The nodes need RLManip but no shared disk: scripts and run folders travel with the jobs."""
    ray = import_extra("ray", "cluster")
    try:
        ray.init(address, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise UsageError(f"cannot reach Ray at {address}: {one_line(error)}") from None
    try:
        # As on one machine, --cuda means a GPU if there is one. Ray would wait for one for ever.
        has_gpus = bool(ray.cluster_resources().get("GPU"))
        running = {}
        for job in waiting:
            needs = {"num_cpus": threads, "num_gpus": int(has_gpus and "--cuda" in job.flags)}
            start = functools.partial(ray.remote(**needs)(_run_elsewhere).remote, threads, job)
            running[start(job.script.path.read_bytes(), _pack(job.folder(root)))] = job
        while running:
            (done,), _ = ray.wait(list(running))
            job = running.pop(done)
            try:
                _unpack(ray.get(done), job.folder(root))
            except ray.exceptions.RayError as error:
                yield job, str(error)
            else:
                yield job, None
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _lifeline() -> Iterator[tuple[io.BufferedReader, io.BufferedWriter]]:
    """A pipe that nothing is written to. Its readers learn when this process is gone."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as lifeline, os.fdopen(writing, "wb") as held_end:
        yield lifeline, held_end


def _try(job: Job, folder: Path, threads: int, lifeline: io.BufferedReader) -> str | None:
    try:
        jobs.run(job, folder, threads, lifeline)
    except (UsageError, OSError) as error:
        return str(error)
    return None


def _run_elsewhere(threads: int, job: Job, source: bytes, archive: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as temporary, _lifeline() as (lifeline, _):
        script, folder = Path(temporary, job.script.path.name), Path(temporary, "run")
        script.write_bytes(source)
        _unpack(archive, folder)
        jobs.run(job._replace(script=job.script._replace(path=script)), folder, threads, lifeline)
        return _pack(folder)


def _pack(folder: Path) -> bytes:
    """Without links, such as those of Weights & Biases, which lead nowhere on another machine."""
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    with zipfile.ZipFile(archive := io.BytesIO(), "w", strict_timestamps=False) as zipped:
        # The result comes last, so that a folder that has one is whole.
        for path in sorted(files, key=lambda path: path.name == RESULT):
            zipped.write(path, path.relative_to(folder))
    return archive.getvalue()


def _unpack(archive: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
        zipped.extractall(folder)
        if jobs.UNFINISHED not in zipped.namelist():
            (folder / jobs.UNFINISHED).unlink(missing_ok=True)
    if (folder / RESULT).exists():
        tidy(folder)
