"""Three clusters of irises from each of the six pairs of measurements."""

from itertools import combinations

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from gaussmix import GaussianMixture, match_labels, plot

iris = load_iris(as_frame=True)
species = iris.target_names[iris.target]

figure, panels = plt.subplots(3, 2, figsize=(11, 9), layout="constrained")
accuracies = {}
for pair, ax in zip(combinations(iris.data, 2), panels.flat, strict=True):
    X = iris.data[list(pair)]
    model = GaussianMixture(3, random_state=0).fit(X)
    accuracies[pair] = (match_labels(species, model.predict(X)) == species).mean()
    print(f"{' and '.join(pair)}: {accuracies[pair]:.1%} right")
    plot.clusters(model, X, species, ax=ax)
plt.show()
