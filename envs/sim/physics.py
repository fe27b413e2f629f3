"""Batched MuJoCo physics: the one module that steps the engine."""

import ctypes
import os
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from rlmanip.envs.sim.profiler import profiler_off
from rlmanip.envs.validation import check_names

MOCAP_PERIOD = 0.04  # s, of a control step
type Ids = np.ndarray | slice  # sorted env indices, or `_ALL`
_ALL = slice(None)
_NO_STAGE = int(mujoco.mjtStage.mjSTAGE_NONE)
_POSES_AND_VELOCITIES = int(mujoco.mjtStage.mjSTAGE_VEL)
_FREE_JOINT_SIZE = 7  # a position and a quaternion

_threaded: weakref.WeakSet[Physics] = weakref.WeakSet()


def _forget_threads() -> None:
    """A forked child has none of its parent's threads. Freeing their batch would wait for them."""
    for physics in _threaded:
        physics.has_lost_its_threads = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(physics))


def _log_to_the_console_only() -> None:
    """MuJoCo would also leave its warnings in a file in the working folder."""
    config = mujoco.MjLogConfig.get()
    if config.logfile == "MUJOCO_LOG.TXT":
        config.logto_file = False
        config.set()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
_log_to_the_console_only()


class Physics:
    """`num_envs` simulations of one model, with its named parts as live `(num_envs, ...)` arrays.

    `qpos`, `qvel` (by joint), `mocap_position`, `mocap_quat` (by body) and `ctrl` (by actuator)
    are state and may be written, and so may `fields`: each env's own copy of the `varied` fields
    of the model. The others are outputs, current after every `step` and `refresh`. Copy what you
    keep.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        num_envs: int,
        num_threads: int,
        dt: float,
        varied: Collection[str] = (),
    ):
        self.model = model
        self.num_envs = num_envs
        self.per_step = np.array(dt)  # times a rate; NumPy takes an array faster than a float
        self.after_substep: Callable[[], None] | None = None  # to watch what happens in a step
        self._substeps = round(dt / model.opt.timestep)
        self._batch = batch = Batch(model, num_envs, num_threads)
        self._last_sound_state = batch.state.copy()
        self.has_lost_its_threads = False
        if num_threads > 1:
            _threaded.add(self)

        self._history: np.ndarray | None = None
        self.fields = {name: batch.expand(name) for name in varied}
        joints = [batch.joint(i) for i in range(model.njnt)]
        bodies = [batch.body(i) for i in range(model.nbody)]
        mocaps = {b.name: i for b, i in zip(bodies, model.body_mocapid, strict=True) if i >= 0}
        self.all_qpos, self.all_qvel = batch.qpos, batch.qvel
        self.ctrl = {model.actuator(i).name: batch.actuator(i).ctrl for i in range(model.nactuator)}
        self.qpos = {joint.name: joint.qpos for joint in joints}
        self.qvel = {joint.name: joint.qvel for joint in joints}
        self.mocap_position = {name: batch.mocap_pos[:, i] for name, i in mocaps.items()}
        self.mocap_quat = {name: batch.mocap_quat[:, i] for name, i in mocaps.items()}
        self.body_position = {body.name: batch.xpos[:, body.id] for body in bodies}
        self.body_quat = {body.name: batch.xquat[:, body.id] for body in bodies}
        self.body_matrix = {body.name: batch.xmat[:, body.id] for body in bodies}
        self.site_position = {model.site(i).name: batch.site_xpos[:, i] for i in range(model.nsite)}
        self.sensor = {model.sensor(i).name: batch.sensor(i).data for i in range(model.nsensor)}

        free_bodies = {
            model.body(model.jnt_bodyid[joint.id]).name: joint.qpos
            for joint in joints
            if joint.qpos.shape[1] == _FREE_JOINT_SIZE
        }
        self.placeable = self.ctrl | free_bodies | self.qpos | self.mocap_position

    def joint_state(self, names: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """The live positions and velocities of these hinges or slides, a column each."""
        joints = [self.model.joint(name) for name in names]
        positions = _columns(self.all_qpos, [joint.qposadr[0] for joint in joints])
        return positions, _columns(self.all_qvel, [joint.dofadr[0] for joint in joints])

    def joint_output(self, field: str, names: Iterable[str]) -> np.ndarray:
        """A live field of `MjData` that has an entry for each of these joints, such as a force."""
        dofs = [self.model.joint(name).dofadr[0] for name in names]
        return _columns(self._batch.bind(field), dofs)

    def site_output(self, field: str, name: str) -> np.ndarray:
        return self._batch.bind(field)[:, self.model.site(name).id]

    def sensor_history(self, name: str) -> np.ndarray:
        """A sensor's live `(num_envs, substeps, k)` readings in the last step, or else zeros."""
        if self._history is None:
            self._history = np.zeros((self.num_envs, self._substeps, self.model.nsensordata))
        sensor = self.model.sensor(name)
        return self._history[:, :, sensor.adr[0] : sensor.adr[0] + sensor.dim[0]]

    def controls(self, names: Iterable[str]) -> np.ndarray:
        """The live controls of these actuators, a column each."""
        ids = [self.model.actuator(name).id for name in names]
        return _columns(self._batch.ctrl, self.model.actuator_ctrladr[ids].tolist())

    def memory(self, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
        """Live arrays in the model's `userdata`, which resets clear and saved states hold."""
        ends = np.cumsum(list(widths.values()))
        return dict(zip(widths, np.hsplit(self._batch.userdata, ends[:-1]), strict=True))

    def place(self, name: str, ids: np.ndarray, rows: np.ndarray) -> None:
        """Set the position of a joint, a free body or a mocap body, or an actuator's control.

        Three numbers for a free body leave it turned as the scene has it.
        """
        check_names("joint, free body, mocap body or actuator", [name], self.placeable)
        target = self.placeable[name]
        sizes = (3, _FREE_JOINT_SIZE) if target.shape[1] == _FREE_JOINT_SIZE else target.shape[1:]
        if rows.shape[1] not in sizes:
            wanted = " or ".join(map(str, sizes))
            raise ValueError(f"a start needs {wanted} numbers for {name!r}, not {rows.shape[1]}")
        target[ids, : rows.shape[1]] = rows

    def step(self, ids: np.ndarray | None = None) -> np.ndarray:
        """Advance `ids` (all if None) by one control step, and return the mask of diverged envs.

        MuJoCo would silently reset a diverged env. Here it goes back to its last sound state.
        """
        batch = self._batch
        diverged = np.zeros(self.num_envs, bool)
        if self.after_substep is None:
            self._advance(ids, 0, self._substeps, diverged)
        else:
            for substep in range(self._substeps):
                self._advance(ids, substep, 1, diverged)
                self.after_substep()
        if not (np.count_nonzero(batch.warning) or np.count_nonzero(diverged)):
            self._last_sound_state[:] = batch.state
            return diverged
        diverged |= batch.warning.reshape(self.num_envs, -1).any(axis=1)
        batch.warning[:] = 0
        batch.state[diverged] = self._last_sound_state[diverged]
        self._last_sound_state[:] = batch.state
        self.refresh(np.flatnonzero(diverged))
        return diverged

    def _advance(
        self, ids: np.ndarray | None, first: int, count: int, diverged: np.ndarray
    ) -> None:
        batch = self._batch
        if self._history is None:
            _attempt(lambda: batch.step(ids, count, _POSES_AND_VELOCITIES), diverged)
            return
        rows = _ALL if ids is None else ids
        last = first + count - 1
        if count > 1:
            out = {"sensordata": np.empty(self._history[rows, first:last].shape)}
            _attempt(lambda: batch.rollout(count - 1, record=[*out], ids=ids, out=out), diverged)
            self._history[rows, first:last] = out["sensordata"]
        # Only `step` leaves both poses and forces current, so it takes the last substep.
        _attempt(lambda: batch.step(ids, 1, _POSES_AND_VELOCITIES), diverged)
        self._history[rows, last] = batch.sensordata[rows]

    def reset(self, ids: np.ndarray) -> None:
        """Put `ids` at the model's keyframe. Write their start states, then call `refresh`."""
        self._batch.reset(ids, 0, _NO_STAGE)

    def refresh(self, ids: Ids = _ALL) -> None:
        """Bring the outputs of `ids` up to date after their state was written."""
        self._batch.forward(None if ids is _ALL else ids)
        self._last_sound_state[ids] = self._batch.state[ids]
        if self._history is not None:
            self._history[ids] = 0

    def get_state(self, ids: Ids = _ALL) -> np.ndarray:
        """A copy of everything that the next step depends on, one row per env."""
        return self._batch.state[ids].copy()

    def set_state(
        self, state: np.ndarray, ids: Ids = _ALL, fields: Mapping[str, np.ndarray] | None = None
    ) -> None:
        expected = self._batch.state[ids].shape
        if np.shape(state) != expected or not np.isfinite(state).all():
            raise ValueError(f"the physics state must be finite and of shape {expected}")
        self._batch.state[ids] = state
        for name, values in (fields or {}).items():
            self.fields[name][ids] = values
        self.refresh(ids)

    def overlaps(self, ids: np.ndarray) -> Iterator[tuple[str, str, float]]:
        """The two geom names and the depth in metres of every contact in `ids`."""
        data = mujoco.MjData(self.model)
        for index in ids.tolist():
            model = self._batch.get_model(index) if self.fields else self.model
            self._batch.get_data(index, data)
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            for (first, second), gap in zip(data.contact.geom, data.contact.dist, strict=True):
                yield self.model.geom(first).name, self.model.geom(second).name, -float(gap)


def _attempt(advance: Callable[[], object], diverged: np.ndarray) -> None:
    """Mark the simulations in which MuJoCo raises an error. It finishes the others."""
    try:
        with profiler_off:
            advance()
    except SimulationError as error:
        diverged[error.ids] = True


def _columns(array: np.ndarray, indices: list[int]) -> np.ndarray:
    """A view, which NumPy gives only of a slice. Indexing by a list would copy."""
    stride = indices[1] - indices[0] if len(indices) > 1 else 1
    if (np.diff(indices) != stride).any():
        raise ValueError(f"these parts must be evenly spaced in the model, not at {indices}")
    return array[:, indices[0] :: stride][:, : len(indices)]
