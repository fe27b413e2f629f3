"""The flags that scripts share, and how a script is started."""

import ast
import contextlib
import dataclasses
import json
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tyro

from rlmanip.errors import UsageError, command_line
from rlmanip.experiment.folder import read_record


def parse_env_kwargs(words: list[str]) -> dict[str, Any]:
    """One JSON or Python dict, or `key=value` words."""
    text = " ".join(words).strip()
    if text.startswith("{"):
        parsed = _literal(text)
        if isinstance(parsed, dict):
            return parsed
    else:
        stray, *keys_and_values = re.split(r"(?:^|[\s,]+)(\w+)\s*=\s*", text)
        if not stray:
            keys, values = keys_and_values[::2], keys_and_values[1::2]
            return dict(zip(keys, map(_literal, values), strict=True))
    raise ValueError(f"give key=value pairs or one JSON object, not {text!r}")


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            return parse(text)
    return text


EnvKwargs = Annotated[
    dict[str, Any],
    tyro.constructors.PrimitiveConstructorSpec(
        nargs="*",
        metavar="KEY=VALUE...",
        instance_from_str=parse_env_kwargs,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda value: [json.dumps(value)],
    ),
]


def limited(default: Any, low: float, high: float = sys.float_info.max) -> Any:
    """A dataclass field for a numeric flag that `main` checks against its range."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


@dataclasses.dataclass
class RunFlags:
    env_id: str = "RLManip/FetchValve-v0"
    """a registered id, or module:Id to import a module that registers it"""
    env_kwargs: EnvKwargs = dataclasses.field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: int = limited(1, 0, 2**32 - 1)
    """seed of the experiment"""
    exp_name: str = Path(sys.argv[0]).stem
    """name of the experiment"""
    run_dir: Path | None = None
    """folder for the results; by default a new one under runs/"""
    threads: int | None = limited(None, 1, 1024)
    """that simulate an RLManip env; by default one per CPU. Results do not depend on it"""
    resume: bool = False
    """go on with the run in --run-dir, with its flags, from its last checkpoint"""
    checkpoint_seconds: float = limited(30, 0)
    """time between checkpoints; Ctrl-C and SIGTERM also write one"""
    evaluations: int = limited(20, 1, 10_000)
    """how many times to evaluate during training"""
    eval_episodes: int | None = limited(None, 1, 10_000)
    """episodes per evaluation, five times as many in the last: 200 in Fetch tasks, often 10"""
    capture_video: bool = False
    """record the evaluated policy into videos/ in the run folder"""
    save_model: bool = True
    """write policy.safetensors into the run folder"""
    track: bool = False
    """mirror the logs to Weights & Biases"""
    wandb_project_name: str = "rlmanip"
    """the Weights & Biases project"""
    wandb_entity: str | None = None
    """the Weights & Biases team"""
    upload_model: bool = False
    """upload the run folder to a private Hugging Face repository"""
    hf_entity: str | None = None
    """the Hugging Face user or organisation; by default the one logged in"""


@dataclasses.dataclass
class GoalFlags(RunFlags):
    reward: Literal["sparse", "dense", "staged"] | None = None
    """the reward to train on, in a goal env; evaluation always uses the env's own"""
    curriculum: Literal["none", "thesis", "adaptive", "reverse"] | None = None
    """easier starts early in training, in an RLManip env; evaluation never has them"""
    total_episodes: int | None = limited(None, 1)
    """stop early, once this many training episodes have ended"""
    episode_steps: int | None = limited(None, 0)
    """cut training episodes to this length, so that few steps idle at the goal; 0 for whole ones"""


@dataclasses.dataclass
class TorchFlags(GoalFlags):
    torch_deterministic: bool = True
    """use only deterministic cuDNN kernels"""
    cuda: bool = False
    """learn on the GPU, if there is one; networks this small are faster on the CPU"""
    hidden_size: int | None = limited(None, 1, 8192)
    """units per hidden layer"""
    num_layers: int | None = limited(None, 1, 64)
    """hidden layers"""
    activation: Literal["elu", "relu", "silu", "tanh"] | None = None
    """of the hidden layers"""


Flags = TypeVar("Flags", bound=RunFlags)


def with_defaults(args: Flags, defaults: Mapping[str, Any]) -> Flags:
    """Fill in the flags that the user left unset."""
    unset = {name: value for name, value in defaults.items() if getattr(args, name) is None}
    return dataclasses.replace(args, **unset)


def main(train: Callable[[Flags], object], flags: type[Flags]) -> None:
    """Parse the command line into `flags` and call `train` with them."""
    with command_line():
        args = tyro.cli(flags)
        if args.resume and args.run_dir and (record := read_record(args.run_dir.expanduser())):
            args = tyro.cli(flags, default=_saved_flags(flags, record["args"]))
        check_ranges(args)
        train(args)


def check_ranges(args: Any) -> None:
    for field in dataclasses.fields(args):
        value, limits = getattr(args, field.name), field.metadata.get("range")
        if limits and value is not None and not limits[0] <= value <= limits[1]:
            most = "" if limits[1] == sys.float_info.max else f" and at most {limits[1]}"
            flag = "--" + field.name.replace("_", "-")
            raise UsageError(f"{flag} must be at least {limits[0]}{most}, not {value}")


def _saved_flags(flags: type[Flags], saved: Mapping[str, Any]) -> Flags:
    if saved.keys() - {field.name for field in dataclasses.fields(flags)}:
        raise UsageError(f"this run, {saved['exp_name']}, was made by another script")
    values: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()}
    return flags(**values | {"run_dir": None})
