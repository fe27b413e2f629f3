"""Small envs that use no MuJoCo."""
