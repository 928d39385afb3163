"""Specifications: the options of each kind of model, and the way from them and rows to a value.

The command line uses them as they are. An estimator is one with scikit-learn's interface added.
"""
