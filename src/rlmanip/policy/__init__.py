"""Trained policies and their files. Loading one needs no torch and runs no code from it."""

from rlmanip.policy.base import FILE_NAME, Policy, Setting
from rlmanip.policy.loading import load_policy, shipped_path

__all__ = ["FILE_NAME", "Policy", "Setting", "load_policy", "shipped_path"]
