"""Tables and arrays become instances, their splits, and batches of numbers."""
