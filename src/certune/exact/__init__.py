"""The paper's framework, run exactly: formulas, sign cells, nested profiles, and a user's own problem.

No decision here rests on floating point or on sampling. docs/exact.md is the manual.
"""

from certune._algebra.budget import Budget, BudgetError
from certune.exact._branches import Branches
from certune.exact._cells import (
    ProfileCell,
    Projection,
    SignCell,
    SignCells,
    nested_profile,
    nested_projection,
    sign_cells,
)
from certune.exact._certificate import Certificate, Statement
from certune.exact._expression import Expression
from certune.exact._formula import Cell, Formula, Region, decide
from certune.exact._landscape import Landscape, Piece
from certune.exact._minimize import Minimum
from certune.exact._piecewise import Piecewise
from certune.exact._problem import Guarantee, Labelings, Problem
from certune.exact._real import Real
from certune.exact._solver import NoMinimiserError
from certune.exact._syntax import variables

__all__ = [
    "Branches",
    "Budget",
    "BudgetError",
    "Cell",
    "Certificate",
    "Expression",
    "Formula",
    "Guarantee",
    "Labelings",
    "Landscape",
    "Minimum",
    "NoMinimiserError",
    "Piece",
    "Piecewise",
    "Problem",
    "ProfileCell",
    "Projection",
    "Real",
    "Region",
    "SignCell",
    "SignCells",
    "Statement",
    "decide",
    "nested_profile",
    "nested_projection",
    "sign_cells",
    "variables",
]
