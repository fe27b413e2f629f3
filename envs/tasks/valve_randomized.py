"""FetchValveRandomized: another valve in every episode."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, BatchRng, Bounds
from rlmanip.envs.tasks.valve import CENTRE, HANDLE, MOUNT, SPREAD, STEM, Valve, friction_solref
from rlmanip.envs.validation import check_choice

# Each range is a training and a held-out one, which do not overlap.
FACTORS = {  # on the task's own arguments
    "handle_length": {"training": (0.8, 1.4), "held_out": (0.6, 0.8)},
    "handle_thickness": {"training": (0.75, 1.25), "held_out": (1.25, 1.6)},
    "friction_torque": {"training": (0.2, 3.0), "held_out": (3.0, 6.0)},
    "damping": {"training": (0.5, 2.0), "held_out": (2.0, 3.0)},
}
RAISED = {"training": (0.0, 0.07), "held_out": (0.07, 0.1)}  # m
TILTS = {"training": (0.0, 0.17), "held_out": (0.17, 0.26)}  # rad, from the vertical
_HIGHEST_START = 0.76  # m, which the arm reaches all over the table


@dataclass(frozen=True, kw_only=True)
class ValveRandomized(Valve):
    """The agent sees the handle's size and the stem's axis, but not its friction or damping."""

    split: str = "training"

    varied_fields = ("geom_size", "dof_frictionloss", "dof_damping", "dof_solref")
    start_entries = (*Valve.start_entries, "valve_tilt", *FACTORS)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("split", self.split, TILTS)

    def shape_handle(self, valve: mujoco.MjSpec) -> None:
        """MuJoCo bounds each shape once, so this is the largest. The legs reach down further."""
        length = self._range("handle_length")[1]
        valve.geom("handle").fromto = (-length / 2, 0, 0, length / 2, 0, 0)
        valve.geom("handle").size[0] = self._range("handle_thickness")[1] / 2
        for leg in ("left_leg", "right_leg"):
            valve.geom(leg).fromto[5] = -0.3

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        """The stem has the inertia that the stiffest of these valves needs."""
        friction = min(self._range("friction_torque")[1], 1e3)
        damping = min(self._range("damping")[1], 1e3)
        Valve.tune_fast_scene(replace(self, friction_torque=friction, damping=damping), spec)

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        most = TILTS["held_out"][1]
        bounds = super().option_bounds | {name: self._range(name) for name in FACTORS}
        return bounds | {
            "valve_position": (CENTRE - SPREAD, CENTRE + SPREAD + (0, 0, RAISED["held_out"][1])),
            "valve_tilt": ((-most, -most), (most, most)),
        }

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        start = super().sample_start(rng, given)
        raised = rng.uniform(*RAISED[self.split]) * (0, 0, 1)
        if "valve_position" in given:
            raised = given["valve_position"] * (0, 0, 1) - (0, 0, CENTRE[2])
        above = start["gripper_position"] + raised
        tilt = rng.uniform(*TILTS[self.split])
        bearing = rng.uniform(-np.pi, np.pi)
        for name, factors in FACTORS.items():
            start[name] = getattr(self, name) * rng.uniform(*factors[self.split])
        return start | {
            "valve_position": start["valve_position"] + raised,
            "gripper_position": np.minimum(above, (np.inf, np.inf, _HIGHEST_START)),
            "valve_tilt": tilt * np.hstack([np.cos(bearing), np.sin(bearing)]),  # about x and y
        }

    def place(self, sim: Physics, ids: np.ndarray, start: Arrays) -> None:
        super().place(sim, ids, start)
        tilt = np.hypot(*start["valve_tilt"].T)[:, None]
        sines = start["valve_tilt"] / 2 * np.sinc(tilt / 2 / np.pi)
        sim.mocap_quat[MOUNT][ids] = np.hstack([np.cos(tilt / 2), sines, 0 * tilt])

        # No `set_const` is needed: inertia stays, and the shape's bounds fit the largest handle.
        handle = sim.model.geom(HANDLE).id
        (stem,) = sim.model.joint(STEM).dofadr
        radius = start["handle_thickness"] / 2
        damping = start["damping"][:, 0]
        inertia = sim.model.dof_armature[stem] + sim.model.body(HANDLE).inertia[2]
        half_length = np.maximum(start["handle_length"] / 2 - radius, 1e-4)
        sim.fields["geom_size"][ids, handle, :2] = np.hstack([radius, half_length])
        sim.fields["dof_frictionloss"][ids, stem] = start["friction_torque"][:, 0]
        sim.fields["dof_damping"][ids, stem] = damping
        sim.fields["dof_solref"][ids, stem, 1] = friction_solref(damping, inertia)

    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        size = sim.fields["geom_size"][:, sim.model.geom(HANDLE).id]
        return super().observe(sim, robot) | {
            "valve_axis": sim.body_matrix[MOUNT][:, 2::3],
            "handle_length": 2 * (size[:, :1] + size[:, 1:2]),
            "handle_thickness": 2 * size[:, :1],
        }

    def apply_randomization(self, model: mujoco.MjModel, state: Arrays) -> None:
        radius = state["handle_thickness"][0] / 2
        end = state["handle_length"][0] / 2 - radius
        model.geom(HANDLE).size[:2] = radius, end
        tip = model.geom("valve:handle_tip")
        tip.size[0] = 1.05 * radius
        tip.pos[0] = end
        tip.sameframe[0] = 0  # or MuJoCo would ignore that position

    @property
    def _likely_friction(self) -> float:
        """The expert does not see the episode's."""
        return self.friction_torque * float(np.mean(FACTORS["friction_torque"][self.split]))

    def _range(self, name: str) -> tuple[float, float]:
        """Over both splits."""
        factors = getattr(self, name) * np.array(list(FACTORS[name].values()))
        return factors.min(), factors.max()
