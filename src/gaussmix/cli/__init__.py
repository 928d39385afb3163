"""The `gaussmix` command: arguments in, text out."""

import atexit
import gc
import io
import sys

from gaussmix.cli.app import app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Full collections, during the imports and at exit, would take a third of a small job's time.
    gc.set_threshold(2000, 10, 200)
    atexit.register(gc.freeze)
    app(prog_name="gaussmix")
