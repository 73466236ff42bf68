"""How hard a class of losses is to tune: the paper's orders, explicit bounds, and a planner.

A *bound* is a number with a full proof in docs/proofs/guarantees.md. An *order* is an O(·) or Ω(·) expression from
the paper; its constant is unknown, so it is not a number and cannot enter a certificate.
"""

from certune.theory._bounds import cell_bound, deviation, instances_needed, log_growth, pdim_bound
from certune.theory._constructions import best_construction, boundaries_construction, pieces_construction
from certune.theory._degree_construction import degree_construction
from certune.theory._orders import (
    Order,
    Term,
    cell_order,
    order,
    projection_orders,
    related_orders,
    sample_order,
)
from certune.theory._planner import Forecast, Plan, forecast, plan
from certune.theory._ridge_construction import ridge_construction
from certune.theory._shattering import shatter
from certune.theory._structures import (
    AffineTests,
    Algorithm,
    BoxedRidge,
    CostSensitiveSVM,
    ElasticNet,
    FormulaFamily,
    GroupLasso,
    Lifted,
    Piecewise,
    PolynomialTests,
    RationalPath,
    Ridge,
    Structure,
    TrainingLoss,
    ValidationLoss,
)
from certune.theory._tracing import trace

__all__ = [
    "AffineTests",
    "Algorithm",
    "BoxedRidge",
    "CostSensitiveSVM",
    "ElasticNet",
    "Forecast",
    "FormulaFamily",
    "GroupLasso",
    "Lifted",
    "Order",
    "Piecewise",
    "Plan",
    "PolynomialTests",
    "RationalPath",
    "Ridge",
    "Structure",
    "Term",
    "TrainingLoss",
    "ValidationLoss",
    "best_construction",
    "boundaries_construction",
    "cell_bound",
    "cell_order",
    "degree_construction",
    "deviation",
    "forecast",
    "instances_needed",
    "log_growth",
    "order",
    "pdim_bound",
    "pieces_construction",
    "plan",
    "projection_orders",
    "related_orders",
    "ridge_construction",
    "sample_order",
    "shatter",
    "trace",
]
