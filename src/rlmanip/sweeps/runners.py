"""Runs scripts as jobs, side by side on this machine or on a Ray cluster."""

import contextlib
import io
import os
import tempfile
import zipfile
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from rlmanip.errors import UsageError, import_extra, one_line
from rlmanip.sweeps import jobs
from rlmanip.sweeps.jobs import Job
from rlmanip.training.records import RESULT, tidy

# Each job as it ends, and what kept it from running, or "".
type Outcomes = Generator[tuple[Job, str]]


def run_here(waiting: Sequence[Job], root: Path, threads: int, workers: int) -> Outcomes:
    """Closing the result stops the jobs that are running."""
    with _lifeline() as (lifeline, held_end), ThreadPoolExecutor(workers) as pool:
        try:
            futures = {}
            for job in waiting:
                futures[pool.submit(jobs.run, job, job.folder(root), threads, lifeline)] = job
            for future in as_completed(futures):
                yield futures[future], str(future.exception() or "")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            held_end.close()


def run_on_ray(waiting: Sequence[Job], root: Path, threads: int, address: str) -> Outcomes:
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
            num_gpus = int(has_gpus and "--cuda" in job.flags)
            task = ray.remote(num_cpus=threads, num_gpus=num_gpus)(_run_on_node)
            source = job.script.path.read_bytes()
            running[task.remote(job, threads, source, _pack(job.folder(root)))] = job
        while running:
            (done,), _ = ray.wait(list(running))
            job = running.pop(done)
            try:
                _unpack(ray.get(done), job.folder(root))
                yield job, ""
            except ray.exceptions.RayError as error:
                yield job, str(error)
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _lifeline() -> Iterator[tuple[io.BufferedReader, io.BufferedWriter]]:
    """A pipe that nothing is written to. Its readers learn when this process is gone."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as lifeline, os.fdopen(writing, "wb") as held_end:
        yield lifeline, held_end


def _run_on_node(job: Job, threads: int, source: bytes, archive: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as temporary, _lifeline() as (lifeline, _):
        script = Path(temporary, job.script.path.name)
        folder = Path(temporary, "run")
        script.write_bytes(source)
        _unpack(archive, folder)
        jobs.run(job._replace(script=job.script._replace(path=script)), folder, threads, lifeline)
        return _pack(folder)


def _pack(folder: Path) -> bytes:
    """Without links, such as those of Weights & Biases, which lead nowhere on another machine."""
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as zipped:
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
