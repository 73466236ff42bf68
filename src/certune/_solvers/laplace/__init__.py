"""Mixed models with several factors, by Laplace's approximation. It is exact for the Gaussian family."""
