import os
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix import GaussianMixture, GaussianMixtureRegressor, load
from gaussmix._numba import jit


def table(result):
    exact = dict.fromkeys(["probability", "log_density", "prediction", "sd"], float)
    exact |= {"class": str, "kind": str}
    return pd.read_csv(StringIO(result.stdout), converters=exact, keep_default_na=False)


@pytest.mark.parametrize(
    "options", ["-k 3", "-k 2-4 --scale standard --pca 2", "--method dp --scale minmax"]
)
def test_predict_show_and_the_library_agree_with_the_fit(gaussmix, groups, options):
    fit = gaussmix(f"fit groups.csv --label kind {options} --model m.json --assign out.csv")
    result, model, X = gaussmix("predict m.json groups.csv"), load("m.json"), groups.iloc[:, :3]
    assert result.stdout == Path("out.csv").read_text()
    written = table(result)
    assert_array_equal(written["cluster"], model.predict(X))
    assert_array_equal(written["probability"], model.predict_proba(X).max(axis=1))
    assert_array_equal(written["log_density"], model.score_samples(X))
    assert_array_equal(written["outlier"], model.is_outlier(X))
    assert model.summary() in fit.stdout
    assert model.summary() in gaussmix("show m.json").stdout


def test_a_missing_column_is_named_and_can_be_replaced(gaussmix, groups):
    groups.rename(columns={"pay": "last"}).to_csv("a.csv", index=False)
    gaussmix("fit a.csv -k 3 --label kind --model m.json --assign out.csv")
    assert "groups.csv has no column 'last'" in gaussmix.error("predict m.json groups.csv")
    renamed = table(gaussmix("predict m.json groups.csv --columns age,pay,visits"))
    assert_array_equal(renamed["cluster"], pd.read_csv("out.csv")["cluster"])
    message = gaussmix.error("predict m.json groups.csv --columns age")
    assert "takes 3 columns, but groups.csv gives 1" in message


def test_a_model_of_a_headerless_file_says_how_to_match_other_columns(gaussmix, groups):
    for width in (1, 2, 3):
        groups.iloc[:, :width].to_csv(f"{width}.csv", header=False, index=False)
    gaussmix("fit 2.csv -k 3 --model m.json")
    for name in ("groups.csv", "1.csv"):
        assert "x1, x2, list them in order with --columns" in gaussmix.error(
            f"predict m.json {name}"
        )
    assert "taking x1, x2 of x1, x2, x3" in gaussmix("predict m.json 3.csv").stderr


def test_predicting_on_earlier_output_keeps_the_earlier_columns(gaussmix):
    gaussmix("fit people.csv -k 2 --label Sex --model m.json --assign out.csv")
    result = gaussmix("predict m.json out.csv")
    assert "column cluster is now called cluster_input" in result.stderr
    assert_array_equal(table(result)["cluster"], table(result)["cluster_input"])


def test_a_model_without_names_takes_the_measurements_in_order(gaussmix):
    X = pd.read_csv("people.csv").to_numpy()
    GaussianMixture(2, random_state=0).fit(X).save("m.json")
    written = table(gaussmix("predict m.json people.csv"))
    assert_array_equal(written["cluster"], load("m.json").predict(X))


def test_a_regressor_predicts_and_samples_its_target(gaussmix, groups):
    model = GaussianMixtureRegressor(3, random_state=0).fit(groups[["age"]], groups["pay"])
    model.save("m.json")
    written = table(gaussmix("predict m.json groups.csv"))
    assert_array_equal(written[["prediction", "sd"]].T, model.predict(groups[["age"]], True))
    assert list(table(gaussmix("sample m.json"))) == ["age", "pay", "cluster"]


@pytest.mark.parametrize(
    ("command", "column"),
    [
        ("fit -k 3", "cluster"),
        ("fit -k 2-4 --covariance diag --scale standard", "cluster"),
        ("classify -k 1 --scale minmax", "class"),
    ],
)
def test_samples_follow_the_data_and_the_seed(gaussmix, groups, command, column):
    gaussmix(f"{command} groups.csv --label kind --model m.json")
    drawn = table(gaussmix("sample m.json -n 6000"))
    assert list(drawn) == ["age", "pay", "visits", column]
    assert len(drawn) == 6000
    means = drawn.groupby(column).mean().sort_values("age")
    assert_allclose(means, groups.groupby("kind").mean(), rtol=0.03)
    assert drawn.equals(table(gaussmix("sample m.json -n 6000 --seed 0")))
    assert not np.isin(table(gaussmix("sample m.json --seed 1"))["age"], drawn["age"]).any()


def test_predict_names_the_empty_rows_that_it_skips(gaussmix):
    gaussmix("fit people.csv -k 1 --label Sex --model m.json")
    result = gaussmix("predict m.json -", "Height(cm),Weight(kg)\n170,60\n,\nNA,NA\n160,50\n")
    assert "skipped 1 empty row: line 3" in result.stderr
    assert [row[:3] for row in result.stdout.splitlines()[1:]] == ["170", "NA,", "160"]


def test_a_row_that_the_noise_takes_is_not_certain_of_a_cluster(gaussmix, groups):
    groups.loc[7, "pay"] = 900_000
    groups.to_csv("typo.csv", index=False)
    fit = "fit typo.csv -k 3 --label kind --model m.json"
    assert "noise_weight" not in gaussmix.json(f"{fit} --no-noise")
    for scaling in ("", "--scale standard"):
        assert gaussmix.json(f"{fit} {scaling}")["noise_weight"] > 0
        probability = table(gaussmix("predict m.json typo.csv"))["probability"]
        assert probability[7] < 1e-6
        assert probability.drop(7).min() > 0.99


@pytest.mark.parametrize("line", ["predict m.json groups.csv", "show m.json", "sample m.json"])
def test_a_saved_model_needs_neither_scikit_learn_nor_pandas(gaussmix, groups, line):
    gaussmix("fit groups.csv -k 2-4 --label kind --pca 2 --model m.json")
    command = [sys.executable, "-X", "importtime", "-m", "gaussmix", *line.split()]
    places = {"PYTHONPATH": str(Path(__file__).parents[2] / "src")}
    done = subprocess.run(command, env=os.environ | places, capture_output=True, check=True)
    with jit.as_in_a_new_process():
        assert done.stdout == gaussmix(line).stdout_bytes
    imported = {each.split("|")[-1].strip() for each in done.stderr.decode().splitlines()}
    assert "msgspec" in imported
    assert not imported & {"sklearn", "pandas", "matplotlib"}
