"""`python -m airwing.cli`, which is how the command starts its own children."""

from .app import main

main()
