"""What the tabular scripts import beside `rlmanip.training`."""
