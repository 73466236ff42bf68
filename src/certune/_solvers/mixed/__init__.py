"""The mixed model's fits, its marginal likelihood, and the descent on its validation loss."""
