"""Numbers in sentences. A bound is rounded away from what it claims."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

NO_CERTIFICATE = "This is no certificate: it shows how past periods went, and later ones may differ."


def _rounded(value: float, digits: int, rounding: str) -> str:
    exact = Decimal(repr(float(value)))
    if not exact:
        return "0"
    rounded = exact.quantize(Decimal(1).scaleb(exact.adjusted() - digits + 1), rounding).normalize()
    return f"{rounded:,f}" if -4 <= rounded.adjusted() < 7 else f"{rounded:e}"


def at_most(value: float, digits: int = 4) -> str:
    return _rounded(value, digits, ROUND_CEILING)


def at_least(value: float, digits: int = 4) -> str:
    return _rounded(value, digits, ROUND_FLOOR)


def about(value: float, digits: int = 4) -> str:
    return _rounded(value, digits, ROUND_HALF_EVEN)


def confidence(delta: float) -> str:
    return _rounded(float(100 - 100 * Decimal(repr(float(delta)))), 6, ROUND_FLOOR) + "%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def is_rounding(difference: float, loss: float, clip: float) -> bool:
    """Whether two mean losses are so close that neither is to be called the better."""
    return abs(difference) <= 1e-9 * abs(loss) + 1e-15 * abs(clip)
