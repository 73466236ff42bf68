"""The loss over many instances, and the search for its minimum."""
