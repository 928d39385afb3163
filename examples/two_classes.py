"""Two classes of four clusters each: a mixture per class, and the classifier made of such."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.model_selection import train_test_split

from gaussmix import GaussianMixture, GaussianMixtureClassifier, plot

angles = np.arange(8) * np.pi / 4
ring = np.column_stack([np.cos(angles), np.sin(angles)]) * np.tile([[3.0], [1.7]], (4, 1))
X, blobs = make_blobs(2400, centers=ring, cluster_std=[0.6, 0.4] * 4, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, blobs % 2, test_size=400, random_state=0)

figure, panels = plt.subplot_mosaic(
    [[0, "both"], [1, "both"]], figsize=(12, 6), width_ratios=[1, 2.2], layout="constrained"
)
for label in (0, 1):
    rows = X_train[y_train == label]
    centres = KMeans(4, n_init=10, random_state=0).fit(rows).cluster_centers_
    mixture = GaussianMixture(4, means_init=centres).fit(rows)
    ax = plot.density(mixture, rows, ax=panels[label])
    ax.plot(*centres.T, "P", color="#e69f00", markeredgecolor="black", markersize=11)
    ax.set_title(f"class {label}; + k-means centres", size="medium")

# The classifier fits such a mixture to each class by itself, and picks its own starts.
classifier = GaussianMixtureClassifier(4, covariance_type="full", random_state=0)
classifier.fit(X_train, y_train)
print(f"right: {classifier.score(X_test, y_test):.1%} of the test rows")
plot.decision_regions(classifier, X_train, y_train, test=(X_test, y_test), ax=panels["both"])
plt.show()
