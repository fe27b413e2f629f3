"""`--env-kwargs`: from what was typed to the values that the env gets and the records hold."""

import contextlib
import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import tyro
from gymnasium.envs.registration import load_env_creator

from rlmanip.errors import UsageError
from rlmanip.training import envs
from rlmanip.training.argv import gather, literal, split_outside_brackets
from rlmanip.training.frozen_lake import is_lake, read_lake

FLAG = "--env-kwargs"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KEY = r"(?:^|[\s,;]+)([A-Za-z_][\w-]*)\s*=\s*"
_SET_ELSEWHERE = {
    "num_threads": "give --threads to a script",
    "num_envs": "give --num-envs to a script",
    **dict.fromkeys(
        ("autoreset_mode", "vectorization_mode", "vector_kwargs", "wrappers", "id"),
        "scripts and commands choose that themselves",
    ),
}

EnvKwargs = Annotated[
    dict[str, Any],
    tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,  # `with_one_env_kwargs` sees to that
        metavar="KEY=VALUE...",
        instance_from_str=lambda words: json.loads(words[0]),
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda value: [json.dumps(value)],
    ),
]


def with_one_env_kwargs(words: Sequence[str]) -> list[str]:
    """A command line in which all uses of --env-kwargs are merged into one JSON object."""
    uses, others = gather(words, FLAG)
    if not uses:
        return list(words)
    merged: dict[str, Any] = {}
    for key, value in (pair for use in uses for pair in _pairs(" ".join(use).strip())):
        if key in merged and merged[key] != value:
            raise UsageError(f"{FLAG} gives {key} twice: as {merged[key]!r} and as {value!r}")
        merged[key] = value
    return [*others, FLAG, json.dumps(merged)]


def fit_to_env(env_id: str, typed: Mapping[str, Any]) -> dict[str, Any]:
    """Read each value as the kind that the env takes there. To an env, any text is true."""
    for key in typed.keys() & _SET_ELSEWHERE.keys():
        raise UsageError(f"{FLAG} may not set {key}: {_SET_ELSEWHERE[key]}")
    if not typed:
        return {}
    kinds = _kinds(env_id, typed)
    fitted = {key: _as_kind(key, value, kinds.get(key)) for key, value in typed.items()}
    if is_lake(envs.find_spec(env_id)) and fitted.get("desc") is not None:
        if fitted.get("map_name") is not None:
            raise UsageError("give a lake as desc or as map_name, not as both")
        fitted["desc"] = read_lake(fitted["desc"])
    return fitted


def _pairs(text: str) -> list[tuple[str, Any]]:
    """Of one JSON or Python dict, or of `key=value` words."""
    if isinstance(whole := literal(text), dict):
        pairs = list(whole.items())
    else:
        stray, *pieces = split_outside_brackets(text, _KEY)
        if stray:
            raise UsageError(f"{FLAG} takes key=value pairs or one JSON object, not {text!r}")
        typed = zip(pieces[::2], pieces[1::2], strict=True)
        pairs = [(key, _value(key, word)) for key, word in typed]
    return [(str(key).replace("-", "_"), _as_json(key, value)) for key, value in pairs]


def _value(key: str, text: str) -> Any:
    text = text.strip().rstrip(",;").strip()
    value = literal(text)
    if isinstance(value, tuple) and not text.startswith("("):
        raise UsageError(f"{key}={text} is unclear: write decimals with a point, and lists in [ ]")
    return value


def _as_json(key: str, value: Any) -> Any:
    """As records will hold it, so that training and a later `eval` make the same env."""
    with contextlib.suppress(TypeError):
        if _has_only_text_keys(value):
            return json.loads(json.dumps(value))
    raise UsageError(f"{key}={value!r} cannot be recorded: give a value that JSON can hold")


def _has_only_text_keys(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(k, str) and _has_only_text_keys(v) for k, v in value.items())
    return not isinstance(value, list | tuple) or all(map(_has_only_text_keys, value))


def _as_kind(key: str, value: Any, kind: type | None) -> Any:
    if kind is str or value is None:
        return value
    word = value.strip().lower() if isinstance(value, str) else None
    if word in ("none", "null"):
        return None
    if word in _BOOLEANS and kind in (bool, None):
        return _BOOLEANS[word]
    if kind is bool:
        if value not in (0, 1):
            raise UsageError(f"{key} is true or false, not {value!r}")
        return bool(value)
    if kind in (int, float) and word is not None:
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(word)
        raise UsageError(f"{key} is a number, not {value!r}")
    return value


def _kinds(env_id: str, typed: Mapping[str, Any]) -> dict[str, type | None]:
    """For each argument of the env: bool, int, float or str, as far as its signature tells."""
    spec = envs.find_spec(env_id)
    with envs.explained(spec):
        if envs.is_task(spec):
            from rlmanip.envs.task_loading import load_task  # loads MuJoCo

            task = str(typed.get("task", spec.kwargs["task"]))
            envs.import_from_here(task.partition(":")[0])
            owners: list[Any] = list(load_task(task).__mro__)
        else:
            creator: Any = spec.entry_point
            creator = load_env_creator(creator) if isinstance(creator, str) else creator
            owners = list(getattr(creator, "__mro__", [creator]))
    kinds: dict[str, type | None] = {"max_episode_steps": int}
    for owner in reversed(owners):  # a subclass may pass **kwargs on
        with contextlib.suppress(TypeError, ValueError):  # it has no signature
            for name, parameter in inspect.signature(owner).parameters.items():
                default = spec.kwargs.get(name, getattr(owner, name, parameter.default))
                kinds[name] = _kind_of(parameter, default) or kinds.get(name)
    return kinds


def _kind_of(parameter: inspect.Parameter, default: object) -> type | None:
    annotation = inspect.formatannotation(parameter.annotation)
    if "str" in annotation or "Literal" in annotation:
        return None if "bool" in annotation else str
    for value in (default, parameter.default):
        if type(value) in (bool, int, float, str):
            return type(value)
    return bool if "bool" in annotation else None
