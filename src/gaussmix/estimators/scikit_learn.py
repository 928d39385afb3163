"""For code that expects scikit-learn's own mixtures: their private methods, and a real one."""

import functools
from typing import Any

import numpy as np
import sklearn.mixture
from scipy.special import logsumexp
from sklearn.base import BaseEstimator

from gaussmix.engines import queries
from gaussmix.estimators.adapter import Adapter
from gaussmix.estimators.validation.columns import named_like, share_columns
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named, layouts_of
from gaussmix.model.statistics import Array

PEERS = sklearn.mixture.GaussianMixture, sklearn.mixture.BayesianGaussianMixture
_STEPS = frozenset(
    name
    for peer in PEERS
    for name in set(dir(peer)) - set(dir(BaseEstimator))
    if name.startswith("_") and callable(getattr(peer, name))
)
_LIBRARIES = "gaussmix", "sklearn"
_NARROWEST = {"EII": "spherical", "VII": "spherical", "EEE": "tied"}


class StandIn(Adapter):
    """The private methods take and give what scikit-learn's do."""

    def to_sklearn(self) -> Any:
        """The same density as a fitted `sklearn.mixture.GaussianMixture`, for ONNX and the like.

        Its `score_samples` equals ours. Any noise is its last component, which its `predict` can
        choose. It takes no blanks, and for a variational fit its probabilities are the density's.
        """
        model = self.model_
        density, name = model.density, _NARROWEST.get(model.covariance_type, model.covariance_type)
        if model.noise is not None or name not in ("spherical", "tied"):
            name = "diag" if isinstance(density, Mixture) and density.shape[1] == 1 else "full"
        peer = PEERS[0](len(density.weights), covariance_type=name)
        vars(peer).update(attributes(density.dense() if name == "full" else density, name))
        peer.converged_, peer.lower_bound_ = model.converged, model.lower_bound
        peer.n_iter_, peer.lower_bounds_ = len(model.lower_bounds), list(model.lower_bounds)
        share_columns(self, peer)
        return peer

    def _estimate_log_weights(self, xp: Any = None) -> Array:
        return self.model_.log_weights

    def _estimate_log_prob(self, X: Any, xp: Any = None) -> Array:
        return self._ask(queries.component_log_densities, self._named(X))

    def _estimate_weighted_log_prob(self, X: Any, xp: Any = None) -> Array:
        return self._estimate_log_prob(X) + self._estimate_log_weights()

    def _estimate_log_prob_resp(self, X: Any, xp: Any = None) -> tuple[Array, Array]:
        scores = self._estimate_weighted_log_prob(X)
        totals = logsumexp(scores, axis=1)
        is_noisy = self.model_.noise is not None
        densities = self._ask(queries.score_samples, self._named(X)) if is_noisy else totals
        return densities, scores - totals[:, None]

    def _e_step(self, X: Any, xp: Any = None) -> tuple[float, Array]:
        densities, log_responsibilities = self._estimate_log_prob_resp(X)
        return densities.mean(), log_responsibilities

    def _named(self, X: Any) -> Any:
        """There, these methods take bare arrays whatever the model was fitted to."""
        is_bare = isinstance(X, np.ndarray) and X.shape[1:] == (self.model_.n_columns,)
        return named_like(self, X) if is_bare else X

    def _refuse_overridden_steps(self) -> None:
        if names := _overridden(type(self)) or _STEPS.intersection(vars(self)):  # type: ignore[arg-type]
            raise TypeError(
                f"{type(self).__name__} overrides {', '.join(sorted(names))}, which gaussmix never "
                "calls, so the change would have no effect. See the parameters `fixed`, "
                "`weight_prior` and `covariance_type`, or derive it from scikit-learn's class."
            )


def attributes(components: Mixture, covariance_type: str) -> dict[str, Array]:
    """Under scikit-learn's names, and in its shapes."""
    arrays = layouts_of(covariance_type).attributes(components, covariance_type)
    if (factors := arrays.get("precisions_cholesky")) is not None:
        is_dense = factors.ndim == 3 or kind_named(covariance_type).has_correlations
        arrays["precisions"] = factors @ factors.mT if is_dense else factors**2
    return {f"{name}_": array for name, array in arrays.items()}


@functools.cache
def _overridden(kind: type) -> frozenset[str]:
    others = (base for base in kind.__mro__ if base.__module__.split(".")[0] not in _LIBRARIES)
    return _STEPS.intersection(name for base in others for name in vars(base))
