"""Linear models with a penalty for each hyperparameter, and their baselines."""
