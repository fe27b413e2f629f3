"""The gains of the mocap controller."""

from dataclasses import dataclass, replace

from rlmanip.envs.robots.description import Box
from rlmanip.envs.sim.physics import MOCAP_PERIOD


@dataclass(frozen=True, kw_only=True)
class Drive:
    """The target is the hand's position + `gain` * action + `lead` * velocity + `lift` upwards."""

    substeps: int  # in a control step
    time_constant: float  # s, of the weld
    gain: float  # m
    lead: float = 0.0  # s
    lift: float = 0.0  # m
    yaw_gain: float = 0.45  # rad
    # Of the hand, in metres from the base. It keeps the arm off the robot's body.
    workspace: Box = ((0.36, -0.45, 0.38), (1.2, 0.45, 1.0))

    def with_substeps(self, substeps: int) -> Drive:
        """A drive that moves the hand as fast as this one, with time cut more or less finely."""
        ratio = self._top_speed(self.substeps) / self._top_speed(substeps)
        return replace(
            self, substeps=substeps, gain=self.gain * ratio, yaw_gain=self.yaw_gain * ratio
        )

    def _top_speed(self, substeps: int) -> float:
        """Per unit of gain. A weld is a critically damped spring, which MuJoCo steps like this."""
        dt = MOCAP_PERIOD / substeps
        rate = 1 / self.time_constant
        speed = 0.0
        for _ in range(5):  # control steps, after which the speed is steady
            gap = 1.0
            for _ in range(substeps):
                speed += dt * (rate**2 * gap - 2 * rate * speed)
                gap -= dt * speed
        return 1 - gap


# Fitted to the stock Fetch by benchmarks/calibrate.py. Stock moves 2% faster with its fingers
# shut, because only then does it aim from up-to-date poses.
DRIVE = Drive(substeps=4, time_constant=0.03, gain=0.0621, lift=0.00012)
SHUT_FINGERS_DRIVE = Drive(substeps=4, time_constant=0.03, gain=0.064, lift=0.00018)
