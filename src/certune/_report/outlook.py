"""What more instances would buy. These are forecasts from the losses seen, and never bounds."""

import polars as pl

from certune import theory
from certune._certify.statements import draw_means
from certune._confidence import FEWEST_DRAWS
from certune._data import frames, hashing
from certune._store.losses import Losses
from certune._store.record import Record
from certune._wording import about

_MULTIPLES = (2, 4, 10)
_SMALLEST_SHARE = 1e-6  # of H; below it a forecast would be mostly rounding


def margins(record: Record) -> list[tuple[int, float]]:
    """Numbers of held-out draws, each with the distance to expect from the mean loss to the risk's bound."""
    risk, tuned = record.certificate.risk, record.held_out["tuned"]
    if tuned.loss is None or tuned.spread is None or not record.latest_data.independent:
        return []
    floor = record.certificate.floor
    width, draws = record.certificate.clip - floor, max(risk.draws, FEWEST_DRAWS)
    moments = {"mean": _share((tuned.loss - floor) / width), "spread": _share(tuned.spread / width)}

    def cautious(count: int) -> float:
        return float(width * theory.forecast(instances=count, delta=risk.delta, **moments).epsilon)

    # The planner allows for the least favourable losses. A bound in hand shows how much kinder these are.
    seen = 0 if risk.certified is None else risk.certified - tuned.loss
    factor = seen / cautious(draws) if seen > 0 else 1
    return [(draws * multiple, factor * cautious(draws * multiple)) for multiple in _MULTIPLES]


def gains_to_show(record: Record, losses: Losses) -> list[str]:
    """For each gain that is not certified, whether more draws are likely to show it."""
    certificate, found = record.certificate, []
    # A gain lies within ±H, so (H − gain) / 2H is a loss between 0 and 1, which the planner knows.
    width = 2 * (certificate.clip - certificate.floor)
    for name, label in record.description.baselines.items():
        gain = certificate.gain[name]
        if gain.status != "vacuous" or gain.estimate is None:
            continue
        if gain.estimate < _SMALLEST_SHARE * width:
            found.append(
                f"The held-out draws show no gain over {label}, so more are unlikely to certify one."
            )
            continue
        gains = losses.gains(name).to_numpy()
        if units := record.losses.unit:
            draws = hashing.first_seen(frames.select(pl.concat(losses.held_out(units)), units))[0]
            gains = draw_means(gains, draws, None)
        needed = theory.forecast(
            epsilon=gain.estimate / width,
            delta=gain.delta,
            mean=_share(0.5 - gain.estimate / width),
            spread=_share(float(gains.std(ddof=1)) / width),
        ).instances
        found.append(
            f"If the gain over {label} really is {about(gain.estimate, 3)}, certifying it would take about "
            f"{about(max(needed, gain.draws + 1), 2)} held-out {certificate.draw}s."
        )
    return found


def _share(value: float) -> float:
    return min(max(value, _SMALLEST_SHARE), 1 - _SMALLEST_SHARE)
