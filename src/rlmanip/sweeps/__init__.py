"""Runs many scripts side by side, for `rlmanip sweep`."""
