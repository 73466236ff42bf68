"""The report's charts, as SVG images. They hold only numbers: users' names stay in the page, as text."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from certune._arrays import Flags, Floats
from certune._store.record import WholeCurve

_BLUE, _ORANGE, _GREY = "#1f66b3", "#c2570c", "#5d6874"
_BINS, _LEVELS = 40, 80
# A fixed salt makes equal results give equal pages.
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "certune",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), _GREY),
}


def profile(alpha: Sequence[float], rise: Floats, tuned: float, limits: tuple[float, float]) -> str:
    """The loss's rise, as a share, along one hyperparameter."""

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=_GREY, linewidth=0.5)
        axes.plot(np.log10(alpha), 100 * rise, color=_BLUE, marker=".", markersize=4)
        axes.plot(np.log10(tuned), 0, "o", color=_ORANGE)
        axes.set(ylim=(100 * limits[0], 100 * limits[1]), xlabel="α")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(lambda power, _: _short(10**power))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:+.3g}%" if value else "0")

    return _image(draw, 1.9)


def curve(x: Sequence[float], y: Sequence[float]) -> str:
    def draw(axes: Axes) -> None:
        axes.plot(x, y, color=_BLUE)

    return _image(draw, 1.9)


def whole_curve(traced: WholeCurve, tuned: float, default: float, is_logarithmic: bool) -> str:
    scale: Callable[[Any], Any] = np.log10 if is_logarithmic else np.asarray
    x = scale(traced.x)

    def draw(axes: Axes) -> None:
        axes.axvline(scale(default), color=_GREY, linewidth=0.8, linestyle="--")
        axes.axvline(scale(tuned), color=_ORANGE, linewidth=1.2)
        axes.fill_between(x.repeat(2)[1:-1], *np.repeat([traced.low, traced.high], 2, axis=1), color=_BLUE)
        axes.plot(x, traced.at, ".", color=_BLUE, markersize=1.5)
        axes.set(xlabel="α", ylabel="tuning loss")
        if is_logarithmic:
            axes.xaxis.set_major_formatter(lambda power, _: _short(10**power))

    return _image(draw, 2.3, left=0.25)


def caterpillar(effects: Sequence[Sequence[float]], errors: Sequence[Sequence[float]], feature: int) -> str:
    """Of at most _LEVELS, evenly spaced by rank."""
    effect, error = (np.array(each)[:, feature] for each in (effects, errors))
    ranks = np.unique(np.linspace(0, len(effect) - 1, _LEVELS).round().astype(int))
    shown = np.argsort(effect)[ranks]

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=_GREY, linewidth=0.5)
        axes.errorbar(
            ranks + 1, effect[shown], 1.96 * error[shown], fmt=".", color=_BLUE, linewidth=0.6, markersize=3
        )
        axes.set(xlabel="rank")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))

    return _image(draw, 1.9)


def fan(values: Sequence[float | None], deciles: Sequence[Sequence[float]]) -> str:
    """The last of the values are those that were forecast."""
    line, steps = np.array(values, dtype=float), np.arange(1, len(deciles[0]) + 1)
    periods = np.arange(len(line)) - (len(line) - len(steps) - 1)
    edges = np.repeat(steps, 2) + np.tile([-0.5, 0.5], len(steps))

    def draw(axes: Axes) -> None:
        for low, high in ((0, 8), (2, 6)):
            band = np.repeat([deciles[low], deciles[high]], 2, axis=1)
            axes.fill_between(edges, *band, color=_BLUE, alpha=0.2, linewidth=0)
        axes.plot(edges, np.repeat(deciles[4], 2), color=_BLUE, linewidth=1.2)
        for own, colour in ((periods <= 0, _GREY), (periods > 0, _ORANGE)):
            axes.plot(periods[own], line[own], color=colour, linewidth=0.9, marker=".", markersize=2.5)
        axes.set(xlabel="periods after the origin")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))

    return _image(draw, 2.1)


def histogram(gains: Floats) -> str:
    # A few extreme instances would squeeze all others into one bar, so they join the outermost bars.
    low, high = np.percentile(gains, [1, 99])
    step = (max(high, 0) - min(low, 0)) / _BINS or 1.0
    edges = step * np.arange(np.floor(min(low, 0) / step) - 1, np.floor(max(high, 0) / step) + 2)
    counts = np.histogram(np.clip(gains, low, high), edges)[0]

    def draw(axes: Axes) -> None:
        axes.stairs(counts * (edges[:-1] < 0), edges, fill=True, color=_ORANGE)
        axes.stairs(counts * (edges[:-1] >= 0), edges, fill=True, color=_BLUE)
        axes.axvline(0, color=_GREY, linewidth=0.8)
        axes.set(xlabel="gain", ylabel="instances")
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))

    return _image(draw, 1.9)


def progress(losses: Floats, on_all: Flags) -> str:
    """Every evaluation in turn. `on_all` marks those of the very loss that is minimised."""
    turn = np.arange(1, len(losses) + 1)
    least, most = losses.min(), np.percentile(losses, 85)

    def draw(axes: Axes) -> None:
        axes.plot(turn[~on_all], losses[~on_all], ".", color="#a3acb6", markersize=4)
        axes.plot(turn[on_all], losses[on_all], ".", color=_BLUE, markersize=4)
        axes.step(turn[on_all], np.minimum.accumulate(losses[on_all]), where="post", color=_ORANGE, lw=1)
        axes.set(xlabel="evaluation", ylabel="tuning loss")
        if most > least * (1 + 1e-3):
            axes.set_ylim(least - 0.06 * (most - least), most + 0.2 * (most - least))

    return _image(draw, 2.3, left=0.25)


def _short(value: float, _: object = None) -> str:
    return f"{value:.4g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _image(draw: Callable[[Axes], None], height: float, left: float = 0.2) -> str:
    """A data address. No pyplot and no global style, which belong to the user's notebook."""
    stream = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(3.6, height))
        axes = figure.add_axes((left, 0.45 / height, 0.95 - left, 1 - 0.55 / height))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4))
            axis.set_major_formatter(_short)
        draw(axes)
        figure.savefig(stream, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
