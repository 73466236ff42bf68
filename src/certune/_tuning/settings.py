"""The options of one run of `tune`, checked before any work."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from certune import _options
from certune._errors import InputError
from certune._search.task import Bounds, checked_pair
from certune._threads import thread_count


@dataclass(frozen=True)
class Settings:
    bounds: Bounds | None
    clip: float | None
    loss: str
    holdout: float
    delta: float
    seed: int
    prove: float | None
    size_limits: tuple[int, int] | None
    threads: int

    @classmethod
    def checked(
        cls,
        bounds: Bounds | None,
        clip: float | None,
        loss: str,
        holdout: float,
        delta: float,
        seed: int,
        prove: float | None,
        size_limits: tuple[int, int] | None,
        threads: int | None,
    ) -> "Settings":
        if isinstance(bounds, Mapping):
            bounds = {str(name): checked_pair(pair) for name, pair in bounds.items()}
        elif bounds is not None:
            bounds = checked_pair(bounds)
        if size_limits is not None:
            if not isinstance(size_limits, tuple | list) or len(size_limits) != 2:
                raise InputError(f"size_limits is (training rows, validation rows), not {size_limits!r}.")
            train, validation = (_options.whole_number("A size limit", limit, 1) for limit in size_limits)
            size_limits = train, validation
        return cls(
            bounds,
            None if clip is None else _options.positive_number("clip", clip),
            _options.choice("loss", loss, ("absolute", "relative")),
            _options.share("holdout", holdout, zero=True),
            _options.share("delta", delta),
            _options.whole_number("seed", seed, 0),
            None if prove is None else _options.positive_number("prove", prove),
            size_limits,
            thread_count(threads),
        )

    def to_dict(self) -> dict[str, Any]:
        """All that the answer depends on, which the number of threads is not."""
        return {name: value for name, value in vars(self).items() if name != "threads"}
