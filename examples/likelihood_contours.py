"""The log-density of a fitted mixture, and one column of it."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from gaussmix import GaussianMixture, plot

X = pd.read_csv(Path(__file__).with_name("two_blobs.csv")).drop(columns="label")

model = GaussianMixture(2, random_state=0).fit(X)
print(f"log-likelihood {len(X) * model.score(X):.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot.density(model, X, ax=left)
plot.histogram(model, X, ax=right)
plt.show()
