"""Fits with a job of their own: variational, classes and regression."""
