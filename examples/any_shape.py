"""Clusters that no single Gaussian describes: rings, skewed groups and a table with categories."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gaussmix import MixtureClustering, plot

rng = np.random.default_rng(0)
radius, angle = rng.normal(rng.choice([1, 3], 900), 0.15), rng.uniform(0, 2 * np.pi, 900)
rings = pd.DataFrame({"x": radius * np.cos(angle), "y": radius * np.sin(angle)})
amounts = pd.DataFrame({"amount": rng.lognormal(rng.choice([0, 1.8], 1500), 0.35)})
customers = pd.read_csv(Path(__file__).with_name("customers.csv"))

models = [MixtureClustering(random_state=0).fit(table) for table in (rings, amounts, customers)]
print(models[2].summary())

_, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
plot.clusters(models[0], rings, ax=axes[0, 0]).set_title("Rings")
plot.tree(models[0], ax=axes[0, 1]).set_title("Their components, joined")
plot.histogram(models[1], amounts, ax=axes[1, 0]).set_title("Skew")
plot.clusters(models[2], customers, columns=["age", "channel"], ax=axes[1, 1])
axes[1, 1].set_title("A mixed table")
plt.show()
