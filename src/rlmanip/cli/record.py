"""`rlmanip record`."""

import contextlib
import dataclasses
import itertools
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from tqdm import tqdm
from tyro.conf import OmitArgPrefixes

from rlmanip.cli.actors import Actor
from rlmanip.errors import UsageError, import_extra
from rlmanip.experiment.evaluation import LONGEST_EPISODE, restart
from rlmanip.experiment.flags import check_ranges, limited
from rlmanip.experiment.folder import check_unused, write_atomically
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.flatten import as_array
from rlmanip.wrappers.infos import success_of

FORMAT_VERSION = 1
_MOST_ENVS = 100
_PATIENCE = 500  # failures in a row, before giving up on successes
Episode = dict[str, Any]


@dataclasses.dataclass
class Record(Actor):
    seed: int = limited(0, 0, 2**62)
    """of the first episode; the default stays clear of the evaluation's"""
    out: Path = Path("demonstrations.npz")
    """the .npz file to make"""
    minari: str | None = None
    """make a Minari data set with this id instead, such as valve/expert-v0"""
    episodes: int = limited(100, 1, 10**6)
    """how many to keep"""
    noise: float = limited(0.0, 0, 100)
    """the standard deviation of Gaussian noise on continuous actions"""
    successes_only: bool = False
    """keep only episodes that end in success"""


def record(flags: OmitArgPrefixes[Record]) -> None:
    """Record demonstrations from a run, a shipped policy or an expert."""
    check_ranges(flags)
    save = _minari_saver(flags) if flags.minari else _npz_saver(flags)
    envs, act = flags.prepare(min(flags.episodes, _MOST_ENVS))
    with contextlib.closing(envs):
        if flags.noise and not isinstance(envs.single_action_space, spaces.Box):
            raise UsageError("--noise needs continuous actions")
        episodes = _episodes(envs, act, flags.seed, flags.noise)
        wanted = _successes(episodes) if flags.successes_only else episodes
        kept = list(
            tqdm(itertools.islice(wanted, flags.episodes), total=flags.episodes, unit="episode")
        )
    place, tried = save(kept), kept[-1]["seed"] - flags.seed + 1
    steps = sum(len(episode["reward"]) for episode in kept)
    print(f"Saved {len(kept):,} of {tried:,} episodes, {steps:,} steps, to {place}")


def _episodes(
    envs: VectorEnv, act: Callable[..., Any], seed: int, noise: float
) -> Iterator[Episode]:
    """Endless episodes, in the order of their seeds."""
    rng, space = np.random.default_rng([seed, 1]), envs.single_action_space
    for first_seed in itertools.count(seed, envs.num_envs):
        observation, outcomes = restart(act, envs, first_seed), OutcomeReader(envs)
        seen = [_entries(observation)]
        steps: list[dict[str, np.ndarray]] = []
        lengths, playing = np.zeros(envs.num_envs, int), np.ones(envs.num_envs, bool)
        while playing.any() and len(steps) < LONGEST_EPISODE:
            action = act(observation)
            if isinstance(space, spaces.Box):
                action = action + noise * rng.standard_normal(action.shape)
                action = np.clip(action, space.low, space.high).astype(space.dtype)
            observation, reward, terminated, truncated, info = envs.step(action)
            reached, info, _ = outcomes.read(observation, terminated | truncated, info)
            step = dict(action=action, reward=reward, terminated=terminated, truncated=truncated)
            success = success_of(info)
            steps.append(step if success is None else step | {"is_success": success})
            seen.append(_entries(reached))
            lengths += playing
            playing &= ~(terminated | truncated)
        observations, columns = _stacked(seen), _stacked(steps)
        for index, length in enumerate(lengths):
            episode: Episode = {key: rows[:length, index] for key, rows in columns.items()}
            episode["observations"] = {
                k: rows[: length + 1, index] for k, rows in observations.items()
            }
            yield episode | {"seed": first_seed + index}


def _successes(episodes: Iterator[Episode]) -> Iterator[Episode]:
    failures = 0
    for episode in episodes:
        if "is_success" not in episode:
            raise UsageError("--successes-only needs an env that reports is_success or success")
        failures = 0 if episode["is_success"][-1] else failures + 1
        if failures == _PATIENCE:
            raise UsageError(
                f"{_PATIENCE} episodes in a row have failed: lower --noise, or keep all"
            )
        if not failures:
            yield episode


def _entries(observation: Any) -> Mapping[str, np.ndarray]:
    if isinstance(observation, tuple):
        observation = as_array(observation).astype(np.int64)
    return observation if isinstance(observation, Mapping) else {"observation": observation}


def _stacked(steps: list[Any]) -> dict[str, np.ndarray]:
    """Some envs report success only at an episode's end, so a step may lack that key."""
    like = {key: rows for step in steps for key, rows in step.items()}
    return {
        k: np.array([s[k] if k in s else np.zeros_like(v) for s in steps]) for k, v in like.items()
    }


def _npz_saver(flags: Record) -> Callable[[list[Episode]], object]:
    path = check_unused(flags.out)
    if path.suffix.lower() != ".npz":
        raise UsageError(f"--out must end in .npz, not {path.name!r}; for Minari, give --minari")

    def save(episodes: list[Episode]) -> Path:
        def as_steps(number: int, episode: Episode) -> dict[str, np.ndarray]:
            steps = {key: rows for key, rows in episode.items() if isinstance(rows, np.ndarray)}
            for key, rows in episode["observations"].items():
                steps |= {key: rows[:-1], f"next_{key}": rows[1:]}
            return steps | {"episode": np.full(len(episode["reward"]), number)}

        parts = [as_steps(*each) for each in enumerate(episodes)]
        arrays: Any = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        about = {"format_version": FORMAT_VERSION, **flags.setup}
        arrays |= {"seeds": [episode["seed"] for episode in episodes], "about": json.dumps(about)}

        def write(to: Path) -> None:
            with to.open("wb") as file:
                np.savez_compressed(file, **arrays)

        write_atomically(path, write)
        return path

    return save


def _minari_saver(flags: Record) -> Callable[[list[Episode]], object]:
    minari = import_extra("minari", "data")
    try:
        minari.dataset.minari_dataset.parse_dataset_id(flags.minari)
    except (TypeError, ValueError):
        raise UsageError(
            f"--minari needs an id like valve/expert-v0, not {flags.minari!r}"
        ) from None
    place = check_unused(minari.storage.get_dataset_path(flags.minari))

    def save(episodes: list[Episode]) -> Path:
        env, _ = flags.prepare()
        is_dict = isinstance(env.observation_space, spaces.Dict)
        buffers = [
            minari.data_collector.EpisodeBuffer(
                seed=each["seed"],
                observations=each["observations"]
                if is_dict
                else each["observations"]["observation"],
                actions=each["action"],
                rewards=each["reward"],
                terminations=each["terminated"],
                truncations=each["truncated"],
            )
            for each in episodes
        ]
        with env, warnings.catch_warnings(action="ignore", category=UserWarning):  # on blank fields
            minari.create_dataset_from_buffers(flags.minari, buffers, env, jpeg_encoding=False)
        return place

    return save
