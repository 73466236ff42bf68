"""Tune many hyperparameters across many related problems, with a certificate."""
