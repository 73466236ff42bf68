"""Orders: the paper's O(·) and Ω(·) expressions. Their constants are unknown, so none is a number."""

import math
from dataclasses import dataclass
from typing import Literal

from certune.theory import _structures as structures
from certune.theory._bounds import SMALLEST_EPSILON
from certune.theory._checks import probability, share_of_clip, whole_number

_EARLIER = "earlier work, as the paper states it"
_DERIVED = "the explicit bound's growth"


@dataclass(frozen=True)
class Term:
    """One term of an order. `size` evaluates it with constant 1, to compare it with its neighbours."""

    expression: str
    size: float


@dataclass(frozen=True)
class Order:
    """How `quantity` grows, up to an unknown constant. It cannot be converted to or compared with numbers."""

    quantity: str
    symbol: Literal["O", "Ω"]
    terms: tuple[Term, ...]
    source: str

    @property
    def dominant(self) -> Term:
        """The largest term at these sizes."""
        return max(self.terms, key=lambda term: term.size)

    def __str__(self) -> str:
        return f"{self.symbol}({' + '.join(term.expression for term in self.terms)})"


def order(structure: structures.Structure) -> Order:
    """The paper's upper order for the pseudo-dimension of this structure."""
    match structure:
        case structures.Ridge(p, d) | structures.BoxedRidge(p, d):
            # The corollary is for a box. Finitely many solutions fit in a large one, so the order covers both.
            return _order("Corollary E.2", {"p d² log d": p * d**2 * _log(d)})
        case structures.ElasticNet(p, d):
            return _order("Theorem A.1", {"p d": p * d})
        case structures.RationalPath():
            return order(structure.polynomial_tests)
        case structures.GroupLasso(p, d, int(groups)):
            # The paper has one group for each hyperparameter; its proof lifts one norm for each group.
            name, source = ("p", "Theorem 7.1") if groups == p else ("G", "Theorem 7.1, with G groups")
            return _order(source, {f"p (d + {name})² log {name}": p * (d + groups) ** 2 * _log(groups)})
        case structures.CostSensitiveSVM(p, d, n, m):
            terms = {
                "p (n + m)": p * (n + m),
                "p d² n": p * d**2 * n,
                "p d² log(d + m + 2)": p * d**2 * _log(d + m + 2),
            }
            return _order("Corollary E.1", terms)
        case structures.TrainingLoss(p, d, f):
            terms = {
                "p log T_f": p * _log(f.pieces),
                "p d log(M_f + d)": p * d * _log(f.boundaries + d),
                "p d log Δ_f": p * d * _log(f.degree),
            }
            return _order("Theorem 5.1", terms)
        case structures.ValidationLoss(p, d, f, g):
            total, degree = f.boundaries + g.boundaries + f.pieces + d, max(1, f.degree, g.degree)
            terms = {
                "p log(T_f T_g)": p * _log(f.pieces * g.pieces),
                "p d² log(2 + M_tot Δ_fg)": p * d**2 * _log(2 + total * degree),
            }
            return _order("Theorem 6.1", terms)
        case structures.FormulaFamily(p):
            a, b = _block_products(structure.blocks)
            terms = {
                "p log 2L": p * _log(2 * structure.branches),
                "p A_K log 2M": _times(p * a, _log(2 * structure.polynomials)),
                "p B_K log 2Δ": _times(p * b, _log(2 * structure.degree)),
            }
            return _order("Theorem 4.2", terms)
        case structures.Lifted():
            return Order("Pdim", "O", order(structure.formulas).terms, "Theorem 4.2, lifted as in 7.1")
        case structures.AffineTests(p, tests=tests):
            return _algorithm_order(p, 1, tests)
        case structures.PolynomialTests(p, tests=tests, degree=degree):
            return _algorithm_order(p, degree, tests)
        case structures.Algorithm(p, predicates=predicates, degree=degree):
            return _algorithm_order(p, degree, predicates)
    raise structures.not_a_structure(structure)


def related_orders(structure: structures.Structure) -> tuple[Order, ...]:
    """Orders to compare with `order`: the explicit bound's own, earlier ones, and the lower orders.

    The paper's lower orders are about the worst class of a complexity, so only `TrainingLoss` has any.
    """
    match structure:
        case structures.Ridge(p, d):
            return (_order(_DERIVED, {"p log 2d": p * _log(2 * d)}),)
        case structures.BoxedRidge(p, d):
            return (_order(_DERIVED, {"p d": p * d}),)
        case structures.GroupLasso(p, d, int(groups)):
            if groups != p:
                return (_order(_DERIVED, {"p G log 2d": p * groups * _log(2 * d)}),)
            return (
                _order(_DERIVED, {"p² log 2d": p**2 * _log(2 * d)}),
                _order(_EARLIER, {"p³ d": p**3 * d, "p² d²": p**2 * d**2}),
            )
        case structures.CostSensitiveSVM(p, d, n, m):
            return (_order(_DERIVED, {"p d log n": p * d * _log(n), "p log m": p * _log(m)}),)
        case structures.ValidationLoss(p, d, f, g):
            terms = {
                "p log(T_f T_g)": p * _log(f.pieces * g.pieces),
                "p d log(M_f + M_g + d)": p * d * _log(f.boundaries + g.boundaries + d),
                "p d log Δ_fg": p * d * _log(max(f.degree, g.degree)),
            }
            return (_order(_DERIVED, terms),)
        case structures.TrainingLoss(p, d, f):
            by_boundaries = p * d * (math.log2(d + f.boundaries) - math.log2(d))
            return (
                _order("Lemma 5.2, if M_f grows with T_f", {"p log T_f": p * math.log2(f.pieces)}, "Ω"),
                _order("Lemma 5.3, if T_f grows with M_f", {"p d log(1 + M_f/d)": by_boundaries}, "Ω"),
                _order(
                    "Section 5.2, from earlier work",
                    {"p d log Δ_f": p * d * math.log2(max(f.degree, 1))},
                    "Ω",
                ),
            )
        case structures.Lifted():
            return related_orders(structure.formulas)
        case structures.FormulaFamily(p, blocks=blocks) if len(blocks) > 1 and structure.has_bound:
            n, scale = sum(blocks), p * 2 ** sum(blocks)
            terms = {
                "p log 2L": p * _log(2 * structure.branches),
                "p 2ⁿ log 2M": _times(scale, _log(2 * structure.polynomials)),
                "p n 2ⁿ log 2Δ": _times(scale * n, _log(2 * structure.degree)),
            }
            return (_order(f"{_DERIVED}, for n quantified variables", terms),)
        case structures.Structure():
            return ()
    raise structures.not_a_structure(structure)


def sample_order(pdim: int, *, epsilon: float, delta: float = 0.05) -> Order:
    """The instances that bring the excess risk to `epsilon`, a share of H (Theorem 2.1)."""
    scale = share_of_clip("epsilon", epsilon, SMALLEST_EPSILON) ** -2
    terms = {
        "(H/ε)² Pdim": scale * whole_number("pdim", pdim, 0),
        "(H/ε)² log(1/δ)": scale * _log(1 / probability("delta", delta)),
    }
    return _order("Theorem 2.1", terms, quantity="N")


def projection_orders(*, polynomials: int, degree: int, blocks: tuple[int, ...]) -> tuple[Order, Order]:
    """The logarithms of the size and the degree of a nested sign-invariant projection Q (Theorem 2.2)."""
    a, b = _block_products(structures.block_sizes(blocks))
    by_count = {"A_K log s": _times(a, _log(whole_number("polynomials", polynomials)))}
    by_degree = {"B_K log Δ": _times(b, _log(whole_number("degree", degree)))}
    return (
        _order("Theorem 2.2", by_count | by_degree, quantity="log |Q|"),
        _order("Theorem 2.2", by_degree, quantity="log deg Q"),
    )


def cell_order(*, polynomials: int, degree: int, variables: int) -> Order:
    """The logarithm of the number of connected sign cells (Lemma 2.3). `cell_bound` gives a number."""
    s, p = whole_number("polynomials", polynomials), whole_number("variables", variables)
    terms = {"p log Δ": p * _log(whole_number("degree", degree))}
    if s >= p:
        terms["p log(s/p)"] = p * max(1, math.log2(s) - math.log2(p))
    return _order("Lemma 2.3", terms, quantity="log |Cell|")


def _algorithm_order(p: int, degree: int, predicates: int) -> Order:
    return _order("Theorem A.1", {"p log Δ": p * _log(degree), "p log Λ": p * _log(predicates)})


def _order(
    source: str, terms: dict[str, float], symbol: Literal["O", "Ω"] = "O", quantity: str = "Pdim"
) -> Order:
    return Order(quantity, symbol, tuple(Term(text, float(size)) for text, size in terms.items()), source)


def _log(value: float) -> float:
    """log₂, but at least 1: at the smallest sizes the paper's logarithms vanish and the class does not."""
    return math.log2(max(value, 2))


def _block_products(blocks: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(size + 1 for size in blocks), math.prod(blocks)


def _times(count: int, factor: float) -> float:
    """A product over many blocks can pass the largest float."""
    return count * factor if count.bit_length() < 1000 else math.inf
