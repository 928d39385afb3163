"""The iteration loop, its acceleration, and the search for the best optimum."""
