"""Measure a Python function as a Goldberg–Jerrum algorithm (Definitions 8 and 9, Theorem A.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from certune.theory._bounds import pdim_bound
from certune.theory._checks import whole_number
from certune.theory._structures import Algorithm


@dataclass(frozen=True)
class Trace:
    """What a function computes over all its branches.

    `predicates` are its distinct tests that involve α, with one `>= tau` for each loss that it returns.
    `structure` goes to `order`, `plan` and `deviation`.
    """

    degree: int
    predicates: tuple[str, ...]
    branches: int
    structure: Algorithm
    pdim_bound: int


def trace(
    function: Callable[..., Any], *, hyperparameters: int, data: int = 0, max_branches: int = 1_000
) -> Trace:
    """Run `function(alpha, data)` on symbols over all its branches, and bound the class of its losses.

    `alpha` and `data` are tuples of these lengths; `data` is the numbers that make up an instance. The bound
    then covers every instance. With `data=0` the call is `function(alpha)`, and the bound covers only
    instances whose functions have no higher degree and no more predicates than this one.

    The function may use + − × ÷, whole powers and comparisons, and so `abs`, `min`, `max` and `sorted`.
    The bound is about real arithmetic, at the inputs where it does not divide by zero.
    """
    from certune.theory._branches import Explorer

    hyperparameters = whole_number("hyperparameters", hyperparameters)
    explorer = Explorer(
        hyperparameters, whole_number("data", data, 0), whole_number("max_branches", max_branches)
    )
    explorer.explore(function)
    predicates = tuple(explorer.predicates)
    structure = Algorithm(hyperparameters, predicates=max(len(predicates), 1), degree=explorer.degree)
    return Trace(explorer.degree, predicates, explorer.branches, structure, pdim_bound(structure))
