"""Looks at finished work: compares runs, plays demonstrations, and checks envs."""
