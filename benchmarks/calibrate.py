"""Fits the gain and lift of the fast drives in envs/control/drive.py to the stock gripper.

python benchmarks/calibrate.py
"""

from dataclasses import replace

import numpy as np

from physics_limits import free_actions, make, own_paths, stock_paths
from rlmanip.envs.control.mocap import MocapController


def fit(task: str, episodes: int = 400) -> np.ndarray:
    actions = free_actions(episodes, seed=0)
    stock, envs = stock_paths(task, actions), make(task, episodes)
    in_the_air, arm = stock[2:, :, 2].min(axis=0) > 0.43, envs.task.arm

    def errors(values: np.ndarray) -> np.ndarray:
        drive = replace(arm.drive, gain=values[0], lift=values[1])
        batch = envs.batch
        batch.controller = MocapController(replace(arm, drive=drive), batch.sim, None)
        return (own_paths(envs, actions) - stock)[:, in_the_air].ravel()

    values, nudge = np.array([0.05, 0.0]), 1e-4
    for _ in range(4):  # Gauss-Newton
        error = errors(values)
        slopes = np.column_stack([errors(values + step) - error for step in nudge * np.eye(2)])
        values -= np.linalg.lstsq(slopes / nudge, error)[0]
    return values


if __name__ == "__main__":
    for name, stock_task in (("DRIVE", "PickAndPlace"), ("SHUT_FINGERS_DRIVE", "Reach")):
        print("{}: gain {:.4f} m, lift {:.5f} m".format(name, *fit(stock_task)))
