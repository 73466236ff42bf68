"""The options of one run of `tune`, checked before any work."""

from collections.abc import Mapping, Sequence
from typing import Any

from certune import _options
from certune._data.schema import as_list
from certune._errors import InputError
from certune._models.learner import Learner
from certune._notices import option
from certune._store.settings import Settings

_FOR_SOME_MODELS = (
    "bounds",
    "loss",
    "prove",
    "size_limits",
    "evaluations",
    "seconds",
    "start",
    "portfolio",
    "baselines",
)


def checked(given: Settings) -> Settings:
    """`given` holds whatever the user passed."""
    bounds: Any = given.bounds
    if isinstance(bounds, Mapping):
        bounds = {str(name): _options.positive_range(pair) for name, pair in bounds.items()}
    elif bounds is not None:
        bounds = _options.positive_range(bounds)
    if (limits := given.size_limits) is not None:
        if not isinstance(limits, tuple | list) or len(limits) != 2:
            raise InputError(f"size_limits is (training rows, validation rows), not {limits!r}.")
        train, validation = (_options.whole_number("A size limit", limit, 1) for limit in limits)
        limits = train, validation

    def positive(name: str, unit: str = "") -> float | None:
        value = getattr(given, name)
        return None if value is None else _options.positive_number(name + unit, value)

    budget, size = given.evaluations, given.portfolio
    return Settings(
        bounds=bounds,
        clip=positive("clip"),
        loss=_options.choice("loss", given.loss, ("absolute", "relative")),
        holdout=_options.share("holdout", given.holdout, zero=True),
        delta=_options.share("delta", given.delta),
        seed=_options.whole_number("seed", given.seed, 0),
        prove=positive("prove", ", in seconds,"),
        size_limits=limits,
        pilot=_options.whole_number("pilot", given.pilot, 1),
        evaluations=None if budget is None else _options.whole_number("evaluations", budget, 1),
        seconds=positive("seconds"),
        start=given.start,
        portfolio=None if size is None else _options.whole_number("portfolio", size, 2),
        baselines=[str(name) for name in as_list(given.baselines)] or None,
        by_fit=given.by_fit,
    )


def require_used(settings: Settings, learners: Sequence[Learner]) -> None:
    """An option that changes nothing would mislead."""
    for name in _FOR_SOME_MODELS:
        if getattr(settings, name) == getattr(Settings(), name) or any(
            name in each.accepts for each in learners
        ):
            continue
        if name == "size_limits":
            raise InputError(
                f"{option('size_limits')} is for the SVM: a regression's statement covers every size."
            )
        raise InputError(
            f"The model {learners[0].name} has no use for the option {option(name)}. Leave it out."
        )
