"""The compiled kernels, and the numerical methods around them. They see arrays, and no tables."""
