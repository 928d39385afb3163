"""The variational mixture, which finds its own number of clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix._files import StrPath
from gaussmix.estimators.gaussian import ConditionableMixture
from gaussmix.estimators.scikit_learn import PEERS
from gaussmix.fitting.specs.variational import VariationalSpec
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.fitted import FittedMixture, Posterior


@PEERS[1].register
@dataclass(eq=False, repr=False)
class BayesianGaussianMixture(ConditionableMixture, VariationalSpec):
    """A Gaussian mixture by variational inference. It stands in for scikit-learn's class.

    Components that the data do not support are emptied, but keep their slots. Scores and samples
    come from the Gaussian mixture of the fitted attributes; `predict_proba` is variational.
    From `init_labels`, no component is merged, split or moved.

    Parameters
    ----------
    n_components : int
        The most clusters to allow.
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float, optional
        Stop when the total bound changes by less than this. The default is `GaussianMixture`'s.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, optional
        1 / n_components by default. Larger values favour more clusters.
    mean_precision_prior : float, optional
        By default a typical cluster's variance over the whole table's.
    mean_prior : array of shape (d,), optional
        The table's mean by default.
    degrees_of_freedom_prior : float, optional
        2 (d + 1) by default, or d for one component.
    covariance_prior : array shaped like one component's covariance, optional
        By default a typical cluster's covariance times the degrees of freedom.
    reg_covar, max_iter, n_init, init_params, random_state, warm_start, verbose, verbose_interval
        As in `GaussianMixture`.
    accelerate, weights_are, n_jobs, device
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_, model_
        As in `GaussianMixture`.
    lower_bound_, lower_bounds_
        The variational bound, summed over the rows, without its constant terms.
    weight_concentration_ : array of shape (K,), or a pair of them for the Dirichlet process
    mean_precision_ : array of shape (K,)
    degrees_of_freedom_ : array of shape (K,), or a float for "tied"
    weight_concentration_prior_, mean_precision_prior_, mean_prior_, degrees_of_freedom_prior_
        The priors used.
    covariance_prior_
        The prior used.
    """

    def save(self, path: StrPath) -> None:
        """As `GaussianMixture.save`."""
        if self.model_.prior is None:
            raise ValueError("Attributes that were set by hand have no prior to save with them.")
        super().save(path)

    def _resumable(self) -> Any:
        """Attributes that were set by hand have no posterior to carry on from."""
        return super()._resumable() if self._prior and self._moments else None

    def _posterior(self) -> Posterior | None:
        if "mean_precision_" not in vars(self):  # Only the components were set, by hand.
            return None
        arrays = self.weight_concentration_, self.mean_precision_, self.degrees_of_freedom_
        return Posterior(*(np.array(each, float) for each in arrays))

    def _adopt(self, model: FittedMixture) -> None:
        if (prior := model.prior) is None or model.posterior is None:
            raise ValueError("This model is not variational: GaussianMixture takes it.")
        super()._adopt(model)
        concentration, self.mean_precision_, freedom = map(np.array, model.posterior)
        self.weight_concentration_ = tuple(concentration) if prior.stick_breaking else concentration
        self.degrees_of_freedom_ = freedom[()]  # a scalar if tied
        self.weight_concentration_prior_ = prior.concentration
        self.mean_prior_, self.mean_precision_prior_ = prior.mean, prior.mean_precision
        self.degrees_of_freedom_prior_ = prior.degrees_of_freedom
        scatter = layouts.to_public(prior.scatter[None], model.covariance_type)
        self.covariance_prior_ = scatter if model.covariance_type == "tied" else scatter[0]
