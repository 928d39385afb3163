import os
import re
import subprocess
import sys

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaussmix


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        gaussmix.GaussianMixture(),
        gaussmix.BayesianGaussianMixture(),
        gaussmix.GaussianMixtureSearch([1], ["full", "diag"]),
        gaussmix.GaussianMixtureClassifier(),
        gaussmix.GaussianMixtureRegressor(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_its_own_mixture_tests_pass_on_our_classes(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "--rootdir", tmp_path, "-c", os.devnull]
    command += ["-p", "tests.drop_in.swap_plugin", "--pyargs", "sklearn.mixture.tests"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 60
