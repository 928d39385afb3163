"""A mixture for each class. fit.py tells the story."""
