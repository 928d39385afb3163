"""Cluster people by height and weight, and see how well the clusters tell their sex."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import train_test_split

from gaussmix import GaussianMixture, match_labels, plot

X = pd.read_csv(Path(__file__).with_name("height_weight.csv"))
y = X.pop("Sex").map({0: "female", 1: "male"})
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=0.6, random_state=0)

model = GaussianMixture(2, random_state=0).fit(X_train)

# The training rows alone decide which cluster stands for which sex.
clusters = model.predict(X_train)
sex_of = dict(zip(clusters, match_labels(y_train, clusters), strict=True))
train_right = (y_train == [sex_of[k] for k in clusters]).sum()
test_right = (y_test == [sex_of[k] for k in model.predict(X_test)]).sum()
print(f"right: {train_right} of {len(y_train)} train, {test_right} of {len(y_test)} test")

plot.decision_regions(model, X_train, y_train, test=(X_test, y_test))
plt.show()
