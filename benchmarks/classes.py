"""The default classifier on real data, beside shrinkage LDA and a support vector machine."""

import time

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.real import REAL, SEEDS, arrays
from benchmarks.timing import heading, row
from gaussmix import GaussianMixtureClassifier

COLUMNS = "accuracy", "LDA", "SVM", "log loss", "LDA's", "flagged, %", "seconds", "SVM's"
WIDE = "text", "images"


def data_sets():
    for name in WIDE:
        yield name, *arrays(name)
    for path in sorted((REAL / "tables").glob("*.csv")):
        X = pd.read_csv(path)
        y = X.pop("label")
        if X.select_dtypes("number").shape == X.shape and X.notna().all(axis=None):
            common = y.map(y.value_counts()) >= 9
            yield path.stem, X[common].to_numpy(float), y[common].to_numpy()


def figures(X, y, seed, scaled):
    train, test, known, truth = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
    peers = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"), SVC()
    lda, svm = (make_pipeline(StandardScaler(), peer) if scaled else peer for peer in peers)
    ours, scores, seconds = GaussianMixtureClassifier(random_state=seed), [], []
    for model in ours, lda, svm:
        start = time.perf_counter()
        scores.append(model.fit(train, known).score(test, truth))
        seconds.append(time.perf_counter() - start)
    losses = (log_loss(truth, model.predict_proba(test)) for model in (ours, lda))
    return *scores, *losses, 100 * ours.is_outlier(test).mean(), seconds[0], seconds[2]


def main():
    if not REAL.is_dir():
        print(f"The real data are not in {REAL}.")
        return
    heading("Half of the rows to fit and half to test", "data", *COLUMNS)
    found = {}
    for name, X, y in data_sets():
        runs = np.array([figures(X, y, seed, name not in WIDE) for seed in range(SEEDS)])
        found[name] = [*runs[:, :-2].mean(axis=0), *np.median(runs[:, -2:], axis=0)]
        row(name, *(f"{figure:.3f}" for figure in found[name]))
    table = pd.DataFrame(found, COLUMNS).T
    row("mean", *(f"{figure:.3f}" for figure in table.mean()))

    mean, behind = table.mean(), table[["LDA", "SVM"]].max(axis=1) - table["accuracy"]
    heading("Targets", "figure", "found", "at most")
    for title, figure, limit in [
        ("mean accuracy behind the SVM", mean["SVM"] - mean["accuracy"], 0),
        ("furthest behind the better peer", behind.max(), 0.04),
        ("mean log loss over LDA's", mean["log loss"] / mean["LDA's"], 0.7),
        ("most flagged, %", table["flagged, %"].max(), 1.5),
        ("mean flagged, %", mean["flagged, %"], 0.5),
        *((f"{name}: time over the SVM's", found[name][-2] / found[name][-1], 3) for name in WIDE),
    ]:
        row(title, f"{figure:.3f}", limit)
