"""The `gaussmix` command: arguments in, text out."""

import atexit
import gc
import io
import signal
import sys

from gaussmix._numba import before_compiling
from gaussmix.cli import terminal
from gaussmix.cli.app import app


def main() -> None:
    """Only here, where the process is the command's own, is anything global changed."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Full collections, during the imports and at exit, would take a third of a small job's time.
    gc.set_threshold(2000, 10, 200)
    atexit.register(gc.freeze)
    # Unwinding, as after Ctrl-C, removes whatever is half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    terminal.owns_process = True
    before_compiling.append(_start_helper)
    app(prog_name="gaussmix", windows_expand_args=False)  # A pattern is one argument, not many.


def _start_helper() -> None:
    from gaussmix.cli.compiling import start_helper

    start_helper()
