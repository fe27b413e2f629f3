"""Reads values as people type them on a command line."""

import ast
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

_OPENING, _CLOSING, _QUOTES = "([{", ")]}", "\"'"
# Scripts and commands both have these, and both let them be repeated.
SENSOR_FLAGS = ("--sensor-noise", "--sensor-bias")


def gather(words: Sequence[str], flag: str) -> tuple[list[list[str]], list[str]]:
    """The values of each use of `flag`, and the other words. tyro would keep only the last use."""
    uses: list[list[str]] = []
    others: list[str] = []
    receiver = others
    for word in words:
        name, has_value, value = word.partition("=")
        if name.replace("_", "-") == flag:
            receiver = [value] if has_value else []
            uses.append(receiver)
            continue
        if word.startswith("--") or word == "-h":
            receiver = others
        receiver.append(word)
    return uses, others


def join_repeats(words: Sequence[str], flags: Sequence[str]) -> list[str]:
    """The same words, with all values of each of these list flags after a single use of it."""
    for flag in flags:
        uses, others = gather(words, flag)
        if len(uses) > 1:
            words = [*others, flag, *(value for use in uses for value in use)]
    return list(words)


def split_outside_brackets(text: str, pattern: str) -> list[str]:
    """As `re.split`, but blind to what stands within brackets or quotes."""
    pieces, start = [], 0
    for match in re.finditer(pattern, _blank_out_brackets(text)):
        pieces += [text[start : match.start()], *match.groups()]
        start = match.end()
    return [*pieces, text[start:]]


def literal(text: str) -> Any:
    """What `text` means in JSON or Python, or else the text itself."""
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text)
    return text


def _blank_out_brackets(text: str) -> str:
    kept, depth, quote, previous = [], 0, "", " "
    for character in text:
        if quote:
            quote = "" if character == quote and previous != "\\" else quote
        elif character in _QUOTES and not previous.isalnum():  # not an apostrophe
            quote = character
        else:
            depth = max(depth + (character in _OPENING) - (character in _CLOSING), 0)
        kept.append("#" if depth or quote else character)
        previous = character
    return "".join(kept)
