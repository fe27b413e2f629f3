"""`python -m rlmanip` is the `rlmanip` command."""

from rlmanip.cli import main

main()
