"""How columns become features, what a target's family is, and how rows are grouped."""
