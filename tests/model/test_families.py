import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from gaussmix import GaussianMixture
from gaussmix.model.components.gaussian.families import ALIASES, NAMES
from tests.generators import clusters, with_blanks
from tests.reference import data_set, needs_reference, read_json

# The log-likelihood and parameter count that mclust 6.0.0 reaches on iris by EM from the species,
# without regularisation. Its VVE answer is no maximum, so that value is where BFGS goes from it.
IRIS = {
    "EII": (-401.8021758, 15),
    "VII": (-384.3140951, 17),
    "EEI": (-361.4255220, 18),
    "VEI": (-339.4687273, 20),
    "EVI": (-340.0855807, 24),
    "VVI": (-306.8604605, 26),
    "EEE": (-256.3540431, 24),
    "VEE": (-237.5601628, 26),
    "EVE": (-234.1402351, 30),
    "VVE": (-214.0532078, 32),
    "EEV": (-214.8503789, 36),
    "VEV": (-186.0732834, 38),
    "EVV": (-205.5358808, 42),
    "VVV": (-180.1854771, 44),
}


def assert_in_family(covariances, name):
    volume, shape, orientation = name
    eigenvalues = np.linalg.eigvalsh(covariances)
    volumes = np.exp(np.log(eigenvalues).mean(axis=1))
    shapes = eigenvalues / volumes[:, None]
    if volume == "E":
        assert_allclose(volumes, volumes[0], rtol=1e-8)
    if shape != "V":
        assert_allclose(shapes - (1 if shape == "I" else shapes[0]), 0, atol=1e-8)
    if shape == "E" and orientation != "V":
        normalised = covariances / volumes[:, None, None]
        assert_allclose(normalised - normalised[0], 0, atol=1e-8)
    if orientation == "I":
        assert not np.triu(covariances, 1).any()
    if orientation == "E":  # Matrices share their axes exactly when they commute.
        assert_allclose(covariances @ covariances[0], covariances[0] @ covariances, atol=1e-8)


def exact_fit(X, labels, name):
    options = {"reg_covar": 0, "accelerate": False, "tol": 1e-14, "max_iter": 20_000}
    model = GaussianMixture(max(labels) + 1, covariance_type=name, **options)
    return model.fit(X, init_labels=labels)


@pytest.mark.parametrize("name", NAMES)
def test_each_family_reaches_the_known_maximum_on_iris(name):
    X, species = load_iris(return_X_y=True)
    model = exact_fit(X, species, name)
    assert (model.score(X) * len(X), model.n_parameters_) == pytest.approx(IRIS[name], abs=1e-5)


@needs_reference
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("data", ["iris", "faithful"])
def test_each_family_matches_the_exact_oracle(data, name):
    X, exact = data_set(data)[0], read_json("mclust/exact.json")[data]
    model, expected = exact_fit(X, exact["start"], name), exact["families"][name]
    assert model.score(X) * len(X) == pytest.approx(expected["log_likelihood"], abs=1e-5)
    assert model.n_parameters_ == expected["n_parameters"]
    if "covariances" in expected:
        assert_allclose(model.covariances_, expected["covariances"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", NAMES)
def test_the_constraint_holds_and_the_likelihood_never_falls(name, seed, accelerate):
    X, y = clusters(seed, 400, 2 + seed, 3, spread=4)
    X, weights = with_blanks(X, 0.05 * seed), np.random.default_rng(seed).uniform(1, 3, len(X))
    options = {"reg_covar": 0, "accelerate": accelerate, "noise": seed == 1, "tol": 1e-8}
    model = GaussianMixture(3, covariance_type=name, max_iter=5000, **options)
    model.fit(X, sample_weight=weights, init_labels=y)
    assert np.diff(model.lower_bounds_).min() > -1e-12
    assert model.covariances_.shape == (3, 2 + seed, 2 + seed)
    assert_in_family(model.covariances_, name)


@pytest.mark.parametrize("name", ["VEE", "EVE", "VVE"])
def test_a_rejected_extrapolation_leaves_no_trace_on_shared_axes(name):
    for seed in range(20):
        X, y = clusters(seed, 400, 2 + seed % 5, 3, spread=4)
        model = GaussianMixture(3, covariance_type=name, reg_covar=0, noise=False, tol=1e-8)
        assert np.diff(model.fit(X, init_labels=y).lower_bounds_).min() > -1e-12


@pytest.mark.parametrize("count", [2, 8, 9, 17])
@pytest.mark.parametrize("name", ["VEE", "EVE", "VVE", "EEV", "VEV", "EVV"])
def test_the_order_of_the_components_does_not_matter(name, count):
    X, y = clusters(count, 60 * count, 3, count)
    options = {"covariance_type": name, "reg_covar": 0, "accelerate": False, "tol": 1e-3}
    first, second = (
        GaussianMixture(count, **options).fit(X, init_labels=labels).covariances_
        for labels in (y, count - 1 - y)
    )
    assert_in_family(first, name)
    assert_allclose(first, second[::-1], atol=1e-7)


@pytest.mark.parametrize("unit", [1e-95, 1e130])
@pytest.mark.parametrize("name", ["VEE", "EVE", "VVE", "EEV", "VEV", "EVV"])
def test_axes_turn_in_any_unit(name, unit):
    X, y = clusters(0, 300, 3, 3)
    plain, scaled = (
        GaussianMixture(3, covariance_type=name).fit(X * each, init_labels=y).covariances_ / each**2
        for each in (1, unit)
    )
    assert_allclose(scaled, plain, atol=1e-3)


@pytest.mark.filterwarnings("ignore::gaussmix.DegenerateDataWarning")
@pytest.mark.parametrize("name", NAMES)
def test_the_guards_keep_the_constraint(name):
    X, y = clusters(0, 24, 3, 2, spread=12)
    X = np.column_stack([X.round(), y, np.ones(len(X))])
    assert_in_family(
        GaussianMixture(4, covariance_type=name, random_state=0).fit(X).covariances_, name
    )


@pytest.mark.parametrize(("alias", "name"), ALIASES.items())
def test_scikit_learns_types_are_four_of_the_families(alias, name):
    X, _ = clusters(0, 300, 3, 2)
    first, second = (
        GaussianMixture(2, covariance_type=kind, random_state=0).fit(X) for kind in (alias, name)
    )
    assert first.bic(X) == second.bic(X)
