"""How sure a fit is: the bootstrap and the test of its size."""
