"""A prior steadies a proportion that few rows support: (heads + a) / (tosses + 2a)."""

import matplotlib.pyplot as plt
import numpy as np

from gaussmix import GaussianMixture

TRUTH = 0.6
rng = np.random.default_rng(1)
heads = rng.random(100) < TRUTH
readings = rng.normal(20.0 * heads)[:, None]  # near 20 for heads, and near 0 for tails

# The two components are known, so only their weights are learned.
known = {
    "means_init": [[0], [20]],
    "precisions_init": [[[1]], [[1]]],
    "fixed": ["means", "covariances"],
}
tosses = np.arange(2, 101)
estimates = {
    prior: [
        GaussianMixture(2, weight_prior=prior, **known).fit(readings[:n]).weights_[1]
        for n in tosses
    ]
    for prior in (0, 5)
}

figure, ax = plt.subplots(figsize=(7.2, 4), layout="constrained")
for prior, shares in estimates.items():
    print(f"weight_prior={prior}: {shares[0]:.2f} after 2 tosses, {shares[-1]:.2f} after 100")
    ax.plot(tosses, shares, label=f"weight_prior={prior}")
ax.axhline(TRUTH, color="black", linestyle="--", linewidth=1, label="truth")
ax.set(xlabel="tosses", ylabel="estimated share of heads")
ax.legend()
plt.show()
