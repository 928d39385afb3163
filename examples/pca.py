"""Reduce 13 measurements of wines to two principal components, and cluster those."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gaussmix import GaussianMixture, match_labels, plot

X, cultivar = load_wine(return_X_y=True, as_frame=True)

pipeline = make_pipeline(StandardScaler(), PCA(2), GaussianMixture(3, random_state=0)).fit(X)
accuracy = (match_labels(cultivar, pipeline.predict(X)) == cultivar).mean()
print(f"{accuracy:.1%} of the wines are with their cultivar")

shares = pipeline["pca"].explained_variance_ratio_
names = [f"component {i}: {share:.0%} of the variance" for i, share in enumerate(shares, 1)]
plot.clusters(pipeline[-1], pipeline[:-1].transform(X), cultivar.rename("cultivar"), names=names)
plt.show()
