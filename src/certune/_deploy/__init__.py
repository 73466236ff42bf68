"""Every instance's fitted model: predictions, intervals, updates and monitoring."""
