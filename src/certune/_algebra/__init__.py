"""Exact real algebra on python-flint: algebraic numbers and Lazard's cylindrical decomposition.

Variables are known by their index in a ring. Decompositions project from the highest index down.
"""
