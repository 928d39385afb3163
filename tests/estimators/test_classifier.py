import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from gaussmix import GaussianMixtureClassifier, match_labels
from tests.generators import with_blanks
from tests.hard_inputs import groups, three
from tests.reference import REFERENCE, data_set, needs_reference, split_rows


def classifier(size=1, **options):
    return GaussianMixtureClassifier(
        size, **{"covariance_type": "full", "random_state": 0} | options
    )


def two_class(part):
    table = np.loadtxt(REFERENCE / f"tutorial/two_class/{part}.txt")
    return table[:, :2], table[:, 2].astype(int)


@needs_reference
def test_the_two_class_task():
    model = classifier(4).fit(*two_class("train"))
    assert model.score(*two_class("train")) >= 0.983
    assert model.score(*two_class("dev")) >= 0.975
    chosen = GaussianMixtureClassifier(random_state=0).fit(*two_class("train"))
    assert [mixture.n_components for mixture in chosen.estimators_] == [4, 4]
    assert chosen.score(*two_class("dev")) >= 0.975


@needs_reference
@pytest.mark.parametrize(("name", "most_wrong"), [("wdbc", 9), ("banknote", 1)])
def test_real_data_by_default(name, most_wrong):
    (X, y, _), (train, test) = data_set(name), split_rows(f"data/{name}_split.csv")
    model = GaussianMixtureClassifier(random_state=0).fit(X.iloc[train], y.iloc[train])
    assert (model.predict(X.iloc[test]) != y.iloc[test]).sum() <= most_wrong


@needs_reference
@pytest.mark.parametrize("options", [{"size": 4}, {"size": "auto", "covariance_type": "auto"}])
def test_unlabelled_rows_help(options):
    X, y = two_class("train")
    scores = []
    for seed in range(1, 4):
        rng = np.random.default_rng(seed)
        known = np.concatenate([rng.choice(np.flatnonzero(y == c), 10, False) for c in (1, 2)])
        few = np.full(len(y), -1)
        few[known] = y[known]
        alone = classifier(**options).fit(X[known], y[known])
        helped = classifier(unlabelled=-1, **options).fit(X, few)
        scores.append([model.score(*two_class("dev")) for model in (alone, helped)])
    assert all(helped > max(alone, 0.95) for alone, helped in scores)


def test_unlabelled_rows_may_be_blank_and_sharpen_the_priors():
    X, y = three(0)
    names = pd.Series(np.array(["a", "b", "c"])[y]).where(np.arange(len(y)) < 30)
    model = classifier(unlabelled=np.nan).fit(X, names)
    assert_array_equal(model.classes_, ["a", "b", "c"])
    assert_allclose(model.priors_, np.bincount(y) / len(y), atol=1e-3)
    with pytest.raises(ValueError, match="row 30 has no label"):
        classifier().fit(X, names)


def test_the_posterior_is_bayes_rule():
    X, y = groups(0, [[0, 0], [2, 0]], [900, 100])
    model = classifier(priors={0: 0.3, 1: 0.7}).fit(with_blanks(X, 0.1), y)
    joint = np.exp([mixture.score_samples(X) for mixture in model.estimators_]).T * [0.3, 0.7]
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True))
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=1)))
    assert_allclose(classifier(priors="uniform").fit(X, y).priors_, 0.5)


def test_priors_default_to_the_frequencies():
    model = classifier().fit(*groups(0, [[0, 0], [0, 2]], [4750, 250]))
    assert model.score(*groups(1, [[0, 0], [0, 2]], [9500, 500])) > 0.955


def test_far_rows_get_finite_posteriors_and_a_flag():
    model = classifier().fit(*groups(0, [[0, 0], [0, 20]], 500))
    far = groups(1, [[0, 80]], 100)[0]
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)
    assert (model.predict(far) == 1).all()
    assert_array_equal(model.is_outlier([[0, 80], [0, 10], [0, 20], [0, 0]]), [1, 1, 0, 0])


@pytest.mark.parametrize("options", [{"size": 3}, {"size": "auto", "covariance_type": "auto"}])
@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_a_class_with_very_few_rows_is_recognised(n_rows, options):
    centres = [[0, 0, 0], [10, 0, 0], [0, 12, 0]]
    model = classifier(**options).fit(*groups(0, centres, [200, 200, n_rows]))
    assert model.score(*groups(1, centres, 100)) > 0.97


def test_options_by_class_and_any_label_type():
    X, y = three(0)
    names = np.array(["x", "yes", "z"], object)[y]
    sizes, kinds = {"x": 2, "yes": 1, "z": "auto"}, {"x": "diag", "yes": "VEV", "z": "auto"}
    model = classifier(sizes, covariance_type=kinds).fit(X, names)
    assert [m.n_components for m in model.estimators_] == [2, 1, 1]
    assert model.score(X, names) == 1
    assert "Class yes" in model.summary()
    with pytest.raises(ValueError, match="no entry for class 'z'"):
        classifier({"x": 1, "yes": 1}).fit(X, names)


@pytest.mark.parametrize("sizes", [range(1, 4), np.array([3, 2, 1]), {0: [2, 3], 1: [1]}])
@pytest.mark.parametrize("unlabelled", [None, -1])
def test_a_list_of_sizes_is_searched_for_each_class(sizes, unlabelled):
    X, cluster = groups(0, [[0, 0], [12, 0], [0, 12]], 100)
    y = cluster // 2
    given = y if unlabelled is None else np.where(np.arange(len(y)) % 5, -1, y)
    model = classifier(sizes, unlabelled=unlabelled).fit(X, given)
    assert [mixture.n_components for mixture in model.estimators_] == [2, 1]
    assert model.score(X, y) == 1


def test_a_list_of_sizes_gives_way_to_a_small_class():
    model = classifier([3, 4]).fit(*groups(0, [[0, 0], [12, 0]], [200, 2]))
    assert [mixture.n_components for mixture in model.estimators_] == [3, 2]


@pytest.mark.parametrize(
    ("truth", "found", "expected"),
    [
        ("aabbb", [1, 1, 0, 0, 1], list("aabba")),
        ("aabbcc", [5, 5, 5, 7, 7, 7], list("aaaccc")),
        ("aaabb", [0, 0, 3, 1, 1], ["a", "a", "cluster 3", "b", "b"]),
        ([1, 1, 1, 4, 4], [2, 2, 0, 1, 1], [1, 1, 5, 4, 4]),
        ("aaabbaa", [0, 0, 0, 0, 0, 1, 1], list("bbbbbaa")),  # Greedy matching gets only three.
    ],
)
def test_match_labels(truth, found, expected):
    assert match_labels(list(truth), found).tolist() == expected


def test_a_small_class_is_not_cut_into_pairs():
    X, y = groups(0, [[0] * 6, [3] * 6], [9, 14])
    model = GaussianMixtureClassifier(random_state=0).fit(X, y)
    assert [mixture.n_components for mixture in model.estimators_] in ([1, 1], [1, 2])


def test_some_labelled_row_must_have_weight():
    X, y = groups(0, [[0], [9]], 20)
    y[::2] = -1
    with pytest.raises(ValueError, match="Every labelled row has a sample_weight of zero"):
        GaussianMixtureClassifier(unlabelled=-1).fit(X, y, sample_weight=y < 0)


def test_one_unlabelled_row_does_not_undo_what_the_labels_teach():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    model = GaussianMixtureClassifier(unlabelled=-1, random_state=0).fit(X, [-1, *y[1:]])
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("marker", [-1, np.nan, "?"])
@pytest.mark.parametrize("container", [list, pd.Series, np.array])
def test_a_marker_among_text_labels_is_no_class_and_is_not_scored(marker, container):
    X, y = groups(0, [[0, 0], [9, 9]], 100)
    labels = container(["ab"[c] if i % 5 == 0 else marker for i, c in enumerate(y)])
    model = GaussianMixtureClassifier(1, covariance_type="full", unlabelled=marker).fit(X, labels)
    assert model.classes_.tolist() == ["a", "b"]
    assert model.score(X, labels) == 1


@pytest.mark.parametrize("types", [("diag", "diag"), ("diag", "full")])
def test_learning_from_unlabelled_rows_ends_at_a_fixed_point_of_em(types):
    X, y = groups(0, [[0, 0, 0], [2, 1, 0]], [700, 300])
    known = np.arange(len(y)) % 20 == 0
    model = classifier(1, covariance_type=dict(enumerate(types)), unlabelled=-1)
    shares = model.fit(X, np.where(known, y, -1)).predict_proba(X)
    shares[known] = np.eye(2)[y[known]]
    assert_allclose(model.priors_, shares.mean(axis=0), atol=1e-3)
    for mixture, own in zip(model.estimators_, shares.T, strict=True):
        assert_allclose(mixture.means_[0], np.average(X, 0, own), atol=2e-3)
        assert np.diff(mixture.lower_bounds_).min() > -1e-9
    assert model.estimators_[0].covariances_.shape == (1, 3)


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_tied_with_one_component_a_class_is_lda(load):
    X, y = load(return_X_y=True)
    model = classifier(covariance_type="tied").fit(X, y)
    lda = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(model.predict_proba(X), lda.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("unlabelled", [None, -1])
def test_tied_is_shared_by_every_component_of_every_class(unlabelled):
    X, cluster = groups(0, [[0, 0], [12, 0], [0, 12], [12, 12]], 300)
    y = cluster % 2 if unlabelled is None else np.where(np.arange(len(X)) % 9, -1, cluster % 2)
    model = classifier(2, covariance_type="tied", unlabelled=unlabelled)
    first, second = model.fit(with_blanks(X, 0.05), y).estimators_
    assert_array_equal(first.covariances_, second.covariances_)
    assert_allclose(first.covariances_, np.eye(2), atol=0.12)
