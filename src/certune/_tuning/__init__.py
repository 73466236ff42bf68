"""`tune`, its baselines, and its result."""
