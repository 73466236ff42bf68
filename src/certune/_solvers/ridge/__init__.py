"""Multi-penalty ridge regression."""
