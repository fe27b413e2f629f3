"""ValveTilted's three handles. A model holds all of them, and each episode uses one."""

import itertools

import mujoco
import numpy as np

from rlmanip.envs.geometry import sine_and_cosine

HANDLES = ("t_bar", "lever", "handwheel")  # arrays by handle are in this order
SOLIDS = ("handle", "lever", "handwheel")  # the geom of each that collides
STOPS = np.array([(-np.pi, np.pi), (0, np.pi / 2), (-np.pi, np.pi)])  # rad
_LEVER_PAINT, _WHEEL_PAINT = (0.95, 0.72, 0.05, 1), (0.1, 0.3, 0.75, 1)
_RIM_PIECES, _SPOKES = 18, 6
_HIDDEN_GROUP = 5


def grip_radii(length: float) -> np.ndarray:
    """How far from the stem each handle is held."""
    return np.array([0, length / 2, 0])


def widths(length: float, thickness: float) -> np.ndarray:
    """Of each handle, between the fingers."""
    return np.array([thickness, thickness, length / 2])


def add_handles(valve: mujoco.MjSpec, length: float, thickness: float) -> None:
    """Add the lever and the wheel beside the T-bar. A part's name begins with its handle's."""
    bar = valve.geom("handle")
    numbers = itertools.count()
    drawn_only = {"contype": 0, "conaffinity": 0}

    def add_rod(name: str, ends: tuple[float, ...], radius: float, **looks: object) -> None:
        bar.parent.add_geom(bar.classname, name=name, fromto=ends, size=(radius, 0, 0), **looks)

    def add_mark(handle: str, distance: float, radius: float) -> None:
        ends = (distance - 0.001, 0, 0, distance, 0, 0)
        add_rod(f"{handle}_mark", ends, radius, material="white_paint", **drawn_only)

    radius = thickness / 2
    add_rod("lever", (0, 0, 0, length - radius, 0, 0), radius, rgba=_LEVER_PAINT)
    add_mark("lever", length - radius, 1.05 * radius)

    # The gaps between so small a wheel's spokes take no finger, so it collides as a disc.
    tube = thickness / 4
    disc = (0, 0, -tube, 0, 0, tube)
    add_rod("handwheel", disc, length / 4, type=mujoco.mjtGeom.mjGEOM_CYLINDER, rgba=(0, 0, 0, 0))
    bearings = np.linspace(0, 2 * np.pi, _RIM_PIECES + 1)[:, None]
    rim = (length / 4 - tube) * sine_and_cosine(bearings)[:, ::-1]
    pieces = [(*ends, tube) for ends in itertools.pairwise(rim)]
    pieces += [(0 * end, end, tube / 2) for end in rim[1 :: _RIM_PIECES // _SPOKES]]
    for start, end, size in pieces:
        name = f"handwheel_{next(numbers)}"
        add_rod(name, (*start, 0, *end, 0), size, rgba=_WHEEL_PAINT, **drawn_only)
    add_mark("handwheel", length / 4 - tube, 1.3 * tube)


def show_handle(model: mujoco.MjModel, chosen: int) -> None:
    """Hide the two other handles in a model that is drawn, and take them out of its contacts."""
    body = model.body("valve:handle")
    for geom in map(model.geom, body.geomadr[0] + np.arange(body.geomnum[0])):
        owner = geom.name.removeprefix("valve:").partition("_")[0]
        if owner in SOLIDS:
            is_used = owner == SOLIDS[chosen]
            geom.group[0] = 0 if is_used else _HIDDEN_GROUP
            geom.contype[0] = geom.conaffinity[0] = is_used and geom.name == f"valve:{owner}"
