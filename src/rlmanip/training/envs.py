"""Makes the envs that scripts train and evaluate on, and explains what goes wrong."""

import contextlib
import difflib
import importlib
import io
import math
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from rlmanip.errors import UsageError, one_line
from rlmanip.registration import VECTOR_ENTRY_POINT
from rlmanip.training.episode_replay import Replaying
from rlmanip.training.frozen_lake import check_is_one_lake, is_lake
from rlmanip.wrappers import single, vector
from rlmanip.wrappers.layers import outermost, time_limit
from rlmanip.wrappers.observations import array_space

ActionKind = Literal["continuous", "discrete", "any"]

_STOCK_FETCH = re.compile(r"(Fetch(?:Reach|Push|Slide|PickAndPlace)(?:Dense)?)-v\d")
_TOY_TEXT = ("frozen_lake:FrozenLakeEnv", "cliffwalking:CliffWalkingEnv", "taxi:TaxiEnv")
_BEYOND_THE_TABLE = ("fickle_passenger", "render_mode")
_BAD_ARGUMENT_ERRORS = (AssertionError, IndexError, TypeError, ValueError)
_REWARDS = {
    "sparse": vector.SparseReward,
    "dense": vector.DenseReward,
    "staged": vector.StagedReward,
}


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


def task_name(env_id: str) -> str | None:
    """A built-in task's name, like "Valve", or a user's "module:Class". None for other envs."""
    spec = find_spec(env_id)
    if spec.vector_entry_point != VECTOR_ENTRY_POINT:
        return None
    return re.sub(r"^rlmanip\.envs\.tasks\.\w+:", "", spec.kwargs["task"])


def own_reward(env_id: str, env_kwargs: Mapping[str, Any]) -> str | None:
    """The `reward_type` of an RLManip task. None for other envs."""
    arguments = {**find_spec(env_id).kwargs, **env_kwargs}
    return arguments.get("reward_type", "sparse") if task_name(env_id) else None


def time_limit_of(env_id: str, env_kwargs: Mapping[str, Any]) -> int | None:
    limit = env_kwargs.get("max_episode_steps") or find_spec(env_id).max_episode_steps
    return limit if isinstance(limit, int) and limit > 0 else None


def has_table(spec: EnvSpec, env_kwargs: Mapping[str, Any]) -> bool:
    """Whether the env is one of Gymnasium's whose steps are known to be draws from its `P`."""
    return (
        str(spec.entry_point).removeprefix("gymnasium.envs.toy_text.") in _TOY_TEXT
        and not spec.additional_wrappers
        and not any({**spec.kwargs, **env_kwargs}.get(key) for key in _BEYOND_THE_TABLE)
    )


def make_plain(
    env_id: str,
    env_kwargs: Mapping[str, Any],
    num_envs: int,
    threads: int | None = None,
    is_for_training: bool = False,
) -> VectorEnv:
    """A vector env with no training aids, which resets an env in the step that ends it.

    After `reset(seed=s)`, env `i` plays the episode of a single env seeded `s + i`. Envs for
    training need not, and are faster for it.
    """
    spec, mode = find_spec(env_id), {"autoreset_mode": AutoresetMode.SAME_STEP}
    if is_lake(spec):
        check_is_one_lake({**spec.kwargs, **env_kwargs})
    with explained(spec):
        if task_name(env_id):
            return gymnasium.make_vec(spec, num_envs, **{**env_kwargs, **mode}, num_threads=threads)
        if has_table(spec, env_kwargs):
            from rlmanip.training.transition_model import ModelEnvs, SeededModelEnvs  # loads SciPy

            kind = ModelEnvs if is_for_training else SeededModelEnvs
            return kind(gymnasium.make(spec, **env_kwargs), num_envs)
        return gymnasium.make_vec(spec, num_envs, "sync", mode, [Replaying], **env_kwargs)


def make_single(env_id: str, env_kwargs: Mapping[str, Any]) -> gymnasium.Env:
    with explained(spec := find_spec(env_id)):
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


def add_sensor(env: Any, sensor: Mapping[str, Any] | None) -> Any:
    """Put a single or a vector env behind a `DelayedSensor` with these arguments, if any."""
    forms: Any = vector if isinstance(env, VectorEnv) else single
    return forms.DelayedSensor(env, **sensor) if sensor else env


def default_episodes(env_id: str, env_kwargs: Mapping[str, Any]) -> int:
    """Episodes per evaluation: more where the envs are one batch, and so cost less."""
    if has_table(find_spec(env_id), env_kwargs):
        return 2000
    return 200 if task_name(env_id) else 10


def add_aids(envs: VectorEnv, reward: str | None, curriculum: str | None, steps: int) -> VectorEnv:
    """Wrap `envs` in a reward and in a curriculum paced for a run of `steps` env steps."""
    try:
        if curriculum and curriculum != "none":
            episodes = steps / envs.num_envs / (time_limit(envs) or math.inf)
            # The thesis's help fades over half of the run. The others wait for successes.
            pace = episodes / 2 if curriculum == "thesis" else episodes / 8
            envs = vector.StartStateCurriculum(envs, curriculum, max(round(pace), 1))
        return _REWARDS[reward](envs) if reward else envs
    except ValueError as error:
        raise UsageError(f"--reward and --curriculum do not fit this env: {error}") from None


def check_kind(envs: VectorEnv, actions: ActionKind) -> None:
    """Refuse an env whose actions are not of the kind, or whose observations are not arrays."""
    name, space = envs.spec.id if envs.spec else str(envs), envs.single_action_space
    kinds = {spaces.Box: "continuous", spaces.Discrete: "discrete"}
    found = next((kind for cls, kind in kinds.items() if isinstance(space, cls)), None)
    if found is None:
        raise UsageError(f"this script needs Box or Discrete actions, and {name} has {space}")
    if actions not in (found, "any"):
        raise UsageError(
            f"this script needs {actions} actions, and {name} has {found} ones: {space}. "
            f"Use ppo_{found}.py."
        )
    if getattr(outermost(envs, "task"), "cameras", None):
        raise UsageError(f"this script reads no pictures: for {name}, use valve_vision.py")
    try:
        array_space(envs.single_observation_space)
    except ValueError as error:
        raise UsageError(f"this script cannot read {name}: {error}") from None
