"""The cost-sensitive support vector machine."""
