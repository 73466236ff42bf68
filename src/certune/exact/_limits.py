"""What is refused at once. docs/reference/exact.md lists these."""

from certune._errors import InputError

CHARACTERS = 200_000  # in one expression
NESTING = 60
DEGREE = 64  # also the largest exponent
DIGITS = 1_000  # of a number, counting its power of ten
COEFFICIENT_BITS = 20_000
TERMS = 50_000  # of an expanded expression, over all of its cases
CASES = 4_096
NAMES = 200  # instance data included
NAME_LENGTH = 64
STEPS = 2_000_000  # terms and signs handled while expanding one expression
VARIABLES = 12  # in one decomposition


def check_variables(count: int) -> None:
    if count > VARIABLES:
        raise InputError(
            f"There are {count} variables, and the limit is {VARIABLES}: the cost is doubly exponential in "
            "their number. Fix some of them."
        )
