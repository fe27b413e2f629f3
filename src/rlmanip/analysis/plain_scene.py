"""A task's scene as it was written: in plain MuJoCo, with a small time step and no robot."""

import mujoco
import numpy as np

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.robots.fetch.stock_model import TARGET
from rlmanip.envs.sim.contacts import stop_creep
from rlmanip.envs.sim.scene import scene_spec

_TIME_STEP = 0.0005  # s


class PlainScene:
    def __init__(self, batch: EpisodeBatch):
        self._sim = batch.sim
        spec = scene_spec(batch.task)
        fast = batch.sim.model
        for name in (batch.task.mechanism.base_body, TARGET, batch.task.goal_body):
            if body := spec.body(name):
                spec.delete(body)
        # A friction that `tune_fast_scene` has given a pair is a choice, and no fault.
        for pair in map(fast.pair, range(fast.npair)):
            first, second = fast.geom(pair.geom1[0]).name, fast.geom(pair.geom2[0]).name
            if " on " in pair.name and spec.geom(first) and spec.geom(second):
                friction = {"condim": pair.dim[0], "friction": pair.friction}
                spec.add_pair(geomname1=first, geomname2=second, **friction)
        stop_creep(spec)  # nor is it a fault that friction holds
        spec.option.timestep = min(_TIME_STEP, fast.opt.timestep)
        spec.option.cone, spec.option.impratio = fast.opt.cone, fast.opt.impratio
        spec.option.integrator = fast.opt.integrator
        self.model = spec.compile()

    def geom_positions(self, after_seconds: float = 0.0, speed_up: float = 1.0) -> np.ndarray:
        """`(envs, geoms, 3)`: from each env's state, with its velocities times `speed_up`."""
        positions = []
        for index in range(self._sim.num_envs):
            data = self._data_of(index)
            data.qvel *= speed_up
            if after_seconds:
                mujoco.mj_step(self.model, data, round(after_seconds / self.model.opt.timestep))
            mujoco.mj_kinematics(self.model, data)
            positions.append(data.geom_xpos.copy())
        return np.array(positions)

    def _data_of(self, index: int) -> mujoco.MjData:
        model, sim = self.model, self._sim
        data = mujoco.MjData(model)
        for joint in map(data.joint, range(model.njnt)):
            joint.qpos = sim.qpos[joint.name][index]
            joint.qvel = sim.qvel[joint.name][index]
        for actuator in map(data.actuator, range(model.nactuator)):
            actuator.ctrl = sim.ctrl[actuator.name][index]
        for name in sim.mocap_position.keys() - {TARGET}:
            (mocap,) = model.body(name).mocapid
            data.mocap_pos[mocap] = sim.mocap_position[name][index]
            data.mocap_quat[mocap] = sim.mocap_quat[name][index]
        return data
