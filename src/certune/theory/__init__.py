"""How hard a class of losses is to tune: the paper's orders, explicit bounds, and a planner.

A *bound* is a number with a full proof in docs/guarantees.md. An *order* is an O(·) or Ω(·) expression from
the paper; its constant is unknown, so it is not a number and cannot enter a certificate.
"""

from certune.theory._bounds import Deviation, cell_bound, deviation, instances_needed, log_growth, pdim_bound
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
from certune.theory._structures import (
    AffineTests,
    Algorithm,
    CostSensitiveSVM,
    FormulaFamily,
    GroupLasso,
    Lifted,
    Piecewise,
    PolynomialTests,
    Ridge,
    Structure,
    TrainingLoss,
    ValidationLoss,
)

__all__ = [
    "AffineTests",
    "Algorithm",
    "CostSensitiveSVM",
    "Deviation",
    "Forecast",
    "FormulaFamily",
    "GroupLasso",
    "Lifted",
    "Order",
    "Piecewise",
    "Plan",
    "PolynomialTests",
    "Ridge",
    "Structure",
    "Term",
    "TrainingLoss",
    "ValidationLoss",
    "cell_bound",
    "cell_order",
    "deviation",
    "forecast",
    "instances_needed",
    "log_growth",
    "order",
    "pdim_bound",
    "plan",
    "projection_orders",
    "related_orders",
    "sample_order",
]
