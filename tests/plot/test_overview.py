import warnings
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.font_manager import fontManager

import gaussmix
from gaussmix import plot
from tests.generators import clusters, with_blanks
from tests.plot.reading import ellipses, rendered

ESTIMATORS = {
    "mixture": lambda: gaussmix.GaussianMixture(2, covariance_type="diag", random_state=0),
    "variational": lambda: gaussmix.BayesianGaussianMixture(3, random_state=0),
    "search": lambda: gaussmix.GaussianMixtureSearch(range(1, 5), ["VII", "VVV"], random_state=0),
    "classifier": lambda: gaussmix.GaussianMixtureClassifier(1, covariance_type="spherical"),
    "scaled": lambda: gaussmix.TransformedMixture(ESTIMATORS["search"](), scale="standard"),
    "projected": lambda: gaussmix.TransformedMixture(ESTIMATORS["classifier"](), pca=1),
    "regressor": lambda: gaussmix.GaussianMixtureRegressor(2, random_state=0),
}


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_has_an_overview_that_leaves_no_trace(name, d):
    X, y = clusters(1, 160, d, 2, spread=12)
    X, y = with_blanks(X, 0.03), y + np.cos(np.arange(160)) * (name == "regressor")
    model = ESTIMATORS[name]().fit(X[:120], y[:120])
    names, settings = [f"n{j}" for j in range(d + (name == "regressor"))], dict(matplotlib.rcParams)
    with warnings.catch_warnings(action="error"):
        figure = plot.overview(model, X[:120], y[:120], test=(X[120:], y[120:]), names=names)
        assert rendered(figure).startswith(b"\x89PNG")
    panels = [panel for ax in figure.axes for panel in (ax, *ax.child_axes)]
    labels = {panel.get_xlabel() for panel in panels}
    assert labels & set(names)
    assert ("components" in labels) == (name in ("search", "scaled"))
    assert dict(matplotlib.rcParams) == settings
    assert not plt.get_fignums()


@pytest.mark.parametrize("d", [2, 3])
def test_semi_definite_covariances_are_drawn_flat(d):
    X = clusters(0, 100, d, 2)[0]
    model = gaussmix.GaussianMixture(2, random_state=0).fit(X)
    model.covariances_ = np.ones((2, d, d))
    assert [e.width for e in ellipses(plot.clusters(model, X))] == pytest.approx([0, 0], abs=1e-6)
    assert plot.density(model, X).collections


@pytest.mark.parametrize("name", ["$x$", r"$\frac{$", "_x", "<script>", "=1+1", "50% & more"])
def test_names_and_labels_stay_text(table, name):
    X, y = table[0].rename(columns={"a": name}), table[1].replace("x", name)
    model = gaussmix.GaussianMixtureClassifier(1, covariance_type="full").fit(X, y)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        drawing = ElementTree.fromstring(rendered(plot.overview(model, X, y), "svg"))
    assert [node.text for node in drawing.iterfind(".//{*}text")].count(name) == 2


def test_chinese_names_find_their_glyphs(model):
    if not any("CJK" in family for family in fontManager.get_font_names()):
        pytest.skip("no CJK font is installed")
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each glyph that it lacks.
        ax = plot.clusters(model, columns=[0, 1], names=["身高", "体重", "年龄"])
        rendered(ax.figure)
    assert ax.get_xlabel() == "身高"


def test_long_names_keep_both_ends_on_one_line(model):
    names = ["start\n" + "x" * 200 + " (cm)", "b", "c"]
    label = plot.histogram(model, column=0, names=names).get_xlabel()
    assert (label[:7], label[-4:], len(label)) == ("start x", "(cm)", 40)
