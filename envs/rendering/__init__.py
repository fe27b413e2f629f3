"""Frames, camera observations and OpenGL."""
