"""Choosing an algorithm for each instance, from its features."""
