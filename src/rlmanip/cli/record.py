"""`rlmanip record`."""

import contextlib
import dataclasses
import itertools
import json
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from tqdm import tqdm
from tyro.conf import OmitArgPrefixes

from rlmanip.analysis.demonstrations import Columns, Episode, play_episodes
from rlmanip.cli.actors import Actor
from rlmanip.errors import UsageError, import_extra, one_line
from rlmanip.files import check_can_make, write_new
from rlmanip.training.ranges import Range, check_ranges
from rlmanip.training.signals import StopSignals

FORMAT_VERSION = 1
_DEFAULT_FILE = Path("demonstrations.npz")
_MOST_ENVS = 100
_PATIENCE = 500  # failures in a row, before giving up on successes
Saver = Callable[[list[Episode]], Path]


@dataclasses.dataclass
class Record(Actor):
    seed: Annotated[int, Range(0, 2**62)] = 0
    """of the first episode; the default stays clear of the evaluation's"""
    out: Path | None = None
    """the .npz file to make; by default demonstrations.npz"""
    minari: str | None = None
    """make a Minari data set with this id instead, such as valve/expert-v0"""
    episodes: Annotated[int, Range(1, 10**6)] = 100
    """how many to keep"""
    noise: Annotated[float, Range(0, 100)] = 0.0
    """the standard deviation of Gaussian noise on continuous actions"""
    successes_only: bool = False
    """keep only episodes that end in success"""


def record(flags: OmitArgPrefixes[Record]) -> None:
    """Record demonstrations from a run, a shipped policy or an expert."""
    check_ranges(flags)
    if flags.minari and flags.out:
        raise UsageError("give --out or --minari, not both")
    save = _minari_saver(flags) if flags.minari else _npz_saver(flags)
    envs, act = flags.prepare(min(flags.episodes, _MOST_ENVS))
    if flags.noise and not isinstance(envs.single_action_space, spaces.Box):
        raise UsageError("--noise needs continuous actions")
    episodes = play_episodes(envs, act, flags.seed, flags.noise)
    wanted = _successes(episodes) if flags.successes_only else episodes
    kept: list[Episode] = []
    with contextlib.closing(envs), StopSignals() as signals:
        try:
            first = itertools.islice(wanted, flags.episodes)
            kept.extend(tqdm(first, total=flags.episodes, unit="episode"))
        finally:  # however it has ended, the finished episodes are saved
            signals.ignore()
            if kept:
                _report(kept, save(kept), flags.seed)


def _report(kept: list[Episode], place: Path, first_seed: int) -> None:
    tried = kept[-1].seed - first_seed + 1
    steps = sum(len(episode.steps["reward"]) for episode in kept)
    print(f"Saved {len(kept):,} of {tried:,} episodes, {steps:,} steps, to {place}")


def _successes(episodes: Iterator[Episode]) -> Iterator[Episode]:
    failures, reports_success = 0, False
    for episode in episodes:
        reports_success |= episode.reports_success
        failures = 0 if episode.steps["is_success"][-1] else failures + 1
        if not failures:
            yield episode
        elif failures == _PATIENCE and reports_success:
            raise UsageError(
                f"{failures} episodes in a row have failed: lower --noise, or keep all"
            )
        elif failures == _PATIENCE:
            raise UsageError("--successes-only needs an env that reports is_success or success")


def _npz_saver(flags: Record) -> Saver:
    path = check_can_make(flags.out or _DEFAULT_FILE)
    if path.suffix.lower() != ".npz":
        raise UsageError(f"--out must end in .npz, not {path.name!r}; for Minari, give --minari")

    def save(episodes: list[Episode]) -> Path:
        parts = [_as_steps(*each) for each in enumerate(episodes)]
        arrays: Any = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        if not any(episode.reports_success for episode in episodes):
            del arrays["is_success"]
        arrays["seeds"] = [episode.seed for episode in episodes]
        arrays["about"] = json.dumps({"format_version": FORMAT_VERSION, **flags.setup})

        def write(to: Path) -> None:
            with to.open("wb") as file:
                np.savez_compressed(file, **arrays)

        return write_new(path, write)

    return save


def _as_steps(number: int, episode: Episode) -> Columns:
    steps = episode.steps | {"episode": np.full(len(episode.steps["reward"]), number)}
    for key, rows in episode.observations.items():
        steps |= {key: rows[:-1], f"next_{key}": rows[1:]}
    return steps


def _minari_saver(flags: Record) -> Saver:
    minari = import_extra("minari", "data")
    import_extra("h5py", "data")
    ids = minari.dataset.minari_dataset
    try:
        namespace, name, version = ids.parse_dataset_id(flags.minari)
    except (TypeError, ValueError):
        raise UsageError(
            f"--minari needs an id like valve/expert-v0, not {flags.minari!r}"
        ) from None
    check_can_make(minari.storage.get_dataset_path(flags.minari))
    env, _ = flags.prepare()
    try:
        env.spec.to_json()
    except (TypeError, ValueError):
        raise UsageError(
            f"Minari stores how to make {env.spec.id}, so register it with "
            'entry_point="module:Class" and arguments that JSON can hold'
        ) from None

    def save(episodes: list[Episode]) -> Path:
        buffers = [
            minari.data_collector.EpisodeBuffer(
                seed=episode.seed,
                observations=_as_space_has_them(episode.observations, env.observation_space),
                actions=episode.steps["action"],
                rewards=episode.steps["reward"],
                terminations=episode.steps["terminated"],
                truncations=episode.steps["truncated"],
            )
            for episode in episodes
        ]
        # If a data set has taken the id meanwhile, this one gets the next version.
        later = (ids.gen_dataset_id(namespace, name, number) for number in itertools.count(version))
        free = next(each for each in later if not minari.storage.get_dataset_path(each).exists())
        place = minari.storage.get_dataset_path(free)
        with env, warnings.catch_warnings(action="ignore", category=UserWarning):  # on blank fields
            try:
                minari.create_dataset_from_buffers(free, buffers, env, jpeg_encoding=False)
            except (OSError, RuntimeError) as error:  # as h5py reports a full disk
                shutil.rmtree(place, ignore_errors=True)
                raise UsageError(f"cannot write {place}: {one_line(error)}") from None
        return place

    return save


def _as_space_has_them(observations: Columns, space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return observations
    rows = observations["observation"]
    return tuple(rows.T) if isinstance(space, spaces.Tuple) else rows
