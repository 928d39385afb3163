"""Marginals, conditionals, quantiles and regression, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gaussmix import GaussianMixture, GaussianMixtureRegressor
from tests import naive
from tests.generators import clusters, with_blanks
from tests.hard_inputs import groups


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical", "VEV", "EVI"])
def test_the_joint_density_is_marginal_times_conditional(kind, noise):
    X = pd.DataFrame(clusters(0, 500, 4, 3)[0], columns=list("abcd"))
    model = GaussianMixture(3, covariance_type=kind, noise=noise, random_state=0).fit(X)
    row = X.iloc[[7]]
    marginal = model.marginal(["d", 1]).score(row[["d", "b"]])
    conditional = model.conditional({"d": row["d"].item(), 1: row["b"].item()})
    assert marginal == pytest.approx(model.score(row.assign(a=np.nan, c=np.nan)))
    assert marginal + conditional.score(row[["a", "c"]]) == pytest.approx(model.score(row))


def test_cdf_and_ppf():
    model = GaussianMixture.from_parameters([0.3, 0.7], [[-4], [1]], [0.25, 4], "spherical")
    x = np.linspace(-12, 10, 45)
    assert_allclose(model.cdf(x), 0.3 * stats.norm.cdf(x, -4, 0.5) + 0.7 * stats.norm.cdf(x, 1, 2))
    assert_allclose(model.ppf(model.cdf(x)), x, atol=1e-9)
    assert model.ppf([0, 1]).tolist() == [-np.inf, np.inf]
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.ppf(1.5)


def test_bad_columns_are_named():
    model = GaussianMixture().fit(clusters(0, 50, 2, 1)[0])
    with pytest.raises(ValueError, match="no column 'age'"):
        model.marginal(["age"])
    with pytest.raises(ValueError, match="none is left"):
        model.conditional({0: 1, 1: 2})
    with pytest.raises(ValueError, match="call marginal"):
        model.cdf(0)


def test_one_component_is_least_squares():
    table, _ = clusters(0, 300, 4, 1)
    X, y = table[:, :3], table[:, 3]
    design = np.column_stack([X, np.ones(len(X))])
    fitted = design @ np.linalg.lstsq(design, y, rcond=None)[0]
    mean, sd = GaussianMixtureRegressor(1).fit(X, y).predict(X, return_std=True)
    assert_allclose(mean, fitted, atol=1e-8)
    assert_allclose(sd, np.std(y - fitted), rtol=1e-8)


@pytest.mark.parametrize("blank", [0.0, 0.4])
def test_several_targets_match_the_oracle(blank):
    table, _ = clusters(1, 600, 5, 3, spread=4)
    model = GaussianMixtureRegressor(3, random_state=0).fit(table[:, :3], table[:, 3:])
    joint, X = model.mixture_, with_blanks(table[:60, :3], blank)
    parameters = joint.weights_, joint.means_, joint.covariances_
    mean, sd = model.predict(X, return_std=True)
    for i, row in enumerate(np.pad(X, [(0, 0), (0, 2)], constant_values=np.nan)):
        shares = naive.responsibilities(row[None], *parameters)[0]
        parts = [naive.complete(row, *component) for component in zip(*parameters[1:], strict=True)]
        means = np.array([gap[3:] for gap, _ in parts]) + joint.means_[:, 3:]
        variances = np.array([spread.diagonal()[3:] for _, spread in parts])
        assert_allclose(mean[i], shares @ means)
        assert_allclose(sd[i] ** 2, shares @ (variances + means**2) - mean[i] ** 2)


def test_the_default_regressor_follows_a_curve():
    x = groups(0, [[0]], 1500, 2.0)[0]
    y = np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 0.1, len(x))
    assert (
        GaussianMixtureRegressor(random_state=0).fit(x[:1000], y[:1000]).score(x[1000:], y[1000:])
        > 0.9
    )


@pytest.mark.parametrize("size", [1, "auto"])
def test_a_rare_yes_no_input_is_not_blurred(size):
    table, _ = groups(0, [[0, 0], [1, 10]], [900, 100], [0, 1])
    model = GaussianMixtureRegressor(size, random_state=0).fit(table[:, :1], table[:, 1])
    assert_allclose(model.predict([[0], [1]], return_std=True), [[0, 10], [1, 1]], atol=0.3)
