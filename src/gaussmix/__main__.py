"""`python -m gaussmix` is the `gaussmix` command."""

from gaussmix.cli import main

main()
