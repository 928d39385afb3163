"""The scikit-learn classes: they validate, call `fitting` and expose attributes."""
