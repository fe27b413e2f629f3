"""The flags that scripts share, and how a script is started."""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import tyro

from rlmanip.errors import UsageError, command_line
from rlmanip.training import envs as making
from rlmanip.training import scripts
from rlmanip.training.argv import gather, join_repeats
from rlmanip.training.env_kwargs import EnvKwargs, fit_to_env, with_one_env_kwargs
from rlmanip.training.records import run_to_resume
from rlmanip.training.trusted_imports import UntypedImportError, check_imports_were_typed

_LIST_FLAGS = ("--bins", "--entries", "--low", "--high", "--action-levels")
_PRESET_AIDS = ("reward", "curriculum", "episode_steps")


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
    """that simulate an RLManip env; by default one per usable CPU. Results do not depend on it"""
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
    aids: bool = True
    """use the training aids that the script lists as it starts; if not, only those that you name"""
    goal_inputs: Literal["delta", "plain"] | None = None
    """in a goal env, delta (an aid) also gives the learner the desired minus the achieved goal"""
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
    """Fill in the flags that the user left unset. No default overrides a choice of theirs."""
    defaults = dict(defaults)
    if isinstance(args, GoalFlags):
        if not args.aids:
            defaults = {k: value for k, value in defaults.items() if k not in _PRESET_AIDS}
        if "reward" in defaults and not has_default_reward(args):
            defaults["reward"] = making.own_reward(args.env_id, args.env_kwargs)
        limit = making.time_limit_of(args.env_id, args.env_kwargs)
        if limit and limit <= defaults.get("episode_steps", 0):
            del defaults["episode_steps"]  # it is there to shorten episodes
    unset = {name: value for name, value in defaults.items() if getattr(args, name) is None}
    return dataclasses.replace(args, **unset)


def has_default_reward(args: GoalFlags) -> bool:
    """Whether the script may choose the reward. A Dense id or a reward_type has chosen it."""
    is_dense = making.own_reward(args.env_id, args.env_kwargs) == "dense"
    is_chosen = args.reward is not None or is_dense or "reward_type" in args.env_kwargs
    return args.aids and not is_chosen


def main(train: Callable[[Flags], object], flags: type[Flags]) -> None:
    """Parse the command line into `flags` and call `train` with them."""
    with command_line():
        words = with_one_env_kwargs(join_repeats(sys.argv[1:], _LIST_FLAGS))
        args = tyro.cli(flags, args=words)
        if args.resume:
            args = _with_saved_flags(args, words)
        else:
            args.env_kwargs = fit_to_env(args.env_id, args.env_kwargs)
        check_ranges(args)
        train(args)


def check_ranges(args: Any) -> None:
    for field in dataclasses.fields(args):
        value, limits = getattr(args, field.name), field.metadata.get("range")
        if not limits or value is None:
            continue
        if not (isinstance(value, int | float) and limits[0] <= value <= limits[1]):
            most = "" if limits[1] == sys.float_info.max else f" and at most {limits[1]}"
            flag = "--" + field.name.replace("_", "-")
            raise UsageError(f"{flag} must be at least {limits[0]}{most}, not {value!r}")


def _with_saved_flags(typed: Flags, words: list[str]) -> Flags:
    record, flags = run_to_resume(typed.run_dir), type(typed)
    scripts.check_made(record, flags)
    saved: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in record["args"].items()}
    args = tyro.cli(flags, args=words, default=flags(**saved | {"run_dir": None}))
    own = saved["env_kwargs"]
    typed_id = typed.env_id if gather(words, "--env-id")[0] else None
    try:
        check_imports_were_typed(args.env_id, own, typed_id, typed.env_kwargs)
    except UntypedImportError as error:
        raise error.explained(["python", *sys.argv]) from None
    changed = {k: value for k, value in typed.env_kwargs.items() if (k, value) not in own.items()}
    args.env_kwargs = own | fit_to_env(args.env_id, changed)
    return args
