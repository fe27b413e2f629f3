"""The `rlmanip` command. A subcommand's module is loaded only when it is run."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any, Union

import tyro
from tyro.conf import OmitArgPrefixes, subcommand

from rlmanip.errors import command_line, import_extra
from rlmanip.training.argv import SENSOR_FLAGS, join_repeats

_LIST_FLAGS = ("--scripts", "--env-ids", "--seeds", "--flags", "--group-by", *SENSOR_FLAGS)
# For each command: its function, in the module of the command's name, and its summary.
COMMANDS = {
    "list": ("list_envs", "List the env ids, with their spaces and horizons."),
    "baseline": ("print_baseline", "Print a baseline script, or save a copy to change."),
    "play": ("play", "Watch a policy or an expert in a window."),
    "video": ("video", "Record a video of a policy or an expert."),
    "eval": ("report_score", "Measure success and return, with 95% confidence intervals."),
    "record": ("record", "Record demonstrations, as .npz or for Minari."),
    "export": ("export", "Save a policy as an ONNX file."),
    "check": ("check", "Look for the usual mistakes in a goal env of your own."),
    "sweep": ("sweep", "Train scripts x ids x flags x seeds. Run it again to resume."),
    "plot": ("plot", "Compare runs in a figure and a table."),
}


def main(words: Sequence[str] | None = None) -> None:
    words = (sys.argv[1:] if words is None else words) or ["--help"]
    with command_line():
        subcommands = tuple(_subcommand(name, is_chosen=name == words[0]) for name in COMMANDS)
        command: Any = Union[subcommands]  # noqa: UP007
        if words[0] not in COMMANDS:  # tyro exits with its help or an error, before MuJoCo loads
            tyro.cli(command, prog="rlmanip", args=words[:1])
        from rlmanip.training.env_kwargs import with_one_env_kwargs
        from rlmanip.training.trusted_imports import UntypedImportError

        args = with_one_env_kwargs(join_repeats(words, _LIST_FLAGS))
        try:
            tyro.cli(command, prog="rlmanip", args=args, config=[OmitArgPrefixes])
        except UntypedImportError as error:
            raise error.explained(["rlmanip", *words]) from None


def _subcommand(name: str, is_chosen: bool) -> object:
    function, summary = COMMANDS[name]
    module = import_extra(f"rlmanip.cli.{name}", "tabular") if is_chosen else None
    run = getattr(module, function) if module else lambda: None
    return Annotated[Any, subcommand(name, description=summary, constructor=run)]
