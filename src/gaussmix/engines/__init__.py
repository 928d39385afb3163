"""Engines turn rows and parameters into statistics or scores. Only they see a row."""
