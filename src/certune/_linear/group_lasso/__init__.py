"""The weighted group lasso."""
