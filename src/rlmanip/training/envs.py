"""Makes the envs that scripts train and evaluate on, and explains what goes wrong."""

import contextlib
import dataclasses
import difflib
import functools
import importlib
import io
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from rlmanip import wrappers
from rlmanip.envs.validation import check_names
from rlmanip.errors import UsageError, one_line
from rlmanip.registration import VECTOR_ENTRY_POINT
from rlmanip.training.episode_replay import EpisodeReplay
from rlmanip.training.frozen_lake import check_is_one_lake, is_lake
from rlmanip.wrappers.layers import task_env, time_limit
from rlmanip.wrappers.observations import array_space

_STOCK_FETCH = re.compile(r"(Fetch(?:Reach|Push|Slide|PickAndPlace)(?:Dense)?)-v\d")
_TOY_TEXT = ("frozen_lake:FrozenLakeEnv", "cliffwalking:CliffWalkingEnv", "taxi:TaxiEnv")
_BEYOND_THE_TABLE = ("fickle_passenger", "render_mode")
_BAD_ARGUMENT_ERRORS = (AssertionError, IndexError, TypeError, ValueError)


class EnvInfo(NamedTuple):
    """What a script may choose its defaults by.

    Attributes:
        id: without a module before it. A Dense twin has its sparse task's.
        is_task: whether it is an RLManip task, built in or the user's.
        has_table: whether it is FrozenLake, CliffWalking or Taxi, whose steps cost next to nothing.
        reward_type, control: a task's own, or None.
    """

    id: str
    is_task: bool
    has_table: bool
    reward_type: str | None
    control: str | None
    time_limit: int | None
    observation_space: spaces.Space
    action_space: spaces.Space


def describe_env(env_id: str, env_kwargs: Mapping[str, object]) -> EnvInfo:
    """Makes the env once, so a wrong id or argument is refused here, in one line."""
    spec = find_spec(env_id)
    arguments = {**spec.kwargs, **env_kwargs}
    with contextlib.closing(make_plain(env_id, env_kwargs, 1)) as envs:
        return EnvInfo(
            id=re.sub(r"Dense(-v\d+)?$", r"\1", spec.id) if is_task(spec) else spec.id,
            is_task=is_task(spec),
            has_table=has_table(spec, env_kwargs),
            reward_type=str(arguments.get("reward_type", "sparse")) if is_task(spec) else None,
            control=task_env(envs, env_id).task.control_mode if is_task(spec) else None,
            time_limit=time_limit(envs),
            observation_space=envs.single_observation_space,
            action_space=envs.single_action_space,
        )


def find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.strip().rpartition(":")
    stock = _STOCK_FETCH.fullmatch(name)
    if module or stock:
        try:
            import_from_here(module or "gymnasium_robotics")
        except ImportError as error:
            raise UsageError(f"cannot import the module of {env_id!r}: {error}") from None
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    if stock:
        raise UsageError(f"there is no env {name!r}. Use RLManip/{stock[1]}-v0, which replaces it.")
    ids = {known.lower(): known for known in gymnasium.registry}
    guesses = [
        *difflib.get_close_matches(f"rlmanip/{name.lower()}", ids, n=1, cutoff=0.85),
        *difflib.get_close_matches(name.lower(), ids, n=1),
    ]
    hint = f"Did you mean {ids[guesses[0]]}?" if guesses else "Try RLManip/FetchValve-v0."
    raise UsageError(f"there is no env {name!r}. {hint}")


def import_from_here(module: str) -> None:
    """Import a module, which may be in the working folder."""
    if str(Path.cwd()) not in sys.path:  # a script's path starts at its own folder
        sys.path.append(str(Path.cwd()))
    is_noisy = module == "gymnasium_robotics"  # it prints a long notice about unrelated envs
    with contextlib.redirect_stderr(io.StringIO() if is_noisy else sys.stderr):
        importlib.import_module(module)


def is_task(spec: EnvSpec) -> bool:
    return spec.vector_entry_point == VECTOR_ENTRY_POINT


def has_table(spec: EnvSpec, env_kwargs: Mapping[str, object]) -> bool:
    """Whether the env is one of Gymnasium's whose steps are known to be draws from its `P`."""
    return (
        str(spec.entry_point).removeprefix("gymnasium.envs.toy_text.") in _TOY_TEXT
        and not spec.additional_wrappers
        and not any({**spec.kwargs, **env_kwargs}.get(key) for key in _BEYOND_THE_TABLE)
    )


def vector_spec(
    env_id: str, env_kwargs: Mapping[str, object], threads: int | None, is_for_training: bool
) -> EnvSpec:
    """For `gymnasium.make_vec`: the env's fastest vector form, with same-step autoreset."""
    spec = find_spec(env_id)
    arguments = {**spec.kwargs, **env_kwargs}
    mode = {"autoreset_mode": AutoresetMode.SAME_STEP}
    if is_lake(spec):
        check_is_one_lake(arguments)
    if is_task(spec):
        return dataclasses.replace(spec, kwargs=arguments | mode | {"num_threads": threads})
    if has_table(spec, env_kwargs):
        make = functools.partial(_make_table_envs, spec, is_for_training)
        return dataclasses.replace(spec, kwargs=arguments, vector_entry_point=make)
    sync = {"vectorization_mode": "sync", "vector_kwargs": mode, "wrappers": [EpisodeReplay]}
    return dataclasses.replace(spec, kwargs=arguments | sync)


def _make_table_envs(
    spec: EnvSpec, is_for_training: bool, num_envs: int, **arguments: object
) -> VectorEnv:
    from rlmanip.training.transition_model import ModelEnvs, SeededModelEnvs  # loads SciPy

    kind = ModelEnvs if is_for_training else SeededModelEnvs
    return kind(gymnasium.make(spec, **arguments), num_envs)  # type: ignore[arg-type]


def make_plain(
    env_id: str, env_kwargs: Mapping[str, object], num_envs: int, threads: int | None = None
) -> VectorEnv:
    """A vector env with no training aids, which resets an env in the step that ends it.

    After `reset(seed=s)`, env `i` plays the episode of a single env seeded `s + i`.
    """
    spec = vector_spec(env_id, env_kwargs, threads, is_for_training=False)
    with explained(spec):
        return gymnasium.make_vec(spec, num_envs)


def make_single(env_id: str, env_kwargs: Mapping) -> gymnasium.Env:
    spec = find_spec(env_id)
    with explained(spec):
        return gymnasium.make(spec.id, **env_kwargs)


@contextlib.contextmanager
def explained(spec: EnvSpec) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UsageError(f"cannot make {spec.id}: it knows no {error}") from None
    except (*_BAD_ARGUMENT_ERRORS, ImportError, gymnasium.error.Error) as error:
        stock = _STOCK_FETCH.fullmatch(spec.id)
        if stock and isinstance(error, AssertionError):
            reason = "the stock Fetch envs fail an assertion on MuJoCo 3.12 and newer"
        else:
            reason = one_line(error).partition(" was raised from the environment creator")[0]
        instead = f". Use RLManip/{stock[1]}-v0, which replaces it." if stock else ""
        raise UsageError(f"cannot make {spec.id}: {reason}{instead}") from None


def add_sensor[SomeEnv: gymnasium.Env | VectorEnv](env: SomeEnv, sensor: dict | None) -> SomeEnv:
    """Put a single or a vector env behind a `DelayedSensor` with these arguments, if any."""
    if not sensor:
        return env
    forms = wrappers.vector if isinstance(env, VectorEnv) else wrappers
    return forms.DelayedSensor(env, **sensor)


def check_actions(envs: VectorEnv, kind: Literal["continuous", "discrete", "any"]) -> None:
    """Refuse an env whose actions are not of this kind."""
    space = envs.single_action_space
    if not isinstance(space, spaces.Box | spaces.Discrete):
        raise UsageError(
            f"this script needs Box or Discrete actions, and {_name(envs)} has {space}"
        )
    found = "continuous" if isinstance(space, spaces.Box) else "discrete"
    if kind not in (found, "any"):
        raise UsageError(
            f"this script needs {kind} actions, and {_name(envs)} has {found} ones: {space}. "
            f"Use ppo_{found}.py."
        )


def check_observations(envs: VectorEnv) -> None:
    """Refuse an env whose observations are not numbers, arrays or a goal env's three vectors."""
    space = envs.single_observation_space
    if isinstance(space, spaces.Dict) and any(key.endswith("_image") for key in space):
        raise UsageError(f"this script reads no pictures: for {_name(envs)}, use valve_vision.py")
    try:
        array_space(space)
    except ValueError as error:
        raise UsageError(f"this script cannot read {_name(envs)}: {error}") from None


def columns_of(envs: VectorEnv, parts: Collection[str]) -> set[int]:
    """The entries of an RLManip env's "observation" that these parts of its layout take up."""
    if not parts:
        return set()
    layout = task_env(envs, "a choice of the observation's parts").observation_layout
    check_names("part of the observation", parts, layout)
    return {column for name in parts for column in range(layout[name].start, layout[name].stop)}


def _name(envs: VectorEnv) -> str:
    return envs.spec.id if envs.spec else str(envs)
