"""The paper's framework, run exactly: formulas, sign cells, nested profiles, and a user's own problem.

No decision here rests on floating point or on sampling. docs/reference/exact.md is the manual.
"""

from certune._algebra.budget import Budget, BudgetError
from certune.exact._branches import Branches
from certune.exact._cells import nested_profile, nested_projection, sign_cells
from certune.exact._certificate import Statement
from certune.exact._formula import Formula, Region, decide
from certune.exact._pieces import Pieces, pieces
from certune.exact._piecewise import Piecewise
from certune.exact._problem import Problem
from certune.exact._real import Real
from certune.exact._solver import NoMinimiserError
from certune.exact._syntax import variables

__all__ = [
    "Branches",
    "Budget",
    "BudgetError",
    "Formula",
    "NoMinimiserError",
    "Pieces",
    "Piecewise",
    "Problem",
    "Real",
    "Region",
    "Statement",
    "decide",
    "nested_profile",
    "nested_projection",
    "pieces",
    "sign_cells",
    "variables",
]
