"""The public model."""

from collections.abc import Iterable
from numbers import Real

from certune import _options
from certune._data.schema import Columns, as_list
from certune._errors import InputError

NAME = "forecaster"
LONGEST_HORIZON, LONGEST_SEASON = 1000, 700
_MOST_SEASONS = 5  # the filter's time grows with the square of their harmonics


class Forecaster:
    """Forecasts each instance's next periods. It is tuned across the series, on their scaled quantile loss.

    Args:
        horizon: How many periods ahead.
        season: The periods in a season, or in each of several; 1 for none. By default, from the dates or the data.
        step: One period's length, such as "1 week", or a number for a counter. By default, the usual one.
        absent: What a period without a row means: "unknown" or "zero". "auto" takes zero for counts that are often
            1 and never 0.
        known: The columns whose future values are known. By default, those that change within a series.
        traits: The columns that describe a series. By default, those that are constant within each.
    """

    def __init__(
        self,
        horizon: int,
        *,
        season: float | Iterable[float] | None = None,
        step: str | float | None = None,
        absent: str = "auto",
        known: Columns | None = None,
        traits: Columns | None = None,
    ) -> None:
        self.horizon = _options.whole_number("horizon", horizon, 1)
        if self.horizon > LONGEST_HORIZON:
            raise InputError(
                f"The horizon is {horizon:,}, and the limit is {LONGEST_HORIZON:,}. Use longer periods."
            )
        lengths = [season] if isinstance(season, Real | str) or season is None else list(season)  # type: ignore[arg-type]
        self.season = (
            None if season is None else sorted(_options.positive_number("season", n) for n in lengths)
        )
        if any(not (each == 1 or 2 <= each <= LONGEST_SEASON) for each in self.season or ()):
            raise InputError(
                f"A season has from 2 to {LONGEST_SEASON} periods, or 1 for none, not {season!r}."
            )
        if (count := len({*(self.season or ())} - {1})) > _MOST_SEASONS:
            raise InputError(
                f"There are {count:,} seasons, and the limit is {_MOST_SEASONS}. Keep the strongest."
            )
        self.step = step if step is None or isinstance(step, str) else _options.positive_number("step", step)
        self.absent = _options.choice("absent", absent, ("auto", "unknown", "zero"))
        self.known, self.traits = None if known is None else as_list(known), as_list(traits)

    def __repr__(self) -> str:
        return f"Forecaster({self.horizon})"
