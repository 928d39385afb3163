import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet

from gaussmix import GaussianMixture, GaussianMixtureClassifier, GaussianMixtureRegressor, plot
from tests.generators import clusters
from tests.plot.reading import dots, points


def contour_lines(ax):
    """Each level that was drawn as a line, with the points along it."""
    sets = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return [
        (level, np.vstack(segments))
        for contours in sets
        for level, segments in zip(contours.levels, contours.allsegs, strict=True)
        if sum(map(len, segments))
    ]


@pytest.mark.parametrize("d", [2, 4])
def test_decision_contours_lie_at_their_posteriors(d):
    X, labels = clusters(2, 600, d, 4, spread=4)
    model = GaussianMixtureClassifier(2, covariance_type="full", random_state=0).fit(X, labels % 2)
    lines = contour_lines(plot.decision_regions(model, X, labels % 2, columns=[1, 0]))
    assert {level for level, _ in lines} == {0, 0.8, 0.95}
    for level, line in lines:
        rows = np.full((len(line), d), np.nan)  # Blanks give the decision from the other columns.
        rows[:, [1, 0]] = line
        np.testing.assert_allclose(model.predict_proba(rows).max(axis=1), level or 0.5, atol=0.01)


def test_one_cluster_has_no_boundary(table):
    ax = plot.decision_regions(GaussianMixture().fit(table[0]), table[0])
    assert not contour_lines(ax)


@pytest.mark.parametrize("fitted_columns", [["a", "c"], ["a", "b", "c"]])
def test_density_contours_lie_at_their_log_densities(table, fitted_columns):
    X = table[0][fitted_columns]
    model = GaussianMixture(3, random_state=0).fit(X)
    lines = contour_lines(plot.density(model, X, columns=["c", "a"]))
    assert len(lines) > 5
    for level, line in lines:
        scores = model.marginal(["c", "a"]).score_samples(pd.DataFrame(line, columns=["c", "a"]))
        np.testing.assert_allclose(scores, level, atol=0.2)


def test_regression_on_one_input_draws_the_prediction(table):
    X, y = table[0][["a"]], table[0]["b"]
    model = GaussianMixtureRegressor(3, random_state=0).fit(X, y)
    ax = plot.regression(model, X, y)
    x, curve = ax.lines[0].get_data()
    np.testing.assert_allclose(curve, model.predict(pd.DataFrame({"a": x})))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_regression_on_more_inputs_draws_observed_against_predicted():
    X, Y = np.hsplit(clusters(0, 200, 4, 2)[0], 2)
    model = GaussianMixtureRegressor(2, random_state=0).fit(X, Y)
    ax = plot.regression(model, X, Y, target=1)
    np.testing.assert_allclose(points(dots(ax)).T, [model.predict(X)[:, 1], Y[:, 1]])
    with pytest.raises(ValueError, match="pass y as well"):
        plot.clusters(model, X)
