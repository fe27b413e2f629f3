"""Scenes such as users write, each as a task: light, round, nested, hinged and actuated."""

import itertools
import sys

import numpy as np

import rlmanip

CUBE = '<geom type="box" size="0.025 0.025 0.025" mass="{}"/>'
SCENES = {
    "light": f'<body name="thing" pos="1.3 0.65 0.425"><freejoint/>{CUBE.format(0.05)}</body>',
    "round": """
        <body name="thing" pos="1.42 0.6 0.47"><freejoint/><geom size="0.02" mass="0.015"/></body>
        <geom name="ramp" type="box" size="0.05 0.08 0.005" pos="1.42 0.62 0.42" euler="-12 0 0"/>
        <geom name="kerb" type="box" size="0.08 0.01 0.03" pos="1.42 0.85 0.43"/>""",
    "nested": """
        <body name="thing" pos="1.3 0.65 0.46"><freejoint/>
          <body name="handle">
            <geom type="capsule" size="0.012" fromto="0 0 0 0.09 0 0" mass="0.04"/>
            <body name="head"><geom type="box" size="0.02 0.02 0.02" mass="0.1"/></body>
          </body>
        </body>""",
    "hinged": """
        <body name="thing" pos="1.45 0.55 0.43">
          <joint name="hinge" axis="1 0 0" damping="0.001"/>
          <geom name="lid" type="box" size="0.04 0.07 0.004" pos="0 0.04 0.06" euler="55 0 0"
                mass="0.15"/>
        </body>
        <geom name="stop" type="box" size="0.04 0.01 0.03" pos="1.45 0.66 0.43"/>""",
    "actuated": """
        <body name="thing" pos="1.4 0.55 0.44">
          <joint name="rail" type="slide" axis="0 1 0" range="0 0.12"/>
          <geom type="box" size="0.02 0.02 0.02" mass="0.2"/>
        </body>""",
}
EXTRAS = {"actuated": '<actuator><position name="drive" joint="rail" kp="60" kv="2"/></actuator>'}
STARTS = {"actuated": {"drive": [0.08]}}
_numbers = itertools.count()


class Plain(rlmanip.Task):
    object_body = "thing"
    start = {}

    def sample_start(self, draws, given):
        fixed = {name: np.tile(row, (len(draws), 1)) for name, row in self.start.items()}
        return {"goal": draws.uniform((1.2, 0.6, 0.6), (1.4, 0.9, 0.8), 3), **fixed}

    def observe(self, sim, robot):
        return {
            "gripper_position": robot.position,
            "finger_positions": robot.fingers,
            "thing_position": sim.body_position["thing"],
        }

    def achieved_goal(self, seen):
        return seen["thing_position"]


def mjcf(bodies, extra=""):
    return f"<mujoco><worldbody>{bodies}</worldbody>{extra}</mujoco>"


def register(task_class):
    """Gives the class a new id."""
    name = f"Task{next(_numbers)}"
    setattr(sys.modules[__name__], name, task_class)
    rlmanip.register(f"Scenes/{name}-v0", f"scenes:{name}")
    return f"Scenes/{name}-v0"


def task_id(bodies, extra="", base=Plain, **members):
    return register(type("Scene", (base,), {"scene": mjcf(bodies, extra), **members}))


def named_task_id(name, right="", wrong="", **members):
    bodies, extra = SCENES[name], EXTRAS.get(name, "")
    assert right in bodies + extra
    bodies, extra = bodies.replace(right, wrong), extra.replace(right, wrong)
    return task_id(bodies, extra, start=STARTS.get(name, {}), **members)
