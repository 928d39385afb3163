"""Results to standard output, and notes, warnings and errors to standard error, as plain lines."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
WARNINGS: list[str] = []  # that the running command has shown, for its report

owns_process = False  # as opposed to running inside another program


def show(sections: Iterable[str], *, err: bool = False) -> None:
    """Print blocks of text apart, each with its first line in bold."""
    blocks = [block.partition("\n") for block in _inert("\n\n".join(sections)).split("\n\n")]
    styled = (typer.style(first, bold=True) + newline + rest for first, newline, rest in blocks)
    typer.echo("\n\n".join(styled), err=err)


def note(message: str) -> None:
    typer.secho(_inert(message), dim=True, err=True)


def verbosity() -> int:
    """Progress bars are for people, not for logs."""
    return int(sys.stderr.isatty())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[object], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


@contextmanager
def plain_messages() -> Iterator[None]:
    """Give each warning one line, and turn what a user can put right into one line and status 1."""
    with warnings.catch_warnings():
        WARNINGS.clear()
        warnings.showwarning = lambda message, *_: _warn(str(message))
        warnings.simplefilter("default", UserWarning)
        try:
            yield
        except BrokenPipeError:  # The reader, such as `head`, has had enough. Typer exits quietly.
            raise
        except (ValueError, OSError, MemoryError, RuntimeError) as error:
            flags = " or ".join(f"--{name}" for name in getattr(error, "options", ()))
            message = str(error) or "there is not enough memory"
            _complain("error", "red", f"{message} ({flags})" if flags else message)
            raise typer.Exit(1) from error


def _warn(message: str) -> None:
    WARNINGS.append(message)
    _complain("warning", "yellow", message)


def _complain(kind: str, colour: str, message: str) -> None:
    prefix = typer.style(f"{kind}:", fg=colour, bold=True)
    typer.echo(f"{prefix} {_inert(' '.join(message.splitlines()))}", err=True)


def _inert(text: str) -> str:
    """Names and labels come from files, and must not steer the terminal."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)
