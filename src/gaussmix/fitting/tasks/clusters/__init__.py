"""The clusters of a table as it comes. fit.py tells the story."""
