"""Where EM begins: k-means, split and merge, or what the user gave."""
