"""The hold-out certificate on its own, for any tuner."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from certune import _options
from certune._arrays import Floats
from certune._certify.statements import draw_means, held_out_statements
from certune._data.array_source import labels_of, real_numbers
from certune._data.labelled import unmasked
from certune._errors import InputError
from certune._record.view import View, plain


def certify(
    losses: Any,
    *,
    clip: float,
    baselines: Mapping[str, Any] | None = None,
    units: Any = None,
    delta: float = 0.05,
) -> View:
    """Bound the expected loss of a tuned model, and its gain over baselines, from held-out losses.

    The statements hold only if the instances are independent draws, and if the model, the baselines and
    `clip` were all fixed without seeing them. Read them as `.risk.bound` and `.gain[name].bound`.

    Args:
        losses: One nonnegative loss for each held-out instance, or a row of them for its folds.
        clip: H. The statements are about the loss clipped at H.
        baselines: Names mapped to the losses of other methods on the same instances.
        units: A label for each instance. Instances with one label count as one draw.
        delta: The chance that the risk's bound is wrong, and the chance that any gain's is.
    """
    clip, delta = _options.positive_number("clip", clip), _options.share("delta", delta)
    tuned = _clipped("losses", losses, clip)
    if baselines is not None and not isinstance(baselines, Mapping):
        raise InputError("baselines must map each baseline's name to its losses.")
    others = {
        str(name): _clipped(f"Baseline {name!r}", each, clip) for name, each in (baselines or {}).items()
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
        if values.shape != tuned.shape:
            raise InputError(f"{name} has {values.size:,} entries, but there are {len(tuned):,} losses.")
    by_draw = {name: draw_means(each, draws, clip) for name, each in others.items()}
    return View(plain(held_out_statements(draw_means(tuned, draws, clip), by_draw, clip, delta)))


def _clipped(name: str, losses: Any, clip: float) -> Floats:
    values = real_numbers(name, losses)
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise InputError(f"{name} must hold a loss, or a row of losses, for each instance.")
    if (values < 0).any():
        raise InputError(f"{name} holds {values.min():g}, but a loss cannot be negative.")
    clipped = np.minimum(values, clip)
    return clipped if values.ndim == 1 else clipped.mean(axis=1)
