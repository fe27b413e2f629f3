"""Stepping the engine, building models, and contacts."""
