import numpy as np
import pytest

from gaussmix import GaussianMixture, GaussianMixtureSearch, match_labels, plot
from tests.generators import clusters
from tests.plot.reading import words


@pytest.mark.parametrize("criterion", ["bic", "aic"])
def test_criteria_draws_each_family_and_rings_the_best(table, criterion):
    search = GaussianMixtureSearch(range(1, 6), ["full", "EEI"], random_state=0).fit(table[0])
    results = search.results_
    results.loc[results["n_components"] == 5, "status"] = "degenerate"
    ax = plot.criteria(search, criterion)
    scores = results.query("status == 'ok'").set_index(["covariance_type", "n_components"])[
        criterion
    ]
    *lines, ring = ax.lines
    for line, family in zip(lines, words(ax)[1:], strict=True):
        np.testing.assert_array_equal(line.get_ydata(), [*scores[family].sort_index(), np.nan])
    assert ring.get_xydata().tolist() == [[scores.idxmin()[1], scores.min()]]


def test_families_that_coincide_in_one_column_are_drawn_once(table):
    search = GaussianMixtureSearch(range(1, 6), random_state=0).fit(table[0][["a"]])
    assert sorted(words(plot.criteria(search))[1:]) == ["EII", "VII"]


def test_covariance_types_shows_each_models_error_and_bic():
    X, y = clusters(0, 300, 2, 3, spread=3)
    kinds = ["tied", "full"]
    models = [GaussianMixture(3, covariance_type=kind, random_state=0).fit(X) for kind in kinds]
    left, right = plot.covariance_types(models, X, y).child_axes
    errors = [(match_labels(y, model.predict(X)) != y).mean() for model in models]
    assert min(errors) > 0
    np.testing.assert_allclose([bar.get_width() for bar in left.patches], errors)
    np.testing.assert_allclose(right.lines[0].get_xdata(), [model.bic(X) for model in models])
    assert [label.get_text() for label in left.get_yticklabels()] == kinds


def test_convergence_draws_each_trace(model, table):
    slow = GaussianMixture(3, init_params="random", accelerate=False, random_state=0).fit(table[0])
    ax = plot.convergence({"default": model, "_slow": slow})
    assert [list(line.get_ydata()) for line in ax.lines] == [
        model.lower_bounds_,
        slow.lower_bounds_,
    ]
    assert words(ax) == ["default", "_slow"]


def test_models_without_the_figures_are_refused(model):
    with pytest.raises(ValueError, match="needs a fitted search"):
        plot.criteria(model)
    with pytest.raises(ValueError, match="an iteration or more"):
        plot.convergence(model.marginal("a"))
