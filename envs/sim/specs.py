"""Edits of an `MjSpec` that scenes and robots share."""

import mujoco
from numpy.typing import ArrayLike


def attach(
    spec: mujoco.MjSpec, part: mujoco.MjSpec, prefix: str = "", position: ArrayLike = (0, 0, 0)
) -> None:
    """Add the `part` to the world, and adopt its <option>. Copy the spec before compiling it."""
    spec.compiler.conflict = mujoco.mjtConflict.mjCONFLICT_MERGE
    # Without a prefix, names stay the author's. MuJoCo then warns that the model may not save as
    # XML, which we never do.
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        spec.attach(part, prefix=prefix, frame=spec.worldbody.add_frame(pos=position))
    finally:
        mujoco.set_mju_user_warning(handler)


def name_everything(spec: mujoco.MjSpec) -> None:
    """The simulated and the drawn model are matched by name, and messages give names."""
    for body in spec.bodies:  # parents come first
        for kind, parts in (("body", body.bodies), ("geom", body.geoms), ("joint", body.joints)):
            for number, part in enumerate(parts):
                part.name = part.name or f"{body.name} {kind} {number}"
    for kind, parts in (("actuator", spec.actuators), ("tendon", spec.tendons)):
        for number, part in enumerate(parts):
            part.name = part.name or f"{kind} {number}"
