"""What a baseline script imports."""
