"""The default fit on real data, beside scikit-learn's and the fastest other package's.

`python -m benchmarks.real WORD...` runs only the jobs whose names hold one of the words.
"""

import signal
import sys
import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import sklearn.mixture
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, average_precision_score
from sklearn.model_selection import train_test_split

import gaussmix
from benchmarks import rivals
from benchmarks.timing import geometric_mean, heading, ms, row, times
from tests.generators import clusters
from tests.reference import REFERENCE

REAL = REFERENCE.parent / "real"
SEEDS, MOST_SECONDS = 3, 120
SPEED, LEAST_SPEED, LEAD, LEAST_LEAD = 5, 1, 0.02, -0.04  # the targets, beside scikit-learn


class Outcome(NamedTuple):
    seconds: float
    quality: float


def agreement(X, y, kind, make):
    return adjusted_rand_score(y, make(len(np.unique(y)), kind).fit_predict(X))


def held_out_density(train, test, k, kind, make):
    return make(k, kind).fit(train).score_samples(test).mean() / test.shape[1]


def accuracy(train, test, known, truth, make):
    classes = np.unique(known)
    scores = [make(3, "diag").fit(train[known == name]).score_samples(test) for name in classes]
    return np.mean(classes[np.argmax(scores, axis=0)] == truth)


def precision(train, test, truth, k, make):
    return average_precision_score(truth, -make(k, "full").fit(train).score_samples(test))


def arrays(name):
    with np.load(REAL / "arrays" / f"{name}.npz") as file:
        X = file["X"]
        return X.astype(X.dtype if X.dtype == np.float32 else float), file.get("y")


def jobs():
    """Each is a name, and a function from a maker of mixtures to a score: higher is better."""
    for name, kinds in {"text": ["diag", "tied", "full"], "images": ["diag"]}.items():
        X, y = arrays(name)
        axes = PCA(50, random_state=0).fit_transform(X)
        for title, rows, chosen in (name, X, kinds), (f"{name} PCA-50", axes, ["diag", "full"]):
            for kind in chosen:
                yield f"{title}, {kind}: ARI", partial(agreement, rows, y, kind)
        parts = train_test_split(X, y, stratify=y, random_state=0)
        yield f"{name}, a mixture a class: accuracy", partial(accuracy, *parts)
    for name, k, kind in ("colours", 12, "full"), ("patches", 20, "full"), ("speech", 256, "diag"):
        parts = train_test_split(arrays(name)[0], test_size=0.2, random_state=0)
        yield f"{name}, {k}, {kind}: nats a cell", partial(held_out_density, *parts, k, kind)
    X, y = arrays("shuttle")
    train, test, known, truth = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    for k, share in (1, 0.02), (4, 0):
        usual = train[known == 0]
        rows = np.vstack([usual, train[known == 1][: int(share * len(usual))]])
        title = f"shuttle, {k}, {share:.0%} anomalies: precision"
        yield title, partial(precision, rows, test, truth, k)
    for name in "cytometry", "satellite":
        table = pd.read_csv(REAL / "tables" / f"{name}.csv")
        labels = table.pop("label").to_numpy()
        yield f"{name}, full: ARI", partial(agreement, table.to_numpy(float), labels, "full")


def _give_up(*_):
    raise TimeoutError


def run(job, cls, most_seconds=MOST_SECONDS):
    """The median time over the seeds, since the first may compile, and the mean score."""
    signal.signal(signal.SIGALRM, _give_up)
    spent, scores = [], []
    for seed in range(SEEDS):
        time.sleep(0.05)  # Idle BLAS threads spin for a while, on cores that the job needs.
        signal.alarm(most_seconds)
        start = time.perf_counter()
        try:
            scores.append(job(lambda k, t, seed=seed: cls(k, covariance_type=t, random_state=seed)))
        except TimeoutError:
            return Outcome(most_seconds, np.nan)
        finally:
            signal.alarm(0)
        spent.append(time.perf_counter() - start)
    return Outcome(np.median(spent), np.mean(scores))


def fastest_rival(job, most_seconds):
    """The name and outcome of the quickest of the packages that give an answer, if any does."""
    outcomes = {}
    for name, cls in rivals.installed().items():
        try:
            outcomes[name] = run(job, cls, most_seconds)
        except Exception as error:  # They lack some covariance types, and fail on singular ones.
            print(f"{name} failed: {type(error).__name__}", file=sys.stderr)
    answers = [(name, each) for name, each in outcomes.items() if np.isfinite(each.quality)]
    return min(answers, key=lambda answer: answer[1].seconds, default=("none", None))


def against(ours, theirs):
    return theirs.seconds / ours.seconds, ours.quality - theirs.quality


def cells(ours, theirs):
    if theirs is None:
        return "", "", ""
    speed, lead = against(ours, theirs)
    return ms(theirs.seconds), times(speed), f"{lead:+z.3f}"


def verdict(target, is_met):
    return f"target {target}: {'met' if is_met else 'MISSED'}"


def real_fits(chosen):
    columns = ["scikit-learn", "ratio", "lead", "fastest other", "its ms", "ratio", "lead"]
    heading("Default fit and scoring, ms", "job", "score", "gaussmix", *columns)
    found = {"scikit-learn": [], "the fastest other package": [], "the faster of those two": []}
    for name, job in chosen:
        ours, peer = (run(job, library.GaussianMixture) for library in (gaussmix, sklearn.mixture))
        rival, other = fastest_rival(job, int(peer.seconds) + 3)  # Slower ones are not the fastest.
        mine = f"{ours.quality:.3f}", ms(ours.seconds)
        row(name, *mine, *cells(ours, peer), rival, *cells(ours, other))
        for pairs, theirs in zip(
            found.values(), (peer, other, min(peer, other or peer)), strict=True
        ):
            pairs += [against(ours, theirs)] if theirs else []
    for name, pairs in found.items():
        if pairs:
            speeds, leads = np.transpose(pairs)
            print(
                f"\nBeside {name}, on {len(pairs)} jobs: geometric mean "
                f"{times(geometric_mean(speeds))}, least {times(speeds.min())}; "
                f"mean lead {leads.mean():+.3f}, least {leads.min():+.3f}"
            )
        if pairs and name == "scikit-learn":
            print(verdict(f"{SPEED}× in the mean", geometric_mean(speeds) >= SPEED))
            print(verdict(f"no job under {LEAST_SPEED}×", speeds.min() >= LEAST_SPEED))
            print(verdict(f"a mean lead of {LEAD}", leads.mean() >= LEAD))
            print(verdict(f"no lead under {LEAST_LEAD}", leads.min() >= LEAST_LEAD))


def surplus():
    title = (
        "A surplus of components: 1,000,000 × 8 with three clusters, ms; the lead in nats a cell"
    )
    heading(title, "K", "gaussmix", "scikit-learn", "ratio", "lead", "")
    X, _ = clusters(0, 1_010_000, 8, 3)
    for k in 4, 10:
        job = partial(held_out_density, X[:1_000_000], X[1_000_000:], k, "full")
        ours, peer = (run(job, library.GaussianMixture) for library in (gaussmix, sklearn.mixture))
        is_met = against(ours, peer)[0] >= SPEED
        row(k, ms(ours.seconds), *cells(ours, peer), verdict(f"{SPEED}×", is_met))


def main(words=()):
    def is_wanted(name):
        return not words or any(word in name for word in words)

    if REAL.is_dir():
        real_fits((name, job) for name, job in jobs() if is_wanted(name))
    else:
        print("The real data are not in ../shared/real, so their jobs are skipped.")
    if is_wanted("surplus"):
        surplus()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
