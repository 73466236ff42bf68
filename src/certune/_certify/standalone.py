"""The hold-out certificate on its own, for any tuner."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from certune import _options
from certune._arrays import Floats
from certune._certify.statements import DrawLosses, draw_means, heavy_clipping, held_out_statements
from certune._data.array_source import labels_of, real_numbers
from certune._data.labelled import paired, require_same_order, row_labels, unmasked
from certune._errors import InputError
from certune._store.view import View, plain
from certune._wording import about, confidence


class Statements(View):
    """What `certify` returns."""

    def __str__(self) -> str:
        lines = []
        if self.loss is not None:
            lines.append(
                f"The mean loss is {about(self.unclipped_loss)}, and {about(self.loss)} when clipped at "
                f"H = {about(self.clip)}, which affects {self.clipped_share:.1%} of the instances."
            )
        named = [("Risk", self.risk), ("Tail", self.tail)]
        for name, gain in self.gain.items():
            named += [(f"Gain over {name}", gain), (f"Win rate against {name}", gain.win_rate)]
        for title, each in named[:1] if self.risk.status == "not_made" else named:
            sure = f" ({confidence(self.risk.delta)} confidence)" if each.status == "certified" else ""
            lines.append(f"{title}{sure}: {each.reason}")
        return "\n".join([*lines, *self.warnings, *self.assumptions])


def certify(
    losses: Any,
    *,
    clip: float,
    baselines: Mapping[str, Any] | None = None,
    units: Any = None,
    delta: float = 0.05,
    floor: float = 0.0,
) -> Statements:
    """Bound the expected loss of a tuned model, and its gain over baselines, from held-out losses.

    The statements hold only if the instances are independent draws, and if the model, the baselines and
    `clip` were all fixed without seeing them. Read them as `.risk.bound` and `.gain[name].bound`.
    pandas objects are paired by their labels.

    Args:
        losses: One loss for each held-out instance, or a row of them for its folds.
        clip: H. The statements are about the loss clipped at H.
        baselines: Names mapped to the losses of other methods on the same instances.
        units: A label for each instance. Instances with one label count as one draw.
        delta: The chance that the risk's bound is wrong, and the chance that any gain's is.
        floor: The least loss that is possible, known beforehand.
    """
    if not all(isinstance(end, Real) and not isinstance(end, bool) for end in (floor, clip)) or not (
        -math.inf < floor < clip < math.inf
    ):
        least = "positive, finite number" if floor == 0 else f"finite number above the floor, {floor!r}"
        raise InputError(f"clip must be a {least}, not {clip!r}.")
    floor, clip, delta = float(floor), float(clip), _options.share("delta", delta)
    tuned = _by_fold("losses", losses, floor)
    if baselines is not None and not isinstance(baselines, Mapping):
        raise InputError("baselines must map each baseline's name to its losses.")
    given = {f"Baseline {name!r}": each for name, each in (baselines or {}).items()} | {"units": units}
    labelled = [each for each in given.values() if row_labels(each) is not None]
    for name, each in given.items() if labelled and row_labels(losses) is None else ():
        require_same_order(name, each, labelled[0])
    given = {name: paired(name, each, row_labels(losses), "the losses") for name, each in given.items()}
    units = given.pop("units")
    others = {
        str(name): _by_fold(*titled, floor)
        for name, titled in zip(baselines or (), given.items(), strict=True)
    }
    draws = (
        np.arange(len(tuned))
        if units is None
        else labels_of("units", unmasked("units", units)).codes.astype(np.int64)
    )
    for name, values in {
        **{f"Baseline {name!r}": each for name, each in others.items()},
        "units": draws,
    }.items():
        if len(values) != len(tuned):
            raise InputError(f"{name} has {len(values):,} entries, but there are {len(tuned):,} losses.")

    def by_draw(values: Floats) -> DrawLosses:
        clipped = np.minimum(values, clip).mean(axis=1)
        return DrawLosses(draw_means(clipped, draws, clip), draw_means(values.mean(axis=1), draws, None))

    own = by_draw(tuned)
    made = held_out_statements(
        own, {name: by_draw(each) for name, each in others.items()}, clip, delta, floor=floor
    )
    seen = {"loss": own.clipped, "unclipped_loss": own.unclipped, "clipped_share": (tuned > clip).any(axis=1)}
    means = {name: float(each.mean()) if len(tuned) else None for name, each in seen.items()}
    return Statements(
        plain(made) | means | {"warnings": list(map(str, heavy_clipping(means["clipped_share"])))}
    )


def _by_fold(name: str, losses: Any, floor: float) -> Floats:
    values = real_numbers(name, losses)
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise InputError(f"{name} must hold a loss, or a row of losses, for each instance.")
    if (values < floor).any():
        raise InputError(
            f"{name} holds {values.min():g}, but a loss cannot be {f'below {floor:g}' if floor else 'negative'}. "
            "Give the least loss that is possible as `floor`."
        )
    return values if values.ndim == 2 else values[:, None]
