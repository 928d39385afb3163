"""Inputs on which mixture fits commonly go wrong, each with a check of the right answer.

A check takes an estimator class and a seed, and asserts. The tests run each on a few seeds, and
the benchmark on twenty, with scikit-learn's class beside ours. A peer is held to the answer alone:
warnings, extra methods and conventions are asked only of our own classes.
"""

import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def groups(seed, centres, sizes, sds=1.0):
    """Round or axis-aligned clusters in random order. `sds` broadcasts against the centres."""
    rng = np.random.default_rng([7, seed])
    centres = np.array(centres, float)
    y = rng.permutation(np.repeat(np.arange(len(centres)), sizes))
    noise = rng.standard_normal((len(y), centres.shape[1]))
    return centres[y] + np.broadcast_to(sds, centres.shape)[y] * noise, y


def three(seed):
    return groups(seed, [[0, 0, 0], [-7, 5, 2], [3, 6, -7]], [380, 290, 210])


def fit(cls, X, k, seed, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = cls(k, random_state=seed, **options).fit(X)
    return model, " ".join(str(warning.message) for warning in caught)


def is_ours(cls):
    return cls.__module__.startswith("gaussmix")


def agreement(model, X, y):
    return adjusted_rand_score(y[y >= 0], model.predict(X)[y >= 0])


def recovers(cls, X, y, seed, at_least=0.99, **options):
    model, said = fit(cls, X, y.max() + 1, seed, **options)
    assert agreement(model, X, y) >= at_least
    return model, said


def size_by_bic(cls, X, seed, largest=7):
    return min(range(1, largest + 1), key=lambda k: fit(cls, X, k, seed)[0].bic(X))


def sds(model):
    return np.sqrt(model.covariances_.diagonal(axis1=1, axis2=2))


@check
def healthy(cls, seed):
    assert recovers(cls, *three(seed), seed)[1] == "" or not is_ours(cls)


@check
def tiny_units(cls, seed):
    X, _ = three(seed)
    plain, tiny = fit(cls, X, 3, seed)[0], fit(cls, X * 1e-6, 3, seed)[0]
    assert (plain.predict(X) == tiny.predict(X * 1e-6)).all()
    np.testing.assert_allclose(tiny.covariances_ * 1e12, plain.covariances_, atol=1e-6)


@check
def mixed_units(cls, seed):
    X, y = groups(seed, [[7e4, 0.1], [7e4, 0.5]], [450, 520], [2e4, 0.05])
    model, _ = recovers(cls, X, y, seed)
    rescaled = X * [1e-5, 300]
    assert (fit(cls, rescaled, 2, seed)[0].predict(rescaled) == model.predict(X)).all()


@check
def timestamps(cls, seed):
    X, y = groups(seed, [[0], [50], [110]], [250, 300, 350], 4.0)
    for kind in ("full", "tied", "diag", "spherical"):
        late, _ = recovers(cls, X + 1.7e9, y, seed, covariance_type=kind)
        early, _ = fit(cls, X, 3, seed, covariance_type=kind)
        np.testing.assert_allclose(late.covariances_, early.covariances_, rtol=1e-3)


@check
def timestamps_in_float32(cls, seed):
    X, y = groups(seed, [[0], [25e3], [52e3]], [250, 300, 350], 2200.0)
    X = (X + 1.7e9).astype(np.float32)
    wide, _ = fit(cls, X.astype(float), 3, seed)
    np.testing.assert_allclose(recovers(cls, X, y, seed)[0].covariances_, wide.covariances_, 0.01)


@check
def surplus_in_float32(cls, seed):
    model, _ = fit(cls, three(seed)[0].astype(np.float32), 8, seed)
    assert (np.linalg.eigvalsh(model.covariances_) > 0).all()
    if is_ours(cls):
        assert (model.covariances_ == model.covariances_.swapaxes(1, 2)).all()
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            model.sample(200)


@check
def saturated_sensor(cls, seed):
    X, y = groups(seed, [[3], [11.37]], [220, 45], [[0.4], [0]])
    model, _ = recovers(cls, X.astype(np.float32), y, seed, covariance_type="diag")
    assert (model.covariances_ > 0).all()


@check
def constant_column(cls, seed):
    X, y = three(seed)
    X = np.insert(X, 1, -2.5, axis=1)
    assert "column 1" in recovers(cls, X, y, seed)[1] or not is_ours(cls)
    assert size_by_bic(cls, X, seed) == 3


@check
def collinear_columns(cls, seed):
    X, y = three(seed)
    for scale in (1e-4, 2e5):
        dependent = np.column_stack([X, X[:, 0] - X[:, 2]]) * scale
        assert "columns 0, 2, 3" in recovers(cls, dependent, y, seed)[1] or not is_ours(cls)


@check
def one_hot_block(cls, seed):
    X, y = three(seed)
    levels = np.eye(4)[np.random.default_rng(seed).integers(4, size=len(X))]
    model, said = recovers(cls, np.hstack([X, levels]).astype(np.float32), y, seed)
    assert "columns 3, 4, 5, 6" in said or not is_ours(cls)
    assert np.isfinite(model.sample(50)[0]).all()


@check
def likert_answers(cls, seed):
    X, y = groups(seed, [[3.8, 2.2, 2.2, 3.8], [2.2, 3.8, 3.8, 2.2]], [380, 440], 0.68)
    X = X.round().clip(1, 5)
    recovers(cls, X, y, seed, at_least=0.85)
    assert size_by_bic(cls, X, seed) == 2


@check
def yes_no_column(cls, seed):
    recovers(cls, *groups(seed, [[0, 0], [0, 1]], [290, 330], [1, 0]), seed)


@check
def pasted_rows(cls, seed):
    X, _ = three(seed)
    assert size_by_bic(cls, np.vstack([X, np.tile(X[5], (14, 1))]), seed) == 3


@check
def forty_rows(cls, seed):
    assert size_by_bic(cls, groups(seed, [[0] * 4], [40])[0], seed, largest=8) == 1


@check
def more_columns_than_rows(cls, seed):
    centres = [[0] * 100, [1.5, -1.5] * 50]
    model, _ = fit(cls, groups(seed, centres, [28, 32])[0], 2, seed)
    X, y = groups(seed + 1000, centres, [50, 50])
    assert agreement(model, X, y) >= 0.99
    assert model.score(X) > -200


@check
def three_distinct_rows(cls, seed):
    X, y = groups(seed, [[300, -50], [312, -44], [306, -20]], [90, 100, 110], 0.0)
    model, said = fit(cls, X, 5, seed)
    assert agreement(model, X, y) == 1
    if is_ours(cls):
        assert "3" in said
        assert "5" in said
        assert (model.means_ >= X.min(axis=0) - 1e-9).all()
        assert (model.means_ <= X.max(axis=0) + 1e-9).all()


@check
def sentinel(cls, seed):
    X, y = three(seed)
    X[9, 1], y[9] = -9999, -1
    model, _ = recovers(cls, X, y, seed)
    np.testing.assert_allclose(sds(model), 1, atol=0.15)
    assert not is_ours(cls) or model.is_outlier(X)[9]


@check
def blank_cell(cls, seed):
    X, y = three(seed)
    X[40, 0] = np.nan
    assert len(recovers(cls, X, y, seed)[0].predict(X)) == len(X)


@check
def masked_cells(cls, seed):
    X, y = three(seed)
    X[100:135, 2], y[100:135] = 999, -1
    model, _ = recovers(cls, np.ma.masked_greater(X, 900), y, seed)
    assert sds(model).max() < 1.3


@check
def rare_clusters(cls, seed):
    recovers(
        cls, *groups(seed, [[0, 0, 0, 0], [0, 0, 8.5, 0], [6, 0, 0, -6]], [4800, 55, 45]), seed
    )


@check
def grid_of_clusters(cls, seed):
    centres = 10.0 * np.indices((7, 5)).reshape(2, -1).T
    recovers(cls, *groups(seed, centres, 55), seed)


@check
def parallel_cigars(cls, seed):
    X, y = groups(seed, [[0, 0], [0, 8], [0, 16]], [380, 420, 400], [22, 1])
    X = X @ [[0.8, 0.6], [-0.6, 0.8]]
    recovers(cls, X, y, seed)
    assert size_by_bic(cls, X, seed, largest=5) == 3


@check
def irrelevant_columns(cls, seed):
    centres = np.zeros((3, 20))
    centres[1, 7], centres[2, 13] = 9, -9
    recovers(cls, *groups(seed, centres, [450, 500, 550]), seed)


@check
def tight_and_far(cls, seed):
    truth = np.array([[0.01], [0.01], [1]])
    model, _ = recovers(cls, *groups(seed, [[0, 0], [0, 0.11], [-900, 1200]], 320, truth), seed)
    np.testing.assert_allclose(np.sort(sds(model), axis=0) / truth, 1, atol=0.15)


@check
def given_means(cls, seed):
    X, _ = groups(seed, [[12], [1]], [110, 880], [[2], [0.05]])
    model, _ = fit(cls, X, 2, seed, means_init=[[12], [1]])
    np.testing.assert_allclose(model.means_, [[12], [1]], atol=0.6)


@check
def overlapping(cls, seed):
    X, _ = groups(seed, [[0], [2.4]], [4200, 800])
    converged, _ = fit(cls, X, 2, seed, tol=1e-12, max_iter=10_000)
    assert len(X) * (converged.score(X) - fit(cls, X, 2, seed)[0].score(X)) < 0.1


@check
def repeated_sampling(cls, seed):
    model, _ = fit(cls, three(seed)[0], 3, seed)
    np.testing.assert_allclose(np.bincount(model.sample(4000)[1]) / 4000, model.weights_, atol=0.04)
    if is_ours(cls):
        assert len({model.sample(1)[0].tobytes() for _ in range(100)}) == 100
        assert len(set(model.sample(1000)[1][:200])) == 3


@check
def moved_data(cls, seed):
    model, _ = fit(cls, three(seed)[0], 3, seed, warm_start=True)
    X, y = three(seed + 1000)
    model.fit(X + 30)
    assert agreement(model, X + 30, y) >= 0.99
    assert model.weights_.min() > 0.1
