"""Certified global search: branch and bound over the box, on the models' minorants."""
