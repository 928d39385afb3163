"""The four covariance types, compared by error and by BIC on two tilted clusters."""

import matplotlib.pyplot as plt

from gaussmix import GaussianMixture, plot

source = GaussianMixture.from_parameters(
    weights=[0.6, 0.4],
    means=[[0, 0], [-1.5, 3]],
    covariances=[[[4, 3], [3, 3]], [[3, 0.6], [0.6, 0.5]]],
    random_state=0,
)
X, y = source.sample(800)

kinds = "spherical", "diag", "tied", "full"
models = [GaussianMixture(2, covariance_type=kind, random_state=0).fit(X) for kind in kinds]

figure, panels = plt.subplot_mosaic(
    [kinds, ["scores"] * 4], figsize=(11, 5.4), layout="constrained"
)
for kind, model in zip(kinds, models, strict=True):
    print(f"{kind}: BIC {model.bic(X):.1f}")
    ax = plot.clusters(model, X, y, ax=panels[kind])
    ax.set(title=kind, aspect="equal", xlim=(-8, 8), ylim=(-6, 7))
    ax.get_legend().remove()
plot.covariance_types(models, X, y, ax=panels["scores"])
plt.show()
