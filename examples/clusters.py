"""Find the number and the shapes of the clusters."""

import matplotlib.pyplot as plt

from gaussmix import GaussianMixture, GaussianMixtureSearch, plot

source = GaussianMixture.from_parameters(
    weights=[0.4, 0.3, 0.2, 0.1],
    means=[[0, 0], [4.5, 3.5], [6, -1.5], [-1, 4.5]],
    covariances=[
        [[2.4, 1.2], [1.2, 1.1]],
        [[1.4, -0.7], [-0.7, 0.8]],
        [[0.6, 0.3], [0.3, 1.0]],
        [[0.3, 0.0], [0.0, 0.2]],
    ],
    random_state=0,
)
X, _ = source.sample(1000)

search = GaussianMixtureSearch(random_state=0).fit(X)
print(search.summary())

plot.overview(search, X, figure=plt.figure())
plt.show()
