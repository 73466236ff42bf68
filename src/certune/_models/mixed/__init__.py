"""The hierarchical model: a learned prior for each instance's coefficients."""
