"""`fit` and `predict` on a large file, a folder or a pattern: one part in memory at a time."""

from gaussmix.cli.large.predicting import write_results
from gaussmix.cli.large.source import source_of
from gaussmix.cli.large.training import Training, open_training

__all__ = ["Training", "open_training", "source_of", "write_results"]
