"""Measures how far fast physics strays: drift from stock, penetration, coasting, slipping.

Depths are measured on the visual model, whose full meshes and collision search are independent
of the shapes and pairs that fast physics uses.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import gymnasium
import mujoco
import numpy as np
import tyro
from numpy.lib.stride_tricks import sliding_window_view

import rlmanip
from rlmanip.envs.control.choice import MOTOR_CONTROLLERS
from rlmanip.envs.geometry import rotate
from rlmanip.envs.rendering.visual_model import VisualModel
from rlmanip.envs.tasks.valve import HANDLE, STEM
from stock import TASKS, make_stock
from tables import print_table

HELD_STEPS = 10
VALVES = ("Valve", "ValveGrasped", "ValveMultiTurn", "ValveRandomized")
MOTOR_TASKS = ("Push", "PickAndPlace", "Valve", "ValveTilted")
ROBOTS = ("fetch", "panda")


def make(task: str, num_envs: int, **arguments: Any) -> Any:
    env_id = f"RLManip/Fetch{task}-v0"
    return gymnasium.make_vec(env_id, num_envs, max_episode_steps=-1, **arguments)


def stock_paths(task: str, actions: np.ndarray) -> np.ndarray:
    """The stock gripper's `(steps, n, 3)` positions, with the object out of the way."""
    env: Any = make_stock(task).unwrapped
    paths = np.zeros((*actions.shape[:2], 3))
    for episode in range(actions.shape[1]):
        env.reset(seed=episode)
        if env.has_object:
            env.data.joint("object0:joint").qpos[:2] = env.initial_gripper_xpos[:2] + (-0.2, 0.29)
        for step, action in enumerate(actions[:, episode]):
            paths[step, episode] = env.step(action)[0]["observation"][:3]
    return paths


def own_paths(envs: Any, actions: np.ndarray) -> np.ndarray:
    task = envs.task
    aside = np.add(task.arm.home, (-0.2, 0.29, 0.008))[:2] if task.object_body else None
    options = {} if aside is None else {"object_position": (*aside, task.object_height)}
    envs.reset(seed=0, options=options)
    return np.array([envs.step(action)[0]["observation"][:, :3] for action in actions], float)


def free_actions(episodes: int, seed: int) -> np.ndarray:
    """Ten random actions per episode, after three that lift the gripper off the table."""
    actions = np.random.default_rng(seed).uniform(-1, 1, (13, episodes, 4))
    actions[:3, :, :3] = (0, 0, 0.7)
    return actions


def gripper_drift(task: str, physics: str = "fast", episodes: int = 200) -> np.ndarray:
    """Millimetres from the stock gripper after ten free random steps, per episode."""
    actions = free_actions(episodes, seed=1)
    stock = stock_paths(task, actions)
    own = own_paths(make(task, episodes, physics=physics), actions)
    gap = (own[-1] - own[2]) - (stock[-1] - stock[2])
    return 1000 * np.linalg.norm(gap[stock[2:, :, 2].min(axis=0) > 0.43], axis=1)


def rough_play(envs: Any, steps: int = 50) -> Iterator[dict[str, np.ndarray]]:
    """Observations as the expert leads in for 0 to 11 steps and hands over: half of the envs
    to random actions, half to a held corner of the action cube. With motors, which have
    momentum, half of the latter swing between opposite corners.
    """
    rng, expert = np.random.default_rng(0), rlmanip.expert(envs)
    count, size = envs.action_space.shape
    corners = np.array(list(itertools.product((-1.0, 1.0), repeat=size)))
    corners = corners[np.arange(count) // 2 % len(corners)]
    lead_in, is_random = rng.integers(12, size=(count, 1)), np.arange(count)[:, None] % 2
    swing_steps = np.full((count, 1), steps)
    if envs.task.has_motors:  # whose actions can have more corners than there are envs
        corners = rng.choice((-1.0, 1.0), (count, size))
        swing_steps[::4] = rng.integers(1, 6, swing_steps[::4].shape)
    observation, _ = envs.reset(seed=0)
    for step in range(steps):
        swung = corners * (-1) ** (step // swing_steps)
        rough = np.where(is_random, rng.uniform(-1, 1, (count, size)), swung)
        observation, _, _, _, info = envs.step(np.where(step < lead_in, expert(observation), rough))
        if info["diverged"].any():
            raise RuntimeError("the simulation diverged")
        yield observation


def penetrations(task: str, num_envs: int = 512, **arguments: Any) -> dict[str, np.ndarray]:
    """The peak and the held depth in millimetres, for each kind of contact."""
    envs = make(task, num_envs, **arguments)
    visual = VisualModel(envs.batch)
    model, data = visual.model, visual.data
    kinds = [_kind(model.geom(geom).name) for geom in range(model.ngeom)]
    depths: dict[str, np.ndarray] = {}
    for step, _ in enumerate(rough_play(envs)):
        for index in visual.pose_each(range(num_envs)):
            mujoco.mj_collision(model, data)
            for pair, gap in zip(data.contact.geom, data.contact.dist, strict=True):
                name = " into ".join(sorted(kinds[geom] for geom in pair))
                if name not in depths:
                    depths[name] = np.zeros((num_envs, 50))
                depths[name][index, step] = max(depths[name][index, step], -1000 * gap)
    return {
        name: np.array([depth.max(), sliding_window_view(depth, HELD_STEPS, 1).min(2).max()])
        for name, depth in depths.items()
    }


def _kind(geom: str) -> str:
    if geom.startswith("robot0:"):
        if re.search("gripper|hand|finger", geom):
            return "gripper"
        return "robot's body" if re.search("base|torso|head|estop|laser|link0", geom) else "arm"
    return "valve" if geom.startswith("valve:") else geom.removesuffix("0")


def objects_through_table(task: str, num_envs: int = 2048, **arguments: Any) -> int:
    """In how many envs the whole object gets inside the table."""
    envs = make(task, num_envs, **arguments)
    data = VisualModel(envs.batch).pose(0)
    centre, half_size = data.geom("table").xpos, data.model.geom("table").size
    inside = [
        (np.abs(observation["achieved_goal"] - centre) < half_size - 0.025).all(axis=1)
        for observation in rough_play(envs)
    ]
    return int(np.any(inside, axis=0).sum())


def fingers_through_valve(num_envs: int = 256, **arguments: Any) -> int:
    """In how many envs shut fingers, driven at the middle of the handle as fast as the control
    can, cross it. A strong arm may instead turn the handle and slip round its end.
    """
    envs = make("Valve", num_envs, **arguments)
    start = np.random.default_rng(0).uniform((1.295, 0.6, 0.5), (1.305, 0.68, 0.53), (num_envs, 3))
    options = {"valve_position": (1.3, 0.75, 0.53), "valve_angle": 0, "gripper_position": start}
    envs.reset(seed=0, options=options)
    batch = envs.batch
    handle_axes = batch.sim.body_matrix[HANDLE].reshape(-1, 3, 3)
    path = []  # of the grip point, in the handle's frame
    batch.sim.after_substep = lambda: path.append(
        rotate(handle_axes.mT, -batch.robot.object_offset)
    )
    for _ in range(30):
        command = np.tile((0.0, 5, 0, -1, 0), (num_envs, 1))
        command[:, 0] = batch.robot.object_offset[:, 0] / 0.04
        envs.step(batch.controller.follow(command, batch.read_state()))
    along, across, above = np.transpose(path, (2, 0, 1))
    is_at_the_handle = (np.abs(along) < 0.05) & (above < 0.02) & (above > -0.05)
    crosses = np.diff(np.sign(across), axis=0) != 0
    return int((crosses & is_at_the_handle[1:]).any(axis=0).sum())


def joint_peaks(task: str, num_envs: int = 256, **arguments: Any) -> np.ndarray:
    """Over every substep of rough play: the torque, the speed before the arm hits anything
    and the speed at any time, as shares of their limits, and radians past the end of a range.
    """
    envs = make(task, num_envs, **arguments)
    robot, mechanism = envs.batch.robot, envs.task.mechanism
    loads = envs.batch.sim.joint_output("qfrc_constraint", mechanism.joints)
    peaks = np.zeros(4)
    is_free = np.ones(num_envs, bool)

    def watch() -> None:
        is_free[loads.any(axis=1)] = False
        torque = np.abs(robot.joint_torques / mechanism.torques)
        speed = np.abs(robot.joint_speeds / mechanism.speeds)
        allowed = np.clip(robot.joint_positions, mechanism.chain.low, mechanism.chain.high)
        beyond = np.abs(robot.joint_positions - allowed)
        now = torque.max(), speed[is_free].max(initial=0), speed.max(), beyond.max()
        np.maximum(peaks, now, out=peaks)

    envs.batch.sim.after_substep = watch
    for _ in rough_play(envs):
        pass
    return peaks


def valve_coasting(num_envs: int = 256) -> float:
    """Radians that the valve coasts, untouched, from the highest speed that swipes give it."""
    envs = make("Valve", num_envs)
    sim = envs.batch.sim
    start = np.random.default_rng(0).uniform((1.32, 0.6, 0.52), (1.37, 0.68, 0.54), (num_envs, 3))
    options = {"valve_position": (1.3, 0.75, 0.53), "valve_angle": 0}
    envs.reset(seed=0, options=options | {"gripper_position": start})
    top_speed = 0.0
    for _ in range(10):
        envs.step(np.tile((0, 1, 0, -1, 1), (num_envs, 1)))
        top_speed = max(top_speed, np.abs(sim.qvel[STEM]).max())
    envs.reset(seed=0, options=options | {"gripper_position": (1.3, 0.75, 0.7)})
    sim.qvel[STEM][:] = top_speed
    for _ in range(25):
        observation = envs.step(np.zeros((num_envs, 5)))[0]
    return float(observation["achieved_goal"].max())


def blocks_kept_when_shaken(num_envs: int = 48) -> int:
    envs = make("PickAndPlace", num_envs)
    rng, expert = np.random.default_rng(0), rlmanip.expert(envs)
    observation, _ = envs.reset(seed=0, options={"goal": (1.34, 0.75, 0.65)})
    for _ in range(30):
        observation = envs.step(expert(observation))[0]
    for _ in range(25):
        jerk = rng.choice((-1.0, 1.0), (num_envs, 3))
        for move in (jerk, -jerk):
            info = envs.step(np.hstack([move, np.full((num_envs, 1), -1)]))[-1]
    return int((info["reach_distance"] < 0.04).sum())


def idle_object_drift(task: str) -> float:
    """Millimetres that an untouched object moves in an episode."""
    envs = make(task, 16)
    start = envs.reset(seed=0)[0]["achieved_goal"]
    for _ in range(50):
        end = envs.step(np.zeros((16, 4)))[0]["achieved_goal"]
    return 1000 * float(np.linalg.norm(end - start, axis=1).max())


def motor_rows() -> Iterator[list[object]]:
    for robot, control in itertools.product(ROBOTS, MOTOR_CONTROLLERS):
        setup = {"robot": robot, "control": control}
        peaks = np.max([joint_peaks(task, 256, **setup) for task in MOTOR_TASKS], axis=0)
        objects = sum(objects_through_table(task, 256, **setup) for task in MOTOR_TASKS[:2])
        fingers = fingers_through_valve(256, **setup)
        yield [robot, control, *(f"{peak:.2f}" for peak in peaks), objects, fingers]


def worst_penetrations(control: str) -> dict[str, np.ndarray]:
    worst: dict[str, np.ndarray] = {}
    for robot, task in itertools.product(ROBOTS, MOTOR_TASKS):
        for name, depths in penetrations(task, 256, robot=robot, control=control).items():
            worst[name] = np.maximum(worst.get(name, 0), depths)
    return worst


def report_motors() -> None:
    peaks = "Torque", "Speed, free", "Speed, hit", "Past range, rad"
    header = "Robot", "Control", *peaks, "Objects through table", "Fingers through valve"
    print_table("Joints and tunnelling", header, motor_rows())
    depths = [worst_penetrations(control) for control in MOTOR_CONTROLLERS]
    contacts = sorted(set().union(*depths))
    for index, title in enumerate(("Peak penetration, mm", "Held penetration, mm")):
        rows = [
            [contact, *(f"{each.get(contact, (0, 0))[index]:.1f}" for each in depths)]
            for contact in contacts
        ]
        print_table(title, ["Contact", *MOTOR_CONTROLLERS], rows)


def report_mocap() -> None:
    for task, physics in itertools.product(TASKS, ("fast", "reference")):
        drift = gripper_drift(task, physics)
        print(f"{task}, {physics}: drift {drift.mean():.2f} mm mean, {drift.max():.2f} worst")
    for task in (*TASKS, *VALVES):
        for name, (peak, held) in sorted(penetrations(task).items()):
            print(f"{task}: {name} {peak:.1f} mm peak, {held:.1f} held")
    for task in TASKS[1:]:
        print(f"{task}: {objects_through_table(task)} of 2048 objects through the table")
        print(f"{task}: idle object drifts {idle_object_drift(task):.3f} mm")
    print(f"Fingers through the valve: {fingers_through_valve()} of 256")
    print(f"Valve coasting: {valve_coasting():.3f} rad")
    print(f"Blocks kept when shaken: {blocks_kept_when_shaken()} of 48")


def main(motors: bool = False) -> None:
    """
    Args:
        motors: measure both robots under each control, in place of "mocap"
    """
    if motors:
        report_motors()
    else:
        report_mocap()


if __name__ == "__main__":
    tyro.cli(main)
