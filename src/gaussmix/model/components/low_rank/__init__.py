"""Gaussians with a few directions of their own, and a diagonal residual that they share."""
