"""Given three components for two clusters, EM splits one and a Dirichlet process does not."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from gaussmix import BayesianGaussianMixture, GaussianMixture, plot

X = pd.read_csv(Path(__file__).with_name("two_blobs.csv")).drop(columns="label")

models = {
    "EM": GaussianMixture(3, random_state=0),
    "Dirichlet process": BayesianGaussianMixture(3, weight_concentration_prior=0.1, random_state=0),
}
figure, panels = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for (name, model), ax in zip(models.items(), panels, strict=True):
    print(f"{name}: weights {model.fit(X).weights_.round(3)}")
    plot.clusters(model, X, ax=ax).set_title(name)
plt.show()
