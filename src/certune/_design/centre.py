"""One least-squares fit to all instances, which a penalty may shrink towards."""

from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._data.batch import centred
from certune._data.dataset import Dataset
from certune._design.design import Design
from certune._design.scales import averaging
from certune._memory import check_memory

_WIDEST_DIRECT_FIT = 500


def pooled_centre(design: Design, data: Dataset, intercept: bool) -> Floats:
    return (_direct_fit if design.width <= _WIDEST_DIRECT_FIT else _iterative_fit)(design, data, intercept)


def _direct_fit(design: Design, data: Dataset, intercept: bool) -> Floats:
    """Least squares over all rows, with an intercept for each instance; the shortest fit if there are several."""
    triangle: Any = np.empty((0, design.width + 1))
    for chunk in data.chunks(design.width):
        rows = design.rows(chunk, chunk.training())
        table = np.column_stack([rows.features, rows.target])
        table = (centred(rows, table) if intercept else table) * np.sqrt(rows.weight)[:, None]
        triangle = np.linalg.qr(np.vstack([triangle, table]), mode="r")
    matrix, target = triangle[:, :-1], triangle[:, -1]
    lengths = np.linalg.norm(matrix, axis=0)
    lengths[lengths == 0] = 1
    fit: Floats = np.linalg.lstsq(matrix / lengths, target, rcond=1e-9)[0] / lengths
    return fit


def _iterative_fit(design: Design, data: Dataset, intercept: bool) -> Floats:
    """The same problem by LSMR, which needs no d × d matrix. Any centre that is fixed beforehand is valid."""
    from scipy.sparse.linalg import LinearOperator, lsmr

    as_sparse = design.is_sparse(data.features)
    if not as_sparse:
        check_memory(8 * int(data.counts.sum()) * design.width, "the pooled fit", "Shrink to zero instead.")
    rows = design.rows(data, data.training(), as_sparse=as_sparse)
    root, means = np.sqrt(rows.weight), averaging(rows)

    def levelled(values: Floats) -> Any:
        return root * (values - intercept * (means @ values)[rows.problem])

    def transposed(values: Floats) -> Any:
        return rows.features.T @ (root * levelled(values / root))

    operator = LinearOperator(
        rows.features.shape, lambda theta: levelled(rows.features @ theta), transposed, dtype=float
    )
    fit: Floats = lsmr(operator, levelled(rows.target), atol=1e-8, btol=1e-8, maxiter=200)[0]
    return fit
