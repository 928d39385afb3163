import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import chi2
from sklearn.exceptions import NotFittedError

from gaussmix import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureClassifier,
    MixtureClustering,
    plot,
)
from gaussmix.model.components.gaussian.families import ALIASES, NAMES
from tests.generators import clusters
from tests.plot.reading import dots, ellipses, inside, legend_colours, points, words


@pytest.mark.parametrize("kind", [*ALIASES, *NAMES, "lowrank"])
@pytest.mark.parametrize("probability", [0.5, 0.95])
def test_an_ellipse_holds_the_stated_share_of_its_component(kind, probability):
    X = clusters(0, 200, 3, 2)[0] * [1, 5, 30]
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    ax = plot.clusters(model, columns=[2, 0], probability=probability)
    assert f"{probability:.0%} ellipse" in words(ax)
    assert len(ellipses(ax)) == 2
    for k, ellipse in enumerate(ellipses(ax)):
        rows = model.sample(40_000, component=k)[0][:, [2, 0]]
        assert inside(ellipse, rows).mean() == pytest.approx(probability, abs=0.01)


def test_an_ellipsoid_lies_at_the_stated_probability(model, table, monkeypatch):
    ax, surfaces = Figure().add_subplot(projection="3d"), []
    monkeypatch.setattr(ax, "plot_wireframe", lambda *xyz, **_: surfaces.append(np.dstack(xyz)))
    assert plot.scatter3d(model, table[0], probability=0.8, ax=ax) is ax
    for surface, mean, precision in zip(surfaces, model.means_, model.precisions_, strict=True):
        offsets = surface.reshape(-1, 3) - mean
        np.testing.assert_allclose(chi2.cdf((offsets @ precision * offsets).sum(axis=1), 3), 0.8)


def test_each_row_is_drawn_in_its_clusters_colour(model, table):
    X, _ = table
    ax = plot.clusters(model, X, columns=["c", "a"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    drawn = {line.get_color(): line.get_xydata() for line in dots(ax)}
    for k in range(3):
        expected = X[["c", "a"]][(model.predict(X) == k) & ~model.is_outlier(X)]
        np.testing.assert_array_equal(drawn[legend_colours(ax)[f"component {k}"]], expected)


def test_only_a_clustering_speaks_of_clusters(table):
    model = MixtureClustering(2, random_state=0).fit(X := table[0])
    for draw in plot.clusters, plot.profiles:
        assert {"cluster 0", "cluster 1"} <= set(words(draw(model, X)))


def test_a_label_keeps_its_colour_whichever_cluster_it_gets(model, table):
    X, y = table
    parameters = model.weights_, model.means_, model.covariances_
    reverse = GaussianMixture.from_parameters(*(values[::-1] for values in parameters))
    first, second = plot.clusters(model, X, y), plot.clusters(reverse, X.to_numpy(), y)
    assert set(words(first)) != set(words(second))
    by_label = [
        {w[0]: c for w, c in legend_colours(ax).items() if "(" in w} for ax in (first, second)
    ]
    assert by_label[0] == by_label[1]
    assert len(set(by_label[0].values())) == 3


def test_test_rows_are_hollow_and_scored_by_the_training_match(model, table):
    X, y = table
    wrong = y[:100].map({"x": "y", "y": "z", "z": "x"})
    ax = plot.clusters(model, X, y, test=(X[:100], wrong))
    assert {"train: 100.0% right", "test: 0.0% right"} <= set(words(ax))
    hollow = [line for line in dots(ax) if line.get_markerfacecolor() == "none"]
    assert len(points(hollow)) == (~model.is_outlier(X[:100])).sum()


def test_spare_and_blank_labels_are_named(model, table):
    X, y = table
    y[:3], y[3:5] = "rare", None
    ax = plot.clusters(model, X, y)
    assert {"rare", "no label", f"{295 / 298:.1%} right"} <= set(words(ax))


def test_the_default_columns_are_those_that_separate_the_clusters():
    means = np.zeros((3, 6))
    means[1, [1, 2]], means[2, 4] = 9, 6
    covariance = np.eye(6)
    covariance[1, 2] = covariance[2, 1] = 0.99  # column 2 adds nothing to column 1
    ax = plot.clusters(GaussianMixture.from_parameters([1 / 3] * 3, means, covariance, "tied"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x1", "x4")


def test_a_classifiers_default_column_separates_its_classes_and_not_their_components():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = rng.normal(np.column_stack([rng.choice([0, 20], 400), 2 * y]))
    model = GaussianMixtureClassifier(2, covariance_type="diag", random_state=0).fit(X, y)
    assert plot.histogram(model, X, y).get_xlabel() == "x1"


def test_a_far_outlier_is_pinned_to_the_frame(model, table):
    X, _ = table
    usual = plot.clusters(model, X, columns=["a", "b"]).get_xlim()
    typo = pd.concat([X, X[:1].assign(a=1e6)])
    ax = plot.clusters(model, typo, columns=["a", "b"])
    assert ax.get_xlim() == usual
    assert points(dots(ax, "*")).tolist() == [[usual[1], X["b"][0]]]
    assert "outlier, off the scale" in words(ax)


def test_rows_hidden_by_blanks_are_counted(model, table):
    X, _ = table
    X.loc[:9, "a"] = np.nan
    assert "290 of 300 rows drawn" in words(plot.clusters(model, X, columns=["a", "b"]))
    assert not any("drawn" in w for w in words(plot.clusters(model, X, columns=["b", "c"])))


def test_a_large_table_is_thinned_but_keeps_its_rare_cluster():
    model = GaussianMixture.from_parameters(
        [0.9998, 0.0002], [[0, 0], [30, 30]], [1, 1], "spherical", random_state=0
    )
    X, labels = model.sample(300_000)
    ax = plot.clusters(model, X)
    drawn = points(dots(ax) + dots(ax, "x*"))
    assert len(drawn) < 21_000
    assert (drawn[:, 0] > 15).sum() == labels.sum()
    assert f"{len(drawn):,} of 300,000 rows drawn" in words(ax)


def test_emptied_variational_components_are_left_out(table):
    model = BayesianGaussianMixture(8, random_state=0).fit(table[0])
    assert len(ellipses(plot.clusters(model, table[0]))) == 3


def test_a_classifier_shows_each_classs_components(table):
    X, y = table
    kinds = {"x": "diag", "y": "full", "z": "spherical"}
    model = GaussianMixtureClassifier({"x": 1, "y": 2, "z": 1}, covariance_type=kinds).fit(X, y)
    ax = plot.clusters(model, X, y, columns=["a", "b"])
    centres = np.vstack([estimator.means_[:, :2] for estimator in model.estimators_])
    np.testing.assert_array_equal([ellipse.center for ellipse in ellipses(ax)], centres)
    assert words(ax)[:3] == ["x", "y", "z"]


def test_the_histogram_and_its_curves_are_densities(model, table):
    ax = plot.histogram(model, table[0], column="b")
    top, edges, _ = ax.patches[-1].get_data()
    assert top @ np.diff(edges) == pytest.approx(1)
    *parts, total = (line.get_xydata() for line in ax.lines if line.get_ls() != "None")
    expected = model.marginal("b").score_samples(pd.DataFrame({"b": total[:, 0]}))
    np.testing.assert_allclose(np.log(total[:, 1]), expected, atol=1e-9)
    np.testing.assert_allclose(sum(part[:, 1] for part in parts), total[:, 1])


def test_a_histogram_counts_rows_by_their_weights():
    values, counts = np.arange(8.0)[:, None], np.array([1, 9, 30, 9, 2, 20, 28, 1])
    model = GaussianMixture(2, random_state=0).fit(values, sample_weight=counts)
    [ax] = plot.overview(model, values, sample_weight=counts).axes
    heights = ax.patches[-1].get_data().values
    np.testing.assert_allclose(heights[heights > 0], counts / 100)


def test_rounded_values_fill_the_bins_evenly():
    X = np.tile(np.arange(70.0), 5)[:, None]
    heights = plot.histogram(GaussianMixture().fit(X), X).patches[-1].get_data().values
    assert np.ptp(heights[heights > 0][:-1]) < 1e-12


def test_pairs_has_a_panel_for_each_pair_on_common_scales(model, table):
    X, _ = table
    a, ab, b, ac, bc, c = plot.pairs(model, X).child_axes
    assert [panel.get_xlabel() for panel in (ac, bc, c)] == ["a", "b", "c"]
    assert a.get_xlim() == ab.get_xlim() == ac.get_xlim()
    assert b.get_xlim() == ab.get_ylim() == bc.get_xlim()
    expected = X[~model.is_outlier(X)][["b", "c"]].to_numpy()
    assert sorted(points(dots(bc)).tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["a", "q"]}, "no column 'q'"),
        ({"columns": [0, 7]}, "no column 7"),
        ({"columns": ["a", "a"]}, "2 different columns"),
        ({"names": ["one"]}, "3 columns, but 1 names"),
        ({"probability": 95}, "probability"),
        ({"y": [0, 1]}, "X has 300 rows"),
    ],
)
def test_mistakes_are_named(model, table, options, message):
    with pytest.raises(ValueError, match=message):
        plot.clusters(model, table[0], **options)


def test_unsuitable_models_and_axes_are_refused(model):
    with pytest.raises(NotFittedError):
        plot.clusters(GaussianMixture())
    with pytest.raises(ValueError, match="projection='3d'"):
        plot.scatter3d(model, ax=Figure().add_subplot())
    with pytest.raises(ValueError, match="use histogram"):
        plot.pairs(model.marginal("a"))


@pytest.mark.parametrize(("spike", "is_shown"), [(-999, False), (0, True)])
def test_a_code_for_missing_does_not_stretch_an_axis(spike, is_shown):
    X = np.random.default_rng(0).normal(50, 3, (200, 2))
    X[:20, 0] = spike
    low, high = plot.clusters(MixtureClustering(1).fit(X), X, columns=[0, 1]).get_xlim()
    assert low < 0 if is_shown else low > 35
    assert low < X[20:, 0].min() < X[20:, 0].max() < high


@pytest.mark.parametrize("levels", [["no", "yes"], ["divorced", "married", "separated"]])
def test_a_category_has_a_broad_bar_and_a_legible_name_for_each_level(levels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=900), "answer": rng.choice(levels, 900)})
    ax = plot.histogram(MixtureClustering(1).fit(table), table, column="answer")
    heights, edges, _ = ax.patches[0].get_data()
    shares = table.answer.value_counts(normalize=True)[levels]
    np.testing.assert_allclose(np.diff(edges)[heights > 0], 0.8)
    np.testing.assert_allclose(0.8 * heights[heights > 0], shares)
    assert {label.get_rotation() for label in ax.get_xticklabels()} == {90 * (len(levels) > 2)}
