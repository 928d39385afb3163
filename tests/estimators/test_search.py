import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix import GaussianMixtureSearch, SearchLimitWarning
from tests.generators import clusters, with_blanks
from tests.hard_inputs import groups, three
from tests.reference import DATA_SETS, EXAMPLES, data_set, needs_reference


def search(X, *grid, **options):
    return GaussianMixtureSearch(*grid, random_state=0, **options).fit(X)


def test_two_blobs_pick_two_full_components_and_act_as_them():
    X = pd.read_csv(EXAMPLES / "two_blobs.csv").iloc[:, :2]
    model = search(X)
    top, best = model.results_.iloc[0], model.best_estimator_
    assert (
        (best.n_components, best.covariance_type)
        == (top.n_components, top.covariance_type)
        == (2, "VVV")
    )
    assert top.log_likelihood == pytest.approx(-3388.6875, abs=0.01)
    assert_allclose([model.aic(X), model.bic(X), model.icl(X)], [top.aic, top.bic, top.icl])
    assert_array_equal(model.predict(X), best.predict(X))
    assert model.means_ is best.means_
    assert list(best.feature_names_in_) == ["x1", "x2"]
    assert len(model.results_.drop_duplicates(["n_components", "covariance_type"])) == 9 * 14
    assert f"{model.results_.bic[1] - top.bic:.2f}" in model.summary()


@needs_reference
@pytest.mark.parametrize("name", [*DATA_SETS[:6], "wdbc"])
def test_it_matches_or_beats_mclust(name):
    X, _, mclust = data_set(name)
    model = search(X)
    assert model.bic(X) <= mclust["best"]["bic"] + 0.5
    assert model.weights_.min() * len(X) > 10


def hard_tables():
    X, _ = three(0)
    yield "constant", np.insert(X, 0, 3.0, axis=1), 3
    yield "pasted", np.vstack([X, np.tile(X[0], (15, 1))]), 3
    yield "sentinel", np.vstack([X, [9999, 0, 0]]), 3
    yield "blanks", with_blanks(X, 0.1), 3
    yield "forty rows", groups(0, [[0] * 4], [40])[0], 1
    likert = groups(0, [[3.8, 2.2] * 2, [2.2, 3.8] * 2], 400, 0.7)[0].round().clip(1, 5)
    yield "likert", likert, 2
    yield "likert with odd cells", np.vstack([likert, [3.5, 3.02, 3, 3]]), 2
    yield "rounded", groups(0, [[0, 0], [4, 4]], 1500, 0.8)[0].round(), 2
    yield "two rare", groups(0, [[0] * 4, [8, 0, 0, 0], [0, 8, 0, 0]], [50_000, 50, 50])[0], 3
    yield "cigars", groups(0, [[0, 0], [0, 8], [0, 16]], 400, [20, 1])[0] @ [[1, 1], [-1, 1]], 3
    yield "yes or no", groups(0, [[0, 0], [0, 1]], 300, [1, 0])[0], 2
    yield "wide", groups(0, [[0] * 80, [1.5] * 80], 25)[0], 2
    yield "rare", groups(0, [[0, 0], [9, 0], [0, 14]], [60_000, 50_000, 14])[0], 3


@pytest.mark.filterwarnings("ignore::gaussmix.DegenerateDataWarning")
@pytest.mark.parametrize(
    ("X", "size"), [pytest.param(*case, id=name) for name, *case in hard_tables()]
)
def test_hard_tables_get_their_true_size(X, size):
    assert search(X, range(1, 7)).best_estimator_.n_components == size


def test_unsound_cells_say_so_and_never_win():
    results = search(clusters(0, 30, 3, 2, spread=20)[0]).results_
    assert set(results.status) == {"ok", "degenerate", "too few rows"}
    assert (results.n_components[0], results.status[0]) == (2, "ok")
    assert results.bic[results.status == "too few rows"].isna().all()


def test_families_that_coincide_agree():
    results = search(three(0)[0][:, :1], range(1, 5)).results_
    assert results.groupby("n_components").log_likelihood.nunique().tolist() == [1, 2, 2, 2]


@pytest.mark.parametrize("criterion", ["aic", "bic", "icl"])
@pytest.mark.filterwarnings("ignore::gaussmix.SearchLimitWarning")
def test_the_criterion_picks_the_winner(criterion):
    X, _ = clusters(1, 600, 2, 3, spread=2.5)
    model = search(X, range(1, 5), ["full", "diag"], criterion)
    sound = model.results_[model.results_.status == "ok"]
    assert getattr(model, criterion)(X) == pytest.approx(sound[criterion].min())


def test_it_says_when_the_largest_size_wins():
    with pytest.warns(SearchLimitWarning, match="most components tried, 2"):
        assert "try more" in search(three(0)[0], [1, 2]).summary()


def test_weights_count_as_rows():
    X, _ = three(0)
    counts = np.random.default_rng(0).integers(0, 3, len(X))
    model = GaussianMixtureSearch(3, "VEE", random_state=0)
    weighted = model.fit(X, sample_weight=counts).results_.bic[0]
    assert weighted == pytest.approx(
        model.fit(np.repeat(X, counts, axis=0)).results_.bic[0], abs=0.01
    )


def test_a_grid_with_no_sound_cell_is_an_error():
    with pytest.raises(ValueError, match="No model in the grid"):
        search(three(0)[0][:12], [4, 5], "full")


def test_weights_that_sum_to_one_choose_as_counts_do():
    X, _ = three(0)
    model = GaussianMixtureSearch(range(1, 6), "full", random_state=0)
    assert model.fit(X, sample_weight=np.full(len(X), 1 / len(X))).best_estimator_.n_components == 3


@pytest.mark.parametrize("size", [10, 17, 50])
def test_the_default_search_goes_on_while_the_criterion_improves(size):
    X, _ = groups(size, 9.0 * np.indices((8, 7)).reshape(2, -1).T[:size], 40)
    model = search(X)
    assert model.best_estimator_.n_components == model.results_.n_components[0] == size
    assert len(model.results_) < 9 * 14 + 100
    with pytest.warns(SearchLimitWarning):
        assert search(X, range(1, 8)).results_.n_components.max() == 7


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("side", "each"), [(5, 20), (7, 40)])
def test_stripes_do_not_hide_a_grid_of_clusters(side, each, seed):
    X, _ = groups(seed, 10.0 * np.indices((side, side)).reshape(2, -1).T, each)
    assert search(X).best_estimator_.n_components == side**2
