"""The tutorial's robot, and others that differ from it in their files or their descriptions."""

import itertools
import re
import sys

import mujoco

from helpers import ROOT

PAGE = (ROOT / "docs/own_robot.md").read_text(encoding="utf-8")
DESCRIPTION, USAGE, _ = re.findall(r"```python notest\n(.*?)```", PAGE, re.DOTALL)
MJCF = (ROOT / "docs/own_robot.xml").read_text(encoding="utf-8")
HERON = "own_robots:Heron"
_numbers = itertools.count()

_tutorial = {"__name__": __name__}
exec(DESCRIPTION, _tutorial)
Heron = _tutorial["Heron"]
Heron.model = ROOT / "docs/own_robot.xml"


def variant(*edits, base=Heron, **members):
    """The name of a subclass. Each edit is a text in the MJCF, and what replaces it."""
    text = MJCF
    for right, wrong in edits:
        assert right in text, right
        text = text.replace(right, wrong)
    if edits:
        members["load"] = lambda _: mujoco.MjSpec.from_string(text)
    name = f"Robot{next(_numbers)}"
    setattr(sys.modules[__name__], name, type(name, (base,), members))
    return f"own_robots:{name}"


def added(text):
    return "</mujoco>", text + "</mujoco>"
