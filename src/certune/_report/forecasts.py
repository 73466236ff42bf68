"""A forecaster's errors, as the rows of a table."""

from collections.abc import Mapping

import numpy as np

from certune._store.forecasts import Forecasts, StepErrors
from certune._store.record import Record
from certune._wording import about

_MOST_STEPS = 12
MEANINGS = (
    "The quantile loss and the median's scaled error are over each series' usual seasonal naive error. WAPE and "
    "the mean's bias are shares of the total."
)


def of(record: Record) -> Forecasts | None:
    return record.diagnostics.forecasts if record.diagnostics else None


def source(record: Record) -> str:
    found = of(record)
    assert found
    whose = "held-out series" + " of the first run" * bool(record.recertified)
    own = "series that it was tuned on, so they flatter it: backtest gives fair ones"
    return f"These are estimates, from the last {found.period}s of {found.series:,} {whose if found.held_out else own}."


def rows(errors: list[StepErrors], labels: Mapping[str, str], level: float, by_step: bool) -> list[list[str]]:
    """After the headings: each method over all steps, or at some steps."""
    steps = np.unique([each.step for each in errors])[1:]
    shown = (
        steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_STEPS).round().astype(int))] if by_step else [0]
    )
    found = [
        [
            *["step"] * by_step,
            "",
            "quantile loss",
            "scaled error",
            "WAPE",
            "bias",
            f"in the {100 * level:g}% band",
        ]
    ]
    for each in sorted((each for each in errors if each.step in shown), key=lambda each: each.step):
        is_own = each.method == "tuned"
        found.append(
            [
                *[str(each.step) * is_own] * by_step,
                "this forecast" if is_own else labels.get(each.method, each.method),
                about(each.quantile_loss, 3),
                about(each.scaled_error, 3),
                "" if each.wape is None else f"{each.wape:.1%}",
                "" if each.bias is None else f"{each.bias:+.1%}",
                f"{each.coverage:.1%}",
            ]
        )
    return found
