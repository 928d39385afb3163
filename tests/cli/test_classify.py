from pathlib import Path

import numpy as np
import pandas as pd

from gaussmix import load
from tests.reference import REFERENCE, needs_reference


def test_labels_come_back_as_they_were_spelled(gaussmix, groups):
    groups[["visits", "pay", "age"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    result = gaussmix("classify groups.csv --label kind -k 1 --predict new.csv --out labels.csv")
    assert Path("labels.csv").read_text().split() == ["kind", *groups["kind"]]
    assert "Train: accuracy 100.0% (150 of 150)" in result.stdout
    assert result.stdout.splitlines()[-1].split() == ["NA", "0", "0", "50"]


def test_without_headers_columns_go_by_position(gaussmix, groups):
    groups = groups.replace({"NA": "2"})
    layout = {"sep": " ", "index": False, "header": False}
    groups[["kind", "age", "pay"]].to_csv("train.txt", **layout)
    groups[["age", "pay"]].to_csv("test.txt", **layout)
    result = gaussmix("classify train.txt --label first -k 1 --predict test.txt --out -")
    assert result.stdout.split() == groups["kind"].tolist()


def test_validation_counts_mistakes_and_warns_of_unknown_labels(gaussmix, groups):
    dev = groups.iloc[:10, ::-1].copy()
    dev.loc[0, "kind"], dev.loc[1, "kind"], dev.loc[2, "kind"] = "1", "other", ""
    dev.to_csv("dev.csv", index=False)
    line = "classify groups.csv --label last -k 1 --validate dev.csv"
    assert gaussmix.json(line)["test"] == {
        "accuracy": 7 / 9,
        "confusion": {
            "labels": ["01", "1", "NA", "other"],
            "predicted": ["01", "1", "NA"],
            "counts": [[3, 0, 0], [1, 2, 0], [0, 0, 2], [0, 1, 0]],
        },
    }
    assert "groups.csv lacks, which count as wrong: 'other'" in gaussmix(line).stderr


def test_a_range_of_sizes_is_searched_for_each_class(gaussmix, groups):
    groups.replace({"01": "1"}).to_csv("two.csv", index=False)
    line = "classify two.csv --label kind --covariance diag --model m.json"
    for k, expected in [("1-3", [2, 1]), ("2,4", [2, 2])]:
        classes = gaussmix.json(f"{line} -k {k}")["classes"]
        assert [each["n_components"] for each in classes] == expected
    assert load("m.json").n_components == [2, 4]


def test_a_holdout_takes_its_share_of_each_class(gaussmix, groups):
    result = gaussmix.json("classify groups.csv --label kind -k 1 --holdout 0.4")
    assert result["test"]["confusion"]["counts"] == np.diag([20] * 3).tolist()


def test_rows_without_a_label_are_left_out_or_learned_from(gaussmix, groups):
    groups.assign(kind=groups["kind"].mask(groups.index >= 30, "")).to_csv("few.csv", index=False)
    line = "classify few.csv --label kind -k 1 --assign out.csv"
    assert "left out 120 rows with no label (lines 32, 33," in gaussmix(line).stderr
    assert gaussmix.json(f"{line} --use-unlabelled --model m.json")["n_rows"] == 150
    means = [mixture.means_[0] for mixture in load("m.json").estimators_]
    np.testing.assert_allclose(means, groups.groupby("kind").mean())
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert written["class"].tolist() == groups["kind"].tolist()


def test_a_classifier_after_pca_is_saved_and_reported(gaussmix, groups):
    options = "--scale standard --pca 2 --holdout 0.2 --model m.json --report r.html"
    result = gaussmix.json(f"classify groups.csv --label kind --covariance diag {options}")
    assert [each["n_components"] for each in result["classes"]] == [1, 1, 1]
    assert load("m.json").predict(groups.iloc[:, :3]).tolist() == groups["kind"].tolist()
    assert "Classes in groups.csv" in Path("r.html").read_text()


@needs_reference
def test_the_two_class_task_as_it_is(gaussmix):
    train, dev, test = (REFERENCE / f"tutorial/two_class/{n}.txt" for n in ("train", "dev", "test"))
    files = f"'{train}' --validate '{dev}' --predict '{test}' --out labels.txt"
    result = gaussmix.json(f"classify {files} --label last -k 4")
    assert result["train"]["accuracy"] >= 0.983
    assert result["test"]["accuracy"] >= 0.975
    labels = Path("labels.txt").read_text().splitlines()
    assert (len(labels), set(labels)) == (len(np.loadtxt(test)), {"1", "2"})


def test_a_label_that_is_nearly_another_is_pointed_out(gaussmix, groups):
    groups.loc[0, "kind"] = "na."
    groups.to_csv("slip.csv", index=False)
    warning = "warning: slip.csv, line 2, column 'kind': 'na.' counts as a class apart from 'NA'"
    assert warning in gaussmix("classify slip.csv --label kind -k 1").stderr


def test_the_accuracy_comes_first_and_each_class_takes_a_line(gaussmix, groups):
    lines = gaussmix("classify groups.csv --label kind --holdout 0.4").stdout.splitlines()
    assert lines[:2] == ["Test: accuracy 100.0% (60 of 60)", "Train: accuracy 100.0% (90 of 90)"]
    assert ["NA", "0.333", "1"] in [line.split()[:3] for line in lines]
    assert len(lines) < 20
