"""The plumbing that scripts and commands call: flags, envs, run folders, logs and evaluation."""
