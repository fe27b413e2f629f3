"""From the env argument `robot` to a mechanism."""

import functools
import pkgutil

from rlmanip.envs.robots.description import Robot
from rlmanip.envs.robots.mechanism import Mechanism
from rlmanip.errors import UsageError, one_line

BUILT_IN_ROBOTS = {
    "fetch": "rlmanip.envs.robots.fetch:Fetch",
    "panda": "rlmanip.envs.robots.panda:Panda",
}


def load_robot(name: object) -> Mechanism:
    """A user's robot is built anew each time, since its files may have been edited."""
    if isinstance(name, type):
        text = f"{name.__module__}:{name.__name__}"
        raise UsageError(f'name the robot as "{text}", so that other processes find it')
    if not isinstance(name, str) or not (name in BUILT_IN_ROBOTS or ":" in name):
        raise UsageError(f'robot must be "fetch", "panda" or "module:Class", not {name!r}')
    if name in BUILT_IN_ROBOTS:
        return _built_in(name)
    try:
        robot_class = pkgutil.resolve_name(name)
    except (AttributeError, ModuleNotFoundError, ValueError) as error:
        raise UsageError(f"cannot import the robot {name}: {error}") from None
    if not (isinstance(robot_class, type) and issubclass(robot_class, Robot)):
        raise UsageError(f"{name} is not a subclass of rlmanip.Robot")
    try:
        return Mechanism(robot_class())
    except ValueError as error:
        raise UsageError(f"the robot {name}: {one_line(error)}") from None


@functools.cache
def _built_in(name: str) -> Mechanism:
    return Mechanism(pkgutil.resolve_name(BUILT_IN_ROBOTS[name])())
