"""The `gaussmix` command: arguments in, text out."""

from gaussmix.cli.app import app


def main() -> None:
    app(prog_name="gaussmix")
