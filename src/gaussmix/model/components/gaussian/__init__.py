"""Gaussian components with full or diagonal covariances."""
