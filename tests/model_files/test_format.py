"""Files that an earlier release wrote, and files that no release wrote."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gaussmix

# Never rewrite these: they stand for the files that users have. Add files for a new version.
SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED / "expected.json").read_text())
ROWS = pd.DataFrame(**EXPECTED["rows"], dtype=float)


def test_every_estimator_has_a_saved_file():
    saveable = {name for name in gaussmix.__all__ if hasattr(getattr(gaussmix, name), "save")}
    assert {type(gaussmix.load(SAVED / name)).__name__ for name in EXPECTED["results"]} == saveable


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", EXPECTED["results"])
def test_a_saved_file_gives_the_results_that_it_gave_then(name, is_saved_again, tmp_path):
    model = gaussmix.load(SAVED / name)
    if is_saved_again:
        model.save(tmp_path / name)
        model = gaussmix.load(tmp_path / name)
    for method, expected in EXPECTED["results"][name].items():
        found = getattr(model, method)(ROWS)
        if found.dtype.kind == "f":  # Another processor may round differently.
            assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
        else:
            assert found.tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (b"\x80\x04\x95 a pickle", "not JSON"),
        ((SAVED / "gaussian.json").read_bytes()[:700], "or is damaged"),
        (b"[" * 100_000, "not JSON"),
        (b"[1, 2]", "not a gaussmix model file"),
        (b'{"weights": [1]}', "not a gaussmix model file"),
        (b'{"format": "gaussmix model"}', "has no version"),
        (b'{"format": "gaussmix model", "version": 2}', "version 2 .* upgrade gaussmix"),
    ],
    ids=range(8),
)
def test_foreign_truncated_and_newer_files(tmp_path, content, message):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ValueError, match=f"model.json .*{message}"):
        gaussmix.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("gaussian", "estimator", "os.system", "Invalid value 'os.system' - at `..estimator`"),
        ("gaussian", "weights", [0.9, 0.9], "'weights' should be normalized"),
        ("gaussian", "means", None, "'means' should have the shape"),
        ("gaussian", "means", [[1, 2]], "'means' should have the shape"),
        ("gaussian", "means", [[1, 2], [3, None]], "'means' contains NaN"),
        (
            "gaussian",
            "covariances",
            [np.diag([1, -1]).tolist()] * 2,
            "'covariances' is not positive",
        ),
        ("gaussian", "columns", ["one"], "'columns' is not one name for each"),
        ("gaussian", "noise.weight", 2, "<= 1.0 - at `..noise.weight`"),
        ("gaussian", "stream.floor_order", [0, 7], "'floor_order' is not an order.*stream"),
        ("gaussian", "parameters.covariance_type", "round", "'covariance_type' parameter"),
        ("gaussian", "parameters.colour", "red", "'colour'"),
        ("gaussian", "parameters.random_state", {"generator": 1}, "'random_state' cannot be read"),
        ("bayesian", "posterior.mean_precision", [0], "'posterior.mean_precision' should have"),
        ("search", "best.n_samplings", "many", "got `str` - at `..best.n_samplings`"),
        ("classifier", "classes", ["only"], "'classes' is not as long"),
        ("regressor", "targets", ["u", "v"], "'joint.n_columns' is not 4"),
        ("transformed", "scales", [1, 0], "'scales' is out of range"),
    ],
)
def test_a_damaged_field_is_named(tmp_path, name, path, value, message):
    record = document = json.loads((SAVED / f"{name}.json").read_text())
    *parents, field = path.split(".")
    for parent in parents:
        record = record[parent]
    record[field] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"is a damaged model file: .*{message}"):
        gaussmix.load(tmp_path / "model.json")
