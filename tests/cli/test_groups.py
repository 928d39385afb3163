import io

import numpy as np
import pandas as pd
import pytest

from gaussmix import GaussianMixture


@pytest.fixture
def plates(gaussmix):
    """Three plates whose positives differ, shuffled together, and one of a single well."""
    rng, codes = np.random.default_rng(0), np.arange(600) % 3
    od = 20 + rng.normal(size=600) + (rng.random(600) < 0.3) * np.array([8, 12, 16])[codes]
    table = pd.DataFrame({"plate": np.array(["01", "=1+1", "1"])[codes], "od": od.round(4)})
    table.loc[600], table.loc[601] = ("lone", 20.5), ("", 21.5)
    table["count"] = 1 + np.arange(602) % 4
    table["age"], table["site"] = rng.normal(50, 9, 602).round(2), rng.choice(["n", "s"], 602)
    table.to_csv("plates.csv", index=False)
    return table


def test_each_group_gets_its_own_fit_and_cut_off(gaussmix, plates):
    line = "fit plates.csv --by plate --columns od --weights count -k 2"
    *groups, lone = gaussmix.json(line)["groups"]
    assert [group["plate"] for group in groups] == ["01", "=1+1", "1"]
    for group in groups:
        rows = plates[plates.plate == group["plate"]]
        model = GaussianMixture(2, random_state=0).fit(rows[["od"]], sample_weight=rows["count"])
        assert group["n_rows"] == 200
        assert [group["mean_0"], group["mean_1"]] == pytest.approx(model.means_[:, 0])
        assert group["cutoff_0"] == pytest.approx(model.cutoffs().cutoff[0])
        assert group["bic"] == pytest.approx(model.bic(rows[["od"]], rows["count"]))
    assert (lone["plate"], lone["n_rows"], lone["cutoff_0"]) == ("lone", 1, None)
    assert lone["note"].startswith("not fitted")


def test_the_rows_go_to_a_file_or_to_standard_output(gaussmix, plates):
    line = "fit plates.csv --by plate --columns od,age -k 1-3 --scale standard"
    result = gaussmix(line)
    assert "group 'lone': not fitted" in result.stderr
    assert "left out 1 row with no label (line 603)" in result.stderr
    printed = pd.read_csv(io.StringIO(result.stdout), dtype={"plate": str})
    assert printed.n_components[:3].tolist() == [2, 2, 2]
    assert printed.mean_1_od[:3].round().tolist() == [28, 32, 36]
    assert "cutoff_0" not in printed
    gaussmix(f"{line} --out summary.xlsx")
    gaussmix(f"{line} --out summary.csv")
    pd.testing.assert_frame_equal(pd.read_csv("summary.csv", dtype={"plate": str}), printed)


def test_no_floor_shows_as_a_spread(gaussmix, plates):
    plates.assign(flag=(plates.index < 12) * 1, same=7).to_csv("plates.csv", index=False)
    first, *_ = gaussmix.json("fit plates.csv --by plate --columns age,flag,same -k 1")["groups"]
    assert (first["sd_0_flag"], first["sd_0_same"]) == (pytest.approx(0.14), 0)


def test_groups_are_clustered_too(gaussmix, plates):
    groups = gaussmix.json("cluster plates.csv --by plate --columns od")["groups"][:3]
    assert [group["n_clusters"] for group in groups] == [2, 2, 2]
    assert all(22 < group["cutoff_0"] < group["mean_1"] - 2 for group in groups)
    first, *_ = gaussmix.json("cluster plates.csv --by plate --exclude count -k 2")["groups"]
    assert first["mean_0_age"] == pytest.approx(50, abs=3)
    assert "mean_0_site" not in first


@pytest.mark.parametrize("command", ["fit", "cluster"])
def test_a_group_without_usable_rows_keeps_its_row(gaussmix, plates, command):
    plates.loc[plates.plate == "01", "od"] = np.nan
    plates.loc[plates.plate == "1", "count"] = 0
    plates.to_csv("plates.csv", index=False)
    line = f"{command} plates.csv --by plate --columns od --weights count -k 2"
    found = {
        each["plate"]: (each["n_rows"], each["note"]) for each in gaussmix.json(line)["groups"]
    }
    short = "not fitted. Fewer than 2 usable rows."
    assert found == {"=1+1": (200, ""), "lone": (1, short), "01": (0, short), "1": (0, short)}


def test_codes_for_missing_stay_out_of_the_means(gaussmix, plates):
    plates.loc[:29, "od"] = -999
    plates.to_csv("plates.csv", index=False)
    for group in gaussmix.json("cluster plates.csv --by plate --columns od -k 2")["groups"][:3]:
        assert 19 < group["mean_0"] < group["cutoff_0"] < group["mean_1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by plate --model m.json", "--model does not work with --by"),
        ("--by plate --holdout 0.3", "--holdout does not work with --by"),
        ("--by plate -k 300", "no group of plates.csv can be fitted"),
        ("--by plate --out plates.csv", "plates.csv"),
        ("--by well", "well"),
        ("--out summary.csv", "--by"),
    ],
)
def test_mistakes(gaussmix, plates, options, message):
    assert message in gaussmix.error(f"fit plates.csv {options}")
