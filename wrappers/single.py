"""Env specs that 0.1.0 stored, as in Minari data sets, look for their wrappers here."""

from rlmanip.wrappers import *  # noqa: F403
