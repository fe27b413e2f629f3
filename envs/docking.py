"""The entry point that 0.1.0's stored specs name."""

from rlmanip.envs.classic.docking import Docking as Docking
