"""A pytest plugin that runs scikit-learn's own mixture tests on our classes."""

import pytest
import sklearn.mixture

import gaussmix
from tests.conftest import pytest_runtest_call  # noqa: F401 (It seeds each test.)

OURS = gaussmix.GaussianMixture, gaussmix.BayesianGaussianMixture
sklearn.mixture.GaussianMixture, sklearn.mixture.BayesianGaussianMixture = OURS

PRIVATE = {
    "test_compare_covar_type",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters",
    "test_gaussian_mixture_precisions_init",
}
ARRAY_API = {
    "test_gaussian_mixture_array_api_compliance",
    "test_gaussian_mixture_raises_where_array_api_not_implemented",
}


def pytest_collection_modifyitems(items):
    for item in items:
        name = item.originalname
        if name in PRIVATE:
            item.add_marker(pytest.mark.skip(reason="calls private methods"))
        elif name in ARRAY_API:
            item.add_marker(pytest.mark.skip(reason="needs scikit-learn's array API dispatch"))
