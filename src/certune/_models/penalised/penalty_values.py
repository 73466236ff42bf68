"""A user's values and bounds for positive hyperparameters."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from certune._arrays import Floats
from certune._data.labelled import by_name
from certune._errors import InputError, listed, unknown_name
from certune._options import EXTREMES, positive_range
from certune._search.space import Fixed, Number, Space
from certune._store.settings import Pair

Alpha = Mapping[str, float] | Sequence[float] | Floats
Bounds = Pair | Mapping[str, Pair]

USUAL_BOUNDS = (1e-3, 1e4)

MOST_HYPERPARAMETERS = 5000


def require_few(hyperparameters: int) -> None:
    if hyperparameters > MOST_HYPERPARAMETERS:
        raise InputError(
            f"The model has {hyperparameters:,} hyperparameters, and the limit is {MOST_HYPERPARAMETERS:,}. "
            "Put the columns in groups, or use fewer cost groups."
        )


def vector(alpha: Alpha, every_name: Sequence[str], fixed: Mapping[str, float]) -> Floats:
    """A user's alpha: values by name or in order, in which the fixed ones may be left out."""
    alpha, names = by_name(alpha), [name for name in every_name if name not in fixed]
    try:
        values = np.array(list(alpha.values()) if isinstance(alpha, Mapping) else alpha, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"alpha must be numbers, by name or in order, not {alpha!r}.") from None
    if values.ndim > 1 or not ((values >= EXTREMES[0]) & (values <= EXTREMES[1])).all():
        raise InputError(
            f"alpha must be positive numbers from {EXTREMES[0]} to {EXTREMES[1]}, not {alpha!r}."
        )
    if not isinstance(alpha, Mapping) and len(values) == len(names):
        return values
    if not isinstance(alpha, Mapping) and len(values) != len(every_name):
        raise InputError(f"alpha needs {len(names)} values, for {listed(names)}, and has {len(values)}.")
    given = dict(zip(map(str, alpha) if isinstance(alpha, Mapping) else every_name, values, strict=True))
    for name, value in given.items():
        if name not in every_name:
            raise unknown_name("hyperparameter", name, every_name)
        if fixed.get(name, value) != value:
            raise InputError(f"{name!r} is fixed at {fixed[name]:g}, but alpha gives it {value:g}.")
    if missing := [name for name in names if name not in given]:
        raise InputError(f"alpha has no value for {listed(missing)}.")
    return np.array([given[name] for name in names])


def space(
    bounds: Bounds | None, every_name: Sequence[str], fixed: Mapping[str, float], default: Callable[[], Pair]
) -> Space:
    """`bounds` is one pair, or pairs by name. What is left out takes the default."""
    names = [name for name in every_name if name not in fixed]
    if bounds is not None and not isinstance(bounds, Mapping):
        bounds = dict.fromkeys(names, bounds)
    pairs = {str(name): positive_range(pair) for name, pair in (bounds or {}).items()}
    for name in pairs.keys() - names:
        raise unknown_name("tuned hyperparameter", name, names)
    rest = default() if len(pairs) < len(names) else USUAL_BOUNDS
    return Space(
        {name: Fixed(fixed[name]) if name in fixed else Number(*pairs.get(name, rest)) for name in every_name}
    )
