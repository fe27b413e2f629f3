"""The environments: physics, robot, tasks, and the single and vector env that run them."""
