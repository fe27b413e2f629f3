"""Writes episodes to disk. Making a writer checks its target, before any episode is played."""

import itertools
import json
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Env, spaces

from rlmanip.analysis.demonstrations import Columns, Episode
from rlmanip.errors import UsageError, import_extra, one_line
from rlmanip.files import check_can_make, write_new

FORMAT_VERSION = 1


class NpzWriter:
    def __init__(self, path: Path, about: Mapping[str, object]):
        self.path = check_can_make(path)
        if path.suffix.lower() != ".npz":
            raise UsageError(f"--out must end in .npz, not {path.name!r}; for Minari, use --minari")
        self.about = json.dumps({"format_version": FORMAT_VERSION, **about})

    def save(self, episodes: Sequence[Episode]) -> Path:
        parts = [_transitions(episode, number) for number, episode in enumerate(episodes)]
        arrays: Any = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        if not any(episode.reports_success for episode in episodes):
            del arrays["is_success"]
        arrays["seeds"] = [episode.seed for episode in episodes]

        def write(to: Path) -> None:
            with to.open("wb") as file:  # to a name in capitals, NumPy would add .npz
                np.savez_compressed(file, **arrays, about=self.about)

        return write_new(self.path, write)


class MinariWriter:
    def __init__(self, dataset_id: str, env: Env):
        self.minari = import_extra("minari", "data")
        import_extra("h5py", "data")
        self.env = env
        try:
            self.id_parts = self.minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
        except TypeError, ValueError:
            raise UsageError(f"--minari needs an id like a/expert-v0, not {dataset_id!r}") from None
        check_can_make(self.minari.storage.get_dataset_path(dataset_id))
        assert env.spec is not None
        try:
            env.spec.to_json()
        except TypeError, ValueError:
            raise UsageError(
                f"Minari stores how to make {env.spec.id}, so register it with "
                'entry_point="module:Class" and arguments that JSON can hold'
            ) from None

    def save(self, episodes: Sequence[Episode]) -> Path:
        minari = self.minari
        buffers = [
            minari.data_collector.EpisodeBuffer(
                seed=episode.seed,
                observations=self._observations(episode),
                actions=episode.steps["action"],
                rewards=episode.steps["reward"],
                terminations=episode.steps["terminated"],
                truncations=episode.steps["truncated"],
            )
            for episode in episodes
        ]
        namespace, name, first_version = self.id_parts
        for version in itertools.count(first_version):  # the id may have been taken meanwhile
            free_id = minari.dataset.minari_dataset.gen_dataset_id(namespace, name, version)
            path = minari.storage.get_dataset_path(free_id)
            if not path.exists():
                break
        # Minari warns about each blank field, such as the author.
        with self.env, warnings.catch_warnings(action="ignore", category=UserWarning):
            try:
                minari.create_dataset_from_buffers(free_id, buffers, self.env, jpeg_encoding=False)
            except (OSError, RuntimeError) as error:  # as h5py reports a full disk
                shutil.rmtree(path, ignore_errors=True)
                raise UsageError(f"cannot write {path}: {one_line(error)}") from None
        return path

    def _observations(self, episode: Episode) -> Columns | tuple[np.ndarray, ...] | np.ndarray:
        if isinstance(self.env.observation_space, spaces.Dict):
            return episode.observations
        rows = episode.observations["observation"]
        return tuple(rows.T) if isinstance(self.env.observation_space, spaces.Tuple) else rows


def _transitions(episode: Episode, number: int) -> Columns:
    columns = episode.steps | {"episode": np.full(len(episode.steps["reward"]), number)}
    for key, rows in episode.observations.items():
        columns |= {key: rows[:-1], f"next_{key}": rows[1:]}
    return columns
