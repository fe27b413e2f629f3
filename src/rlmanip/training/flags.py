"""The flags that every script has, and how a script's command line is read."""

import dataclasses
import gc
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Protocol

import tyro
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rlmanip.errors import UsageError, command_line
from rlmanip.training import scripts
from rlmanip.training.argv import SENSOR_FLAGS, gather, join_repeats
from rlmanip.training.env_kwargs import fit_to_env, with_one_env_kwargs
from rlmanip.training.envs import EnvInfo, describe_env, vector_spec
from rlmanip.training.ranges import NonNegative, Range, check_ranges
from rlmanip.training.records import ADDED_FLAGS, FREE_FLAGS, run_to_resume
from rlmanip.training.trusted_imports import UntypedImportError, check_imports_were_typed

LENGTH_FLAGS = ("total_timesteps", "total_episodes")  # raising one trains a run further
_OBJECTS_PER_COLLECTION = 50_000
_LIST_FLAGS = ("--bins", "--entries", "--low", "--high", "--action-levels", *SENSOR_FLAGS)
# What 0.1.0's `ppo_continuous.py` did, before these were flags.
_RELEASED_PPO = dict(
    lr_hold=0.0,
    adam_beta1=0.9,
    adam_beta2=0.999,
    std_lr_scale=1.0,
    anneal_kl_budget=True,
    smoothness_coef=0.0,
    heading_scale=0.02,
    stage_weights=(2.0, 0.5, 2.0, 1.0),
    help_probability=0.5,
    bold_actions=(),
)
# The flags that are aids, in a script that has them: the value for off, and the aid's name.
_AIDS = {
    "reward": (None, "{} reward"),
    "curriculum": ("none", "{} curriculum"),
    "episode_steps": (0, "{}-step episodes"),
    "goal_inputs": ("plain", "goal-delta inputs"),
    "unused_parts": ((), "chosen inputs"),
    "contact_coef": (0.0, "contact penalty"),
}
_SETTINGS_OF_AIDS = {"gentle_force": "contact_coef"}


@tyro.conf.configure(tyro.conf.OmitArgPrefixes)
@dataclasses.dataclass(frozen=True)
class RunFlags:
    """Where a run starts from, how it is evaluated, and where its results go."""

    exp_name: str = dataclasses.field(default_factory=lambda: Path(sys.argv[0]).stem)
    """name of the experiment"""
    run_dir: Path | None = None
    """folder for the results; by default a new one under runs/"""
    resume: bool = False
    """go on with the run in --run-dir; with a higher --total-timesteps, also a finished one"""
    init_from: str | None = None
    """start from a policy's weights: a run folder, a policy file, or an id for the shipped one"""
    threads: Annotated[int, Range(1, 1024)] | None = None
    """threads that simulate an RLManip env; by default one per CPU. Results do not depend on it"""
    checkpoint_seconds: NonNegative = 30
    """time between checkpoints; Ctrl-C and SIGTERM also write one"""
    evaluations: Annotated[int, Range(1, 10_000)] = 20
    """how many times to evaluate during training"""
    eval_episodes: Annotated[int, Range(1, 10_000)] | None = None
    """episodes per evaluation, and a fifth of the last one's; by default it depends on the env"""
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


class ScriptArgs(Protocol):
    """A script's dataclass of flags has at least these."""

    __dataclass_fields__: ClassVar[dict]
    env_id: str
    env_kwargs: dict
    seed: int
    run: RunFlags


type Defaults[Args] = Callable[[Args, EnvInfo], Args]


def main[Args: ScriptArgs](
    train: Callable[[Args], object],
    args_type: type[Args],
    defaults_for: Defaults[Args] | None = None,
) -> None:
    """Call `train` with `parse_args` of the command line. A `UsageError` ends it with one line."""
    # Collections that walk through all of torch would add a second to the start.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    with command_line():
        train(parse_args(args_type, defaults_for))


def parse_args[Args: ScriptArgs](
    args_type: type[Args],
    defaults_for: Defaults[Args] | None = None,
    argv: Sequence[str] | None = None,
) -> Args:
    """The flags in force, which `--help` shows too.

    Args:
        defaults_for: gives the defaults for an env, from the typed flags and that env.
    """
    words = with_one_env_kwargs(join_repeats(sys.argv[1:] if argv is None else argv, _LIST_FLAGS))
    without_help = [word for word in words if word not in ("-h", "--help")]
    typed = tyro.cli(args_type, args=without_help)
    if typed.run.resume:
        return _parse_resumed(typed, words, defaults_for)
    check_ranges(typed)
    env_kwargs = fit_to_env(typed.env_id, typed.env_kwargs)
    typed.env_kwargs = env_kwargs
    env = describe_env(typed.env_id, env_kwargs)
    defaults = _fit_aids(args_type(), typed, env)
    if defaults_for:
        typed = tyro.cli(args_type, args=without_help, default=defaults)
        typed.env_kwargs = env_kwargs
        defaults = _fit_aids(defaults_for(typed, env), typed, env)
    args = tyro.cli(args_type, args=words, default=defaults)
    args.env_kwargs = env_kwargs
    check_ranges(args)
    for flag, aid in _SETTINGS_OF_AIDS.items():
        is_typed = getattr(args, flag, None) != getattr(defaults, flag, None)
        if is_typed and getattr(args, aid) == _AIDS[aid][0]:
            raise UsageError(f"{_spelled(flag)} needs {_spelled(aid)}, which is off")
    if getattr(args, "goal_inputs", None) == "delta" and not _is_goal_env(env):
        raise UsageError(f"--goal-inputs delta needs a goal env, which {args.env_id} is not")
    return args


def env_spec(args: ScriptArgs) -> EnvSpec:
    """For `gymnasium.make_vec`: `--env-id` with `--env-kwargs`, in its fastest vector form.

    Those envs reset in the step that ends an episode, and a checkpoint can hold their state.
    """
    return vector_spec(args.env_id, args.env_kwargs, args.run.threads, is_for_training=True)


def as_config(args: ScriptArgs) -> dict:
    """All flags by name, as JSON holds them."""
    flags = dataclasses.asdict(args)
    return json.loads(json.dumps(flags.pop("run") | flags, default=str))


def aids_of(args: ScriptArgs, env: EnvInfo) -> list[str]:
    aids = []
    for flag, (off, name) in _AIDS.items():
        value = getattr(args, flag, off)
        applies = flag != "goal_inputs" or _is_goal_env(env)
        if applies and value not in (off, env.reward_type):
            aids.append(name.format(value))
    return aids


def _spelled(flag: str) -> str:
    return "--" + flag.replace("_", "-")


def _is_goal_env(env: EnvInfo) -> bool:
    return isinstance(env.observation_space, spaces.Dict)


def _fit_aids[Args: ScriptArgs](defaults: Args, typed: Args, env: EnvInfo) -> Args:
    """No default aid overrides what the user has chosen, or stays where it cannot help."""
    changes: dict[str, object] = {}
    if not getattr(typed, "aids", True):
        changes = {flag: off for flag, (off, _) in _AIDS.items()}
    if env.is_task and (env.reward_type == "dense" or "reward_type" in typed.env_kwargs):
        changes["reward"] = env.reward_type
    if env.time_limit and env.time_limit <= getattr(defaults, "episode_steps", 0):
        changes["episode_steps"] = 0
    if not _is_goal_env(env):
        changes["goal_inputs"] = "plain"
    return _with_flags(defaults, changes)


def _with_flags[Args: ScriptArgs](args: Args, values: Mapping[str, object]) -> Args:
    """A copy with those of `values` that are its flags."""
    own: dict = {name: value for name, value in values.items() if hasattr(args, name)}
    of_run: dict = {name: value for name, value in values.items() if hasattr(args.run, name)}
    return dataclasses.replace(args, **own, run=dataclasses.replace(args.run, **of_run))


def _parse_resumed[Args: ScriptArgs](
    typed: Args, words: list[str], defaults_for: Defaults[Args] | None
) -> Args:
    record = run_to_resume(typed.run.run_dir)
    scripts.check_made(record, type(typed), as_config(typed))
    env_id, env_kwargs = record["args"]["env_id"], record["args"]["env_kwargs"]
    typed_id = typed.env_id if gather(words, "--env-id")[0] else None
    try:
        check_imports_were_typed(env_id, env_kwargs, typed_id, typed.env_kwargs)
    except UntypedImportError as error:
        raise error.explained(["python", *sys.argv]) from None

    # The script's defaults stand in for flags that it has gained since.
    env = describe_env(env_id, env_kwargs)
    flags = _saved_flags(record["args"], env)
    saved = _with_flags(type(typed)(), flags)
    if defaults_for:
        saved = _with_flags(defaults_for(saved, env), flags)
    args = tyro.cli(type(typed), args=words, default=saved)
    changed = {
        key: value
        for key, value in typed.env_kwargs.items()
        if (key, value) not in env_kwargs.items()
    }
    args.env_kwargs = env_kwargs | fit_to_env(env_id, changed)
    check_ranges(args)
    _check_same_flags(as_config(args), as_config(saved))
    return args


def _saved_flags(config: Mapping[str, object], env: EnvInfo) -> dict[str, object]:
    """In 0.1.0, an aid that was off had the value None, and goal-delta inputs were always on."""
    flags: dict[str, object] = {**ADDED_FLAGS, **_RELEASED_PPO, **config, "run_dir": None}
    for flag in ("tilings", "bins", "entries", "low", "high", "action_levels"):
        if flags.get(flag) is None:  # which stood for the env's default
            flags.pop(flag, None)
    flags["goal_inputs"] = flags["goal_inputs"] or ("delta" if _is_goal_env(env) else "plain")
    for flag, (off, _) in _AIDS.items():
        flags[flag] = flags.get(flag) or off
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in flags.items()
    }


def _check_same_flags(config: Mapping, saved: Mapping) -> None:
    for flag, value in config.items():
        is_longer = flag in LENGTH_FLAGS and saved[flag] and (value is None or value > saved[flag])
        if value != saved[flag] and not (flag in FREE_FLAGS or is_longer):
            raise UsageError(
                f"the run in {config['run_dir']} has {_spelled(flag)} {saved[flag]}, "
                f"not {value}: it can only be resumed with its own flags, or for longer"
            )
