"""What `tune` takes: penalised models, the mixed model, and a user's own function or program."""
