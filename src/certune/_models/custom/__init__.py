"""A function, a program or a CVXPY problem of the user's as something to tune."""
