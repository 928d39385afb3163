"""The reference data that lie beside the checkout, where they exist."""

import json
from pathlib import Path

import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
REFERENCE = Path(__file__).parents[2] / "shared" / "reference"
DATA_SETS = ["acidity", "diabetes", "iris", "faithful", "banknote", "wine", "gvhd_pos", "wdbc"]

needs_reference = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason="the reference data are not in ../shared/reference"
)


def read_json(name):
    return json.loads((REFERENCE / name).read_text())


def data_set(name):
    """The features, the labels or None, and mclust's results."""
    mclust, table = read_json(f"mclust/{name}.json"), pd.read_csv(REFERENCE / f"data/{name}.csv")
    features = [mclust["features"]] if isinstance(mclust["features"], str) else mclust["features"]
    return table[features].astype(float), table.get(mclust["label"] or ""), mclust


def split_rows(name):
    parts = pd.read_csv(REFERENCE / name)
    return [parts["row"][parts["part"] == part].to_numpy() for part in ("train", "test")]
