"""Turning actions into motion."""
