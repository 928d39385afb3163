"""Plain EM in three dimensions, one iteration at a time."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from gaussmix import GaussianMixture, plot

X = pd.read_csv(Path(__file__).with_name("em3d.csv")).drop(columns="label")

# With a full start, a numeric reg_covar and no acceleration, a fit is textbook EM.
textbook = {
    "weights_init": [0.5, 0.5],
    "means_init": np.array([X.min(), X.max()]),
    "precisions_init": [np.eye(3), np.eye(3)],
    "reg_covar": 0,
    "accelerate": False,
}
model = GaussianMixture(2, max_iter=1, warm_start=True, **textbook)
means = [textbook["means_init"]]
for step in range(1, 11):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means.append(model.fit(X).means_)
    print(f"{step:2}: log-likelihood {len(X) * model.score(X):.4f}, weights {model.weights_}")

figure = plt.figure(figsize=(11, 4.8), layout="constrained")
left, right = figure.add_gridspec(1, 2, width_ratios=[1.6, 1])
ax = plot.scatter3d(model, X, ax=figure.add_subplot(left, projection="3d"))
for path in np.transpose(means, (1, 2, 0)):
    ax.plot(*path, "o-", color="black", markersize=4, linewidth=1, zorder=5)
ax.set_title("the means' paths from the corners")
plot.convergence(GaussianMixture(2, tol=1e-7, **textbook).fit(X), ax=figure.add_subplot(right))
plt.show()
