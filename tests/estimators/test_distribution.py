"""Marginals, conditionals, quantiles and regression, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression

from gaussmix import GaussianMixture, GaussianMixtureRegressor, SearchLimitWarning, load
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


@pytest.mark.parametrize(("kind", "n_batches"), [("full", 0), ("tied", 0), ("full", 4)])
def test_blanks_do_not_flatten_the_slope_on_a_rare_flag(kind, n_batches, tmp_path):
    rng = np.random.default_rng(0)
    flag, group = rng.random(3000) < 0.05, rng.integers(2, size=3000)
    X = np.c_[flag, rng.normal(10 * flag), rng.normal(30 * group)]
    X[blank := rng.random(3000) < np.where(flag, 0.7, 0.3), 1] = np.nan
    model = GaussianMixture(2, covariance_type=kind, random_state=0)
    for batch in np.split(X, n_batches) if n_batches else ():
        model.partial_fit(batch)
    (model if n_batches else model.fit(X)).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    for value, tolerance in (0, 0.1), (1, 0.5):
        given = model.conditional({0: value})
        filled = model.impute(X)[blank & (flag == value), 1].mean()
        assert_allclose([given.weights_ @ given.means_[:, 0], filled], 10 * value, atol=tolerance)


def test_the_default_regressor_takes_as_many_components_as_a_long_curve_needs():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 60, (3000, 1))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.1, 3000)
    assert GaussianMixtureRegressor(random_state=0).fit(x, y).score(x, y) > 0.95
    with pytest.warns(SearchLimitWarning, match="tried, 4"):
        GaussianMixtureRegressor(range(1, 5), random_state=0).fit(x[x[:, 0] < 20], y[x[:, 0] < 20])


@pytest.mark.parametrize("n_rare", [1, 2, 4])
def test_a_rare_category_is_learned_and_a_typo_is_not(n_rare):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=500), np.arange(500) < n_rare])
    y = X @ [1, 10] + rng.normal(0, 0.3, 500)
    model = GaussianMixtureRegressor(random_state=0)
    assert_allclose(model.fit(X, y).predict([[0, 1], [1, 0]]), [10, 1], atol=0.7)
    for column in (0, 1):
        table = np.column_stack([X[n_rare:, 0], y[n_rare:]])
        table[:n_rare, column] = 9999
        assert_allclose(model.fit(table[:, :1], table[:, 1]).predict([[2]]), 2, atol=0.1)


@pytest.mark.parametrize(("n", "d", "sd"), [(15, 10, 0.1), (100, 60, 0.1), (70, 60, 8)])
def test_on_few_rows_the_regressor_is_no_worse_than_least_squares(n, d, sd):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 500, d))
    y = X.sum(axis=1) + rng.normal(0, sd, len(X))
    ours, plain = GaussianMixtureRegressor(random_state=0), LinearRegression()
    scores = [model.fit(X[:n], y[:n]).score(X[n:], y[n:]) for model in (ours, plain)]
    assert scores[0] > max(scores[1] - 0.01, 0)


def test_the_regressor_keeps_the_targets_names(tmp_path):
    table = pd.DataFrame(clusters(0, 300, 3, 2)[0], columns=["x", "u", "v"])
    GaussianMixtureRegressor(2).fit(table[["x"]], table[["u", "v"]]).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.target_names_ == ["u", "v"]
    assert list(model.mixture_.conditional({"x": 1}).feature_names_in_) == ["u", "v"]
    assert model.fit(table[["x"]], table["x"] + table["u"]).target_names_ == ["y"]
    assert model.fit(table[["x"]], table["u"].rename("x")).target_names_ == ["target x"]


def test_each_conditional_draws_its_own_rows_and_the_series_repeats():
    X, _ = clusters(0, 300, 2, 2)

    def series():
        model = GaussianMixture(2, random_state=0).fit(X)
        return [model.conditional(pd.Series({0: 0.5})).sample()[0].item() for _ in range(20)]

    assert len(set(series())) == 20
    assert series() == series()


def test_a_conditional_can_leave_out_the_noise():
    X = np.random.default_rng(0).normal(size=(300, 2))
    X[0, 1] = 9999
    model = GaussianMixture(random_state=0).fit(X)
    assert model.conditional({0: -3}).ppf(0.99) > 100
    assert model.conditional({0: -3}, noise=False).ppf(0.99) < 3
