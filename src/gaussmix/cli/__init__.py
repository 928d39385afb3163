"""The `gaussmix` command: arguments in, text out."""

import io
import sys

from gaussmix.cli.app import app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="gaussmix")
