"""Pictures of landscapes. Floating point enters here, and decides nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flint import fmpq

from certune._algebra.numbers import Number, enclosure, total
from certune._algebra.roots import Root, between
from certune.exact._graph import Graph
from certune.exact._real import real

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK, _FAINT, _ACCENT = "#1f5fa8", "#b9c2cc", "#c8451d"
_INCHES = (7, 4.2)
_SAMPLES = 96
_MOST_INSTANCES_DRAWN = 25
_MOST_JUMPS_DRAWN = 60  # past this each is too small to see


def new_axes(name: str, *, detached: bool = False) -> "Axes":
    """`detached` axes bypass pyplot, so that saving a file needs no display."""
    if detached:
        from matplotlib.figure import Figure

        axes = Figure(figsize=_INCHES, layout="constrained").subplots()
    else:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=_INCHES, layout="constrained")[1]
    axes.set(xlabel=name, ylabel="loss")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _float(number: Number) -> float:
    return float(real(number))


def _grid(graph: Graph, count: int) -> list[Root]:
    low, high = graph.solver.layout.box[0]
    return [Root.of(low + (high - low) * fmpq(step, count)) for step in range(count + 1)]


def draw_graph(axes: "Axes", graph: Graph, *, faint: bool = False, label: str | None = None) -> None:
    colour, grid = _FAINT if faint else _INK, _grid(graph, _SAMPLES // 2 if faint else _SAMPLES)
    shaded = False
    for arc, start, end in zip(graph.arcs, graph.breaks, graph.breaks[1:], strict=False):
        left, right = _float(start.position), _float(end.position)
        if not arc.attained and not faint:
            axes.axvspan(
                left, right, color=_FAINT, alpha=0.35, lw=0, label=None if shaded else "no minimiser"
            )
            shaded = True
        if arc.curve is None:
            continue
        inner = [at for at in grid if start.position < at < end.position]
        inner = inner or [Root.of(between(start.position, end.position))]
        points = [
            (left, start.limits[1]),
            *((_float(at), graph.along(arc, at)) for at in inner),
            (right, end.limits[0]),
        ]
        finite = [(x, _float(y)) for x, y in points if isinstance(y, Number)]
        axes.plot(*zip(*finite, strict=True), color=colour, lw=0.9 if faint else 2, label=label)
        label = None
    if faint:
        return
    for point in graph.breaks:
        for value in {point.value, *point.limits}:
            if isinstance(value, Number):
                fill = colour if value is point.value else "white"
                axes.plot(_float(point.position), _float(value), "o", mec=colour, mfc=fill, ms=5.5, zorder=3)
    if shaded:
        _legend(axes)


def draw_mean(axes: "Axes", graphs: Sequence[Graph], best: tuple[float, float] | None) -> None:
    """Some of the instances, the mean of all of them, and the best point."""
    if len(graphs) == 1:
        draw_graph(axes, graphs[0])
    else:
        for graph in graphs:
            graph.check_bounded()
        shown = graphs[:_MOST_INSTANCES_DRAWN]
        label = "instances" if len(shown) == len(graphs) else f"first {len(shown)} instances"
        for graph in shown:
            draw_graph(axes, graph, faint=True, label=label if graph is shown[0] else None)
        means = _draw_mean_line(axes, graphs)
        # A few large instances would flatten the mean, which is what the picture is for.
        least, most = min(means), max(means)
        bottom, top = axes.get_ylim()
        if most > least:
            axes.set_ylim(max(bottom, least - 3 * (most - least)), min(top, most + 2 * (most - least)))
    if best is not None:
        axes.plot(*best, "D", color=_ACCENT, ms=6, zorder=4, label="best")
    if axes.get_legend_handles_labels()[0]:
        _legend(axes)


def _draw_mean_line(axes: "Axes", graphs: Sequence[Graph]) -> list[float]:
    """Draw it in stretches that end just short of each jump, and return the values drawn."""
    breaks = [point for graph in graphs for point in graph.breaks]
    jumps = [point.position for point in breaks if any(limit is not point.value for limit in point.limits)]
    low, high = graphs[0].solver.layout.box[0]
    margin, grid = (high - low) / 4096, _grid(graphs[0], _SAMPLES)
    cuts = sorted(enclosure(at, 60)[0] for at in jumps) if len(jumps) <= _MOST_JUMPS_DRAWN else []
    drawn: list[float] = []
    for start, end in zip(
        [low, *(at + margin for at in cuts)], [*(at - margin for at in cuts), high], strict=True
    ):
        if start <= end:
            points = [Root.of(start), *(at for at in grid if start < at.low < end), Root.of(end)]
            means = [_float(total((graph.at(at) for graph in graphs), fmpq(1, len(graphs)))) for at in points]
            label = None if drawn else f"mean of {len(graphs):,}"
            axes.plot([_float(at) for at in points], means, color=_INK, lw=2.2, label=label)
            drawn += means
    return drawn


def _legend(axes: "Axes") -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
