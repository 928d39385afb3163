import base64
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import gaussmix
from gaussmix import plot
from tests.generators import clusters
from tests.plot.reading import dots, words


class Page(HTMLParser):
    """A report's tags, its text, and the rows of the tables under each heading."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.words, self.rows = [], [], {}
        self.open_tag = self.heading = None
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.words).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.open_tag = self.open_tag if tag in ("span", "small") else tag
        if tag == "tr":
            self.rows[self.heading].append([])
        elif tag in ("td", "th"):
            self.rows[self.heading][-1].append("")

    def handle_endtag(self, tag):
        self.open_tag = self.open_tag if tag in ("span", "small") else None

    def handle_data(self, data):
        self.words.append(data)
        if self.open_tag == "h2":
            self.heading, self.rows[data] = data, []
        elif self.open_tag in ("td", "th"):
            self.rows[self.heading][-1][-1] += data


def profile(page, column, heading="Component profiles"):
    """Each group's mean and sd."""
    [row] = [row for row in page.rows[heading] if row[0] == column]
    return np.array([cell.split(") ")[1].split(" ± ") for cell in row[1:]], float)


@pytest.fixture
def report(tmp_path):
    def write(model, X, **options):
        plot.report(model, X, tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return write


def test_a_search_is_reported_in_full(report, table):
    X, y = table
    X.loc[7, "b"], X.loc[20:24, "c"] = 500, np.nan
    search = gaussmix.GaussianMixtureSearch(range(1, 6), ["VVV", "VII"], random_state=0).fit(X)
    page = report(search, X, y=y, notes=["Left out: id"], row_labels=[f"id{i}" for i in X.index])
    assert "3 components with VVV covariance, from 300 rows and 3 columns" in page.text
    assert "Left out: id" in page.text
    assert page.rows["Data used"][3][:2] == ["c", "5"]
    best = page.rows["Model ranking"][1]
    assert [*best[1:3], best[5]] == ["3", "VVV", f"{search.bic(X):,.2f}"]
    expected = X["a"].groupby(search.predict(X)).agg(["mean", "std"])
    np.testing.assert_allclose(profile(page, "a"), expected, atol=0.005)
    _, *outliers = page.rows["Outliers"]
    assert len(outliers) == search.is_outlier(X).sum()
    assert (outliers[0][0], outliers[0][2]) == ("id7", "500")
    _, *counts = page.rows["Agreement with the labels"]
    assert {row[0]: sum(map(int, row[1:])) for row in counts} == y.value_counts().to_dict()


def test_the_page_is_self_contained_and_users_words_stay_text(report, table):
    words = "<script>alert(1)</script>", '"><img src=x>', "{{ 7 * 7 }} &amp; =1+1"
    X, y = table[0].set_axis(words, axis=1), table[1].replace("x", words[0]).rename(words[1])
    model = gaussmix.GaussianMixtureClassifier(1, covariance_type="full").fit(X, y)
    X.iloc[0, 0] = 1e3
    page = report(model, X, y=y, title=words[0], notes=words, row_labels=[words[1]] * len(X))
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    sources = [attrs["src"] for _, attrs in page.tags if "src" in attrs]
    images = [base64.b64decode(each.removeprefix("data:image/png;base64,")) for each in sources]
    assert [image[:4] for image in images] == [b"\x89PNG"] * 2
    assert tuple(row[0] for row in page.rows["Data used"][1:]) == words
    assert page.rows["Outliers"][1][0] == words[1]
    assert page.rows["Class profiles"][0][1] == words[0]


def test_a_classs_profile_pools_its_components(report):
    X, labels = clusters(0, 400, 2, 4, spread=12)
    y = labels % 2
    model = gaussmix.GaussianMixtureClassifier(2, covariance_type="full", random_state=0).fit(X, y)
    page = report(model, X, y=y, test=(X[:50], 1 - y[:50]))
    expected = [(X[y == label, 1].mean(), X[y == label, 1].std(ddof=1)) for label in (0, 1)]
    np.testing.assert_allclose(profile(page, "x1", "Class profiles"), expected, atol=0.01)
    assert f"{model.score(X[:50], 1 - y[:50]):.1%} of the test rows agree" in page.text


def test_a_wide_tables_outliers_name_the_odd_cell(report):
    X = clusters(0, 400, 12, 2)[0]
    model = gaussmix.GaussianMixture(2, random_state=0).fit(X)
    X[:150, 9] = 1000 + np.arange(150)
    page = report(model, X)
    assert page.rows["Outliers"][1][:3] == ["149", "x9", "1,149"]
    assert f"first 100 of {model.is_outlier(X).sum()}" in page.text


def test_the_page_says_whether_the_clusters_can_be_trusted(report, model, table):
    page = report(model, table[0].assign(kind=table[1]))
    assert "Every cluster came back" in page.text
    assert all("kind: " in row[3] and row[4] == "stable" for row in page.rows["Components"][1:])
    assert len(page.rows["Columns that were not fitted"]) == 4
    blob = np.random.default_rng(0).normal(size=(300, 3))
    cut = gaussmix.GaussianMixture(4, random_state=0).fit(blob)
    assert "Not to be trusted" in report(cut, blob).text
    assert "Stability and overlap" not in report(cut, blob, stability=False).rows


def test_twelve_clusters_are_shown_four_to_a_table(report):
    X = clusters(0, 600, 2, 12, spread=30)[0]
    page = report(gaussmix.GaussianMixture(12, random_state=0).fit(X), X, stability=False)
    headers = [row[1:] for row in page.rows["Component profiles"] if not row[0]]
    assert headers == [[f"component {k}" for k in range(first, first + 4)] for first in (0, 4, 8)]


def test_a_searchs_limit_is_reported_once(report, table):
    with pytest.warns(gaussmix.SearchLimitWarning) as shown:
        search = gaussmix.GaussianMixtureSearch([1, 2], "full", random_state=0).fit(table[0])
    for warnings in [], [str(shown[0].message)]:
        assert report(search, table[0], warnings=warnings).text.count("try more") == 1


def test_test_rows_are_not_counted_as_training_outliers(report, table):
    X, y = table
    model = gaussmix.GaussianMixtureClassifier(1, covariance_type="full").fit(X, y)
    kept = ~model.is_outlier(X)
    page = report(model, X[kept], y=y[kept], test=(X[:5] + 1000, y[:5]))
    assert "No training row is an outlier. 5 test rows are outliers." in page.text


def test_uncertainty_is_reported(report, model, table):
    intervals = gaussmix.bootstrap(model, table[0], 20)
    size_test = gaussmix.likelihood_ratio_test(model, table[0], 3)
    page = report(model, table[0], bootstrap=intervals, size_test=size_test)
    assert " ".join(size_test.summary().split()) in page.text
    assert "from 20 bootstrap replicates" in page.text
    shown = [[float(cell) for cell in row[2:]] for row in page.rows["Uncertainty"][1:]]
    np.testing.assert_allclose(shown, intervals.table().iloc[:, 3:], atol=0.006)


@pytest.mark.parametrize("estimator", ["BayesianGaussianMixture", "GaussianMixtureRegressor"])
def test_other_estimators_are_reported(report, table, estimator):
    X = table[0]
    X, y = (X[["a", "b"]], X["c"]) if "Regressor" in estimator else (X, None)
    page = report(getattr(gaussmix, estimator)(3, random_state=0).fit(X, y), X, y=y)
    assert sorted(row[0] for row in page.rows["Component profiles"][1:]) == ["a", "b", "c"]


def test_a_scaled_model_is_reported_in_the_original_units(report, table):
    X = table[0] * 10 + 500
    inner = gaussmix.GaussianMixture(covariance_type="diag")
    page = report(gaussmix.TransformedMixture(inner, scale="standard").fit(X), X)
    assert "1 component with diag covariance" in page.text
    assert profile(page, "a")[0, 0] == pytest.approx(X["a"].mean(), abs=0.05)


def test_a_failure_leaves_the_old_file(model, table, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="would replace the input"):
        plot.report(model, table[0], path, inputs=[path])
    with pytest.raises(ValueError, match=re.escape("300 rows, but there are 1 row_labels")):
        plot.report(model, table[0], path, row_labels=["one"])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "model",
    [
        gaussmix.GaussianMixture(2, random_state=0),
        gaussmix.GaussianMixtureClassifier(1, covariance_type="diag"),
    ],
    ids=["clusters", "classes"],
)
def test_of_many_labels_the_commonest_are_drawn_and_all_are_scored(tmp_path, model):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(100), [6] * 70 + [20] * 30)
    X = 8 * rng.normal(size=(100, 2))[y] + rng.normal(size=(len(y), 2))
    right = f"{np.mean(gaussmix.match_labels(y, model.fit(X, y).predict(X)) == y):.1%}"
    ax = plot.clusters(model, X, y)
    assert {"70 rarer labels", f"{right} right"} <= set(words(ax))
    assert len(dots(ax)) == 31
    plot.report(model, X, tmp_path / "page.html", y=y)
    page = Page(tmp_path / "page.html")
    assert "count the 70 rarer labels as one" in page.text
    assert f"All rows: {right} right" in page.text
    lines = {row[0]: sum(map(int, row[1:])) for row in page.rows["Agreement with the labels"][1:]}
    assert lines == {"70 rarer labels": 420} | {str(label): 20 for label in range(70, 100)}


def test_a_plain_value_gives_the_estimators_page(tmp_path, model, table):
    for name, each in [("estimator", model), ("value", model.model_)]:
        plot.report(each, table[0], tmp_path / name, y=table[1])
    assert (tmp_path / "value").read_bytes() == (tmp_path / "estimator").read_bytes()


def test_rows_that_are_not_the_models_are_refused(model, table):
    X, _ = table
    for rows, message in [
        (X[["b", "a", "c"]], "the model has .'a', 'b', 'c'."),
        (X.to_numpy()[:, :2], "rows of 3 features"),
        (X.assign(b=np.inf), "row 0, column 'b' is inf"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.clusters(model, rows)
    with pytest.raises(ValueError, match="not this DataFrame"):
        plot.clusters(X, X)
