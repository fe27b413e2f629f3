"""The `rlmanip` command. A subcommand's module is loaded only when it is run."""

import argparse
import pkgutil
import sys

import tyro

from rlmanip.errors import command_line, missing_extra
from rlmanip.training.argv import join_repeats
from rlmanip.training.env_kwargs import with_one_env_kwargs
from rlmanip.training.trusted_imports import UntypedImportError

_LIST_FLAGS = ("--scripts", "--env-ids", "--seeds", "--flags", "--group-by")
COMMANDS = {
    "list": ("about:list_envs", "list the ids, with their spaces and horizons"),
    "baseline": ("about:print_baseline", "print a baseline script"),
    "play": ("watch:play", "watch a run, a shipped policy or an expert in a window"),
    "video": ("watch:video", "record a video of one, as mp4 or gif"),
    "eval": ("score:score", "measure its success, with a confidence interval"),
    "record": ("record:record", "record its demonstrations, as .npz or for Minari"),
    "check": ("check:check", "look for the usual mistakes in an env of your own"),
    "sweep": ("sweep:sweep", "train scripts x ids x flags x seeds"),
    "plot": ("plot:plot", "compare runs in a figure and a table"),
}


def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    parser = argparse.ArgumentParser("rlmanip", description="Robot manipulation in Gymnasium.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(words[:1] or ["--help"]).command
    with command_line():
        try:
            command = pkgutil.resolve_name(f"rlmanip.cli.{COMMANDS[name][0]}")
        except ModuleNotFoundError as error:
            raise missing_extra(error, "tabular") from None
        flags = with_one_env_kwargs(join_repeats(words[1:], _LIST_FLAGS))
        try:
            tyro.cli(command, prog=f"rlmanip {name}", args=flags)
        except UntypedImportError as error:
            raise error.explained(["rlmanip", *words]) from None
