"""What a fit says of its rows, and how sure it is: profiles, resamples and the test of size."""
