import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from gaussmix.cli.app import app
from tests.reference import EXAMPLES


class Shell:
    """Runs the command in this process."""

    def __call__(self, line, stdin=None, status=0):
        result = CliRunner().invoke(app, shlex.split(line), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, line, stdin=None):
        return json.loads(self(f"{line} --json", stdin).stdout, parse_constant=pytest.fail)

    def error(self, line):
        """The one line with which the command fails."""
        result = self(line, status=1)
        assert result.stdout == ""
        (message,) = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
        assert result.stderr.endswith(message + "\n")
        return message


@pytest.fixture
def gaussmix(tmp_path, monkeypatch):
    """In an empty folder with people.csv and blobs.csv."""
    shutil.copy(EXAMPLES / "height_weight.csv", tmp_path / "people.csv")
    shutil.copy(EXAMPLES / "two_blobs.csv", tmp_path / "blobs.csv")
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def groups(gaussmix):
    """Also saved as groups.csv: three far-apart groups, whose labels only look like numbers."""
    rng, codes = np.random.default_rng(0), np.arange(150) % 3
    centres = np.array([[20, 3000, 1], [45, 7000, 5], [70, 4000, 9]])
    values = centres[codes] + rng.normal(size=(150, 3)) * [2, 300, 0.3]
    table = pd.DataFrame(values.round(3), columns=["age", "pay", "visits"])
    table["kind"] = np.array(["01", "1", "NA"])[codes]
    table.to_csv("groups.csv", index=False)
    return table
