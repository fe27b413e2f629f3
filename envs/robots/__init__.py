"""One description per robot, and what a task can read from any robot."""
