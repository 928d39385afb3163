"""Reading and writing a 1,000,000 × 8 CSV file, beside pandas."""

import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from gaussmix.io import read_table, write_table

ROWS, COLUMNS = 1_000_000, 8


def seconds(job: Callable[[], object], repeat: int = 3) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeat))


def time_reading(path: Path, label: str) -> None:
    ours = seconds(lambda: read_table(path).features())
    theirs = seconds(lambda: pd.read_csv(path))
    print(f"read, {label}: gaussmix {ours:.2f} s, pandas.read_csv {theirs:.2f} s")


def main() -> None:
    values = np.random.default_rng(0).normal(size=(COLUMNS, ROWS))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for label, columns in {"6 decimals": values.round(6), "full precision": values}.items():
            write_table(path, {f"x{index}": column for index, column in enumerate(columns)})
            time_reading(path, label)
        table, added = read_table(path), {"cluster": values.argmax(axis=0), "score": values[0]}
        writing = seconds(lambda: write_table(Path(folder, "out.csv"), added, table), repeat=1)
        print(f"write as spelled, with two added columns: gaussmix {writing:.2f} s")


if __name__ == "__main__":
    main()
