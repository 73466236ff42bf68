"""The models: for each, its solver and its hypergradient."""
