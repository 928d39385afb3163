import numpy as np
import pytest

from gaussmix import GaussianMixture, GaussianMixtureSearch, plot
from tests.generators import clusters
from tests.plot.reading import words


def test_a_profile_is_each_clusters_standardised_means(model, table):
    X = table[0]
    ax = plot.profiles(model, X.assign(kind=table[1]))
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert sorted(names) == ["a", "b", "c", "kind: x", "kind: y", "kind: z"]
    assert words(ax) == ["component 0", "component 1", "component 2"]
    expected = ((X - X.mean()) / X.std()).groupby(model.predict(X)).mean()
    drawn = np.array([line.get_xdata() for line in ax.lines[1:]])
    np.testing.assert_allclose(drawn[:, [names.index(name) for name in X]], expected, atol=0.01)


def test_many_clusters_get_a_panel_each():
    X = clusters(0, 600, 3, 7, spread=30)[0]
    ax = plot.profiles(GaussianMixture(7, random_state=0).fit(X), X)
    assert [panel.get_title() for panel in ax.child_axes] == [f"component {k}" for k in range(7)]


@pytest.mark.parametrize("n_items", [1, 5])
def test_likert_scores_are_no_comb_and_have_no_negative_axis(n_items):
    rng = np.random.default_rng(0)
    answers = (rng.normal(3, 1, (5000, 1)) + rng.normal(size=(5000, n_items))).round().clip(0, 6)
    answers[:100, 1:2] = np.nan
    X = np.nanmean(answers, axis=1, keepdims=True)
    model = GaussianMixture(1).fit(X)
    ax = plot.histogram(model, X)
    tallest = max(patch.get_data().values.max() for patch in ax.patches)
    assert tallest == pytest.approx(np.exp(model.score_samples(model.means_)[0]), rel=0.2)
    assert ax.get_xlim()[0] > -0.5


def test_a_histogram_marks_the_cutoff_and_lists_no_markers():
    X = clusters(0, 300, 1, 2, spread=12)[0]
    ax = plot.histogram(model := GaussianMixture(2, random_state=0).fit(X), X)
    assert f"cut-off {model.cutoffs()['cutoff'][0]:,.6g}" in words(ax)
    assert {handle.get_marker() for handle in ax.get_legend().legend_handles[:2]} == {"None"}


def test_a_hopeless_family_does_not_set_the_scale_of_the_criteria():
    X = clusters(0, 300, 3, 2)[0] * [1, 1, 1000]
    search = GaussianMixtureSearch(range(1, 5), ["VVV", "EII"], random_state=0).fit(X)
    ax, scores = plot.criteria(search), search.results_.groupby("covariance_type")["bic"]
    assert scores.max()["VVV"] < ax.get_ylim()[1] < scores.min()["EII"]
    assert "EII off the scale" in words(ax)
