"""Each remaining feature on a small and a large table, beside the fastest peer that has it."""

import importlib.util
import pickle
import tempfile
from pathlib import Path

import numpy as np
import sklearn.mixture

import gaussmix
from benchmarks.timing import heading, mclust_seconds, ms, row, seconds, timed_peer, times
from gaussmix import GaussianMixture, GaussianMixtureClassifier, GaussianMixtureSearch
from tests.generators import clusters, compact, with_blanks

SIZES = [(700, 3, 3), (60_000, 7, 6)]
R_SETUP = """X <- as.matrix(read.csv("{folder}/X.csv", header=FALSE)); K <- {k}; set.seed(0)
y <- scan("{folder}/y.csv", quiet=TRUE); few <- ifelse(seq_along(y) %% 20 == 0, y, NA)
w <- 1 + seq_along(y) %% 3; fit <- Mclust(X, K, "VVV", verbose=FALSE)
one <- densityMclust(X[, 1], K, "V", verbose=FALSE, plot=FALSE)"""


class Jobs:
    """Each public method gives our job, and the peers' by name. mclust's are R code."""

    def __init__(self, n, d, k, folder):
        self.X, self.y = clusters(n, n, d, k, spread=4.5)
        self.k, self.folder = k, folder
        self.model = self._new().fit(self.X)
        self.rival = sklearn.mixture.GaussianMixture(k, random_state=0).fit(self.X)
        self.one_column = self.model.marginal(0)
        np.savetxt(folder / "X.csv", self.X, delimiter=",")
        np.savetxt(folder / "y.csv", self.y, "%d")

    def fit_with_weights(self):
        weights = 1.0 + np.arange(1, len(self.X) + 1) % 3
        return lambda: self._new().fit(self.X, sample_weight=weights), {
            "mclust": 'f <- Mclust(X, K, "VVV", verbose=FALSE); me.weighted(X, "VVV", f$z, w / 3)',
            "pomegranate": lambda: self._pomegranate().fit(_tensor(self.X), _tensor(weights)),
        }

    def fit_with_blanks(self):
        """pomegranate's own start fails on blanks, so it gets our clusters."""
        X = with_blanks(self.X, 0.1)
        return lambda: self._new(covariance_type="diag").fit(X), {
            "pomegranate": lambda: self._pomegranate("diag", started=True).fit(_masked(X))
        }

    def fit_with_noise(self):
        start = "list(noise=seq_along(y) %% 100 == 0)"
        return lambda: self._new(noise=True).fit(self.X), {
            "mclust": f'Mclust(X, K, "VVV", initialization={start}, verbose=FALSE)'
        }

    def fit_with_fixed_weights(self):
        equal = np.full(self.k, 1 / self.k)
        return lambda: self._new(weights_init=equal, fixed="weights").fit(self.X), {
            "mclust": 'Mclust(X, K, "VVV", control=emControl(equalPro=TRUE), verbose=FALSE)'
        }

    def fit_VEV(self):
        return self._family("VEV")

    def fit_VVE(self):
        return self._family("VVE")

    def search(self):
        return lambda: GaussianMixtureSearch(random_state=0).fit(self.X), {
            "mclust": "Mclust(X, verbose=FALSE)"
        }

    def classifier_with_search(self):
        return lambda: GaussianMixtureClassifier(random_state=0).fit(self.X, self.y % 2), {
            "mclust": "MclustDA(X, y %% 2, G=1:9, verbose=FALSE)"
        }

    def classifier_with_unlabelled_rows(self):
        few = np.where(np.arange(1, len(self.y) + 1) % 20 == 0, self.y, -1)
        model = GaussianMixtureClassifier(1, covariance_type="full", unlabelled=-1, random_state=0)
        return lambda: model.fit(self.X, few), {
            "mclust": 'MclustSSC(X, few, modelNames="VVV", verbose=FALSE)'
        }

    def partial_fit(self):
        """scikit-learn's nearest thing is one warm iteration on the batch."""

        def step(rival):
            rival.summarize(_tensor(self.X))
            rival.from_summaries()

        model, rival = self._new().partial_fit(self.X), sklearn.mixture.GaussianMixture(self.k)
        rival.set_params(warm_start=True, max_iter=1).fit(self.X)
        return lambda: model.partial_fit(self.X), {
            "scikit-learn": lambda: rival.fit(self.X),
            "pomegranate": lambda: step(self._pomegranate(started=True)),
        }

    def bic(self):
        return lambda: self.model.bic(self.X), {"scikit-learn": lambda: self.rival.bic(self.X)}

    def is_outlier(self):
        return lambda: self.model.is_outlier(self.X), {
            "scikit-learn": lambda: self.rival.score_samples(self.X) < -20
        }

    def impute(self):
        X = np.where(np.arange(self.X.shape[1]) == 0, np.nan, self.X)
        given = np.arange(1, X.shape[1])
        return lambda: self.model.impute(X), {"gmr": lambda: self._gmr().predict(given, X[:, 1:])}

    def sample(self):
        return lambda: self.model.sample(len(self.X)), {
            "scikit-learn": lambda: self.rival.sample(len(self.X)),
            "mclust": 'sim("VVV", fit$parameters, nrow(X))',
        }

    def conditional(self):
        return lambda: self.model.conditional({0: 0.5}), {
            "gmr": lambda: self._gmr().condition([0], [0.5])
        }

    def cdf(self):
        return lambda: self.one_column.cdf(self.X[:, 0]), {"mclust": "cdfMclust(one, X[, 1])"}

    def ppf(self):
        q = np.arange(1, 1000) / 1000
        return lambda: self.one_column.ppf(q), {"mclust": "quantileMclust(one, 1:999 / 1000)"}

    def bootstrap_of_40(self):
        return lambda: gaussmix.bootstrap(self.model, self.X, 40), {
            "mclust": "MclustBootstrap(fit, nboot=40, verbose=FALSE)"
        }

    def test_of_1_against_2(self):
        model = GaussianMixture(random_state=0).fit(self.X)
        return lambda: gaussmix.likelihood_ratio_test(model, self.X, 19), {
            "mclust": 'mclustBootstrapLRT(X, "VVV", 19, maxG=1, verbose=FALSE)'
        }

    def save_and_load(self):
        def ours():
            self.model.save(path)
            gaussmix.load(path)

        def theirs():
            path.write_bytes(pickle.dumps(self.rival))
            pickle.loads(path.read_bytes())

        path = self.folder / "model.json"
        return ours, {"scikit-learn": theirs}

    def _new(self, **options):
        return GaussianMixture(self.k, random_state=0, **options)

    def _family(self, name):
        return lambda: self._new(covariance_type=name).fit(self.X), {
            "mclust": f'Mclust(X, K, "{name}", verbose=FALSE)'
        }

    def _gmr(self):
        from gmr import GMM

        return GMM(self.k, self.model.weights_, self.model.means_, self.model.covariances_)

    def _pomegranate(self, kind="full", started=False):
        from pomegranate.distributions import Normal
        from pomegranate.gmm import GeneralMixtureModel

        pairs = zip(self.model.means_, compact(self.model.covariances_, kind), strict=True)
        starts = [map(_tensor, pair) if started else () for pair in pairs]
        parts = [Normal(*start, covariance_type=kind) for start in starts]
        return GeneralMixtureModel(parts, random_state=0)


def _tensor(values):
    import torch

    return torch.tensor(values, dtype=torch.float32)


def _masked(X):
    import torch

    return torch.masked.MaskedTensor(_tensor(X), torch.tensor(~np.isnan(X)))


def peer_seconds(name, job, jobs):
    """None for a peer that is not installed."""
    if name == "mclust":
        return mclust_seconds(R_SETUP.format(folder=jobs.folder.as_posix(), k=jobs.k), job)
    if name == "scikit-learn" or importlib.util.find_spec(name):
        return timed_peer(job)[0]
    return None


def compare(jobs, feature):
    ours, peers = getattr(jobs, feature)()
    ours()  # Loads and compiles.
    mine, theirs = seconds(ours), {name: peer_seconds(name, peers[name], jobs) for name in peers}
    if not (found := [(time, name) for name, time in theirs.items() if time]):
        return ms(mine), "", ""
    time, name = min(found)
    return ms(mine), f"{ms(time)} {name}", times(time / mine)


def main():
    columns = [
        title for n, d, k in SIZES for title in (f"{n:,} × {d}, K = {k}", "fastest peer", "ratio")
    ]
    heading("Milliseconds", "feature", *columns)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        tables = [Jobs(*size, Path(at)) for size, at in zip(SIZES, (small, large), strict=True)]
        for feature in (name for name in vars(Jobs) if not name.startswith("_")):
            cells = [cell for jobs in tables for cell in compare(jobs, feature)]
            row(feature.replace("_", " "), *cells)
