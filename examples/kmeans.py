"""EM against k-means on the same rows. k-means assumes round clusters of one size."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.cluster import KMeans

from gaussmix import GaussianMixture, match_labels, plot

table = pd.read_csv(Path(__file__).with_name("two_blobs.csv"))
X, y = table[["x1", "x2"]].to_numpy(), table["label"].to_numpy()

# k-means draws the borders of a mixture with equal weights and one spherical variance.
kmeans = KMeans(2, n_init=10, random_state=0).fit(X)
variances = [kmeans.inertia_ / X.size] * 2
models = {
    "k-means": GaussianMixture.from_parameters(
        [0.5, 0.5], kmeans.cluster_centers_, variances, "spherical"
    ),
    "EM": GaussianMixture(2, random_state=0).fit(X),
}
figure, panels = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
wrong = {}
for (name, model), ax in zip(models.items(), panels, strict=True):
    wrong[name] = (match_labels(y, model.predict(X)) != y).sum()
    print(f"{name}: {wrong[name]} of {len(y)} rows wrong")
    plot.decision_regions(model, X, y, names=["x1", "x2"], ax=ax).set_title(name)
plt.show()
