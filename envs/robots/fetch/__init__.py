"""The Fetch robot."""
