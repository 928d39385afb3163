"""The other Python packages with their own default settings, behind scikit-learn's methods."""

import importlib.util
import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np


def tgmm(X, k, kind, seed):
    from tgmm import GaussianMixture

    model = GaussianMixture(k, covariance_type=kind.replace("tied", "tied_full"), random_state=seed)
    model.fit(X)
    return model.predict, model.score_samples


def torchgmm(X, k, kind, seed):
    import torch
    from torchgmm.bayes import GaussianMixture

    for name in ("torchgmm", "pytorch_lightning"):
        logging.getLogger(name).setLevel(logging.ERROR)
    torch.manual_seed(seed)
    model = GaussianMixture(k, covariance_type=kind, trainer_params={"enable_progress_bar": False})
    model.fit(X)
    return model.predict, lambda rows: -model.score_samples(rows)


def pomegranate(X, k, kind, seed):
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    parts = [Normal(covariance_type=kind) for _ in range(k)]
    model = GeneralMixtureModel(parts, random_state=seed).fit(X)
    return model.predict, model.log_probability


@dataclass
class Rival:
    """It computes in float32, as each of these packages does by default."""

    package: Any
    n_components: int
    covariance_type: str
    random_state: int

    def fit(self, X):
        settings = self.n_components, self.covariance_type, self.random_state
        self._predict, self._score_samples = self.package(self._rows(X), *settings)
        return self

    def fit_predict(self, X):
        return np.asarray(self.fit(X)._predict(self._rows(X))).ravel()

    def score_samples(self, X):
        return np.asarray(self._score_samples(self._rows(X)), float).ravel()

    def _rows(self, X):
        return importlib.import_module("torch").from_numpy(np.ascontiguousarray(X, np.float32))


def installed():
    """Stand-ins for the class `GaussianMixture`, by the name of their package."""
    # gmmx is left out: it hangs on wide, full covariances.
    packages = [f for f in (torchgmm, pomegranate, tgmm) if importlib.util.find_spec(f.__name__)]
    return {package.__name__: partial(Rival, package) for package in packages}
