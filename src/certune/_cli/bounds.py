"""`certune bounds`: a structure's constructed lower bound, explicit upper bound and orders."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from certune._cli.structure_options import structure_from, whole_numbers, with_structure_options
from certune._cli.structure_text import CAVEATS, count, describe, rounded_up, table
from certune._errors import InputError

if TYPE_CHECKING:
    from certune.theory import Order, Structure

_POINTS = 16
_WORST_CLASS = "The lower bound is for the worst class of this complexity, not for any particular one."
_EQUAL_GROUPS = "The lower bound is for this model with groups of equal size, and a wide enough range of α."
_NOT_NUMBERS = "An order's constant is unknown: a term's size only compares it with the other terms."

Summary = dict[str, Any]


def register(app: typer.Typer) -> None:
    app.command("bounds")(bounds)


@with_structure_options
def bounds(
    options: dict[str, Any],
    instances: Annotated[int | None, typer.Option(help="Also bound the labelings of N instances.")] = None,
    vary: Annotated[
        str | None, typer.Option(help="One size to vary: features=1:100 for a range, or features=2,4,8.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="With --vary: draw to this .png, .svg or .pdf.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a model's pseudo-dimension: bounds and the paper's orders.

    For example: certune bounds --model training-loss --hyperparameters 2 --parameters 2 --boundaries 3
    --pieces 9 --degree 2
    """
    if vary is None:
        if plot is not None:
            raise InputError("A plot needs a size to vary. Add --vary, such as --vary features=1:100.")
        structure = structure_from(options)
        summary = _summarise(structure, instances)
        if as_json:
            typer.echo(json.dumps({"format": 1, **summary}, indent=2))
        else:
            _show_one(structure, summary)
        return
    name, values = _sweep(vary)
    key = "features" if name == "parameters" else name.replace("-", "_")
    if key in ("model", "blocks", "boxed"):
        raise InputError(f"--{name} is not one size. Vary another, such as --vary hyperparameters=1:20.")
    structures = [structure_from(options | {key: value}) for value in values]
    summaries = [_summarise(structure, instances) for structure in structures]
    title = f"{describe(structures[0])}; {name} then rises to {count(values[-1])}"
    if plot is not None:
        _draw(plot, title, name, values, summaries)
        typer.echo(f"Wrote {plot}.", err=True)
    if as_json:
        typer.echo(json.dumps({"format": 1, "vary": name, "values": values, "rows": summaries}, indent=2))
    else:
        _show_sweep(title, name, values, summaries)


def _sweep(text: str) -> tuple[str, list[int]]:
    name, equals, listed = text.partition("=")
    if not equals:
        raise InputError(f"--vary is {text!r}. Give a size and its values, such as features=1:100.")
    if ":" not in listed:
        return name, sorted(set(whole_numbers(listed, "--vary")))
    ends = whole_numbers(listed, "--vary", ":")
    if len(ends) != 2 or not 0 <= ends[0] < ends[1] < 10**300:
        raise InputError(f"--vary has the range {listed!r}. Give a low and a higher end, such as 1:100.")
    low, high = ends
    if high - low < _POINTS:
        return name, list(range(low, high + 1))
    start = max(low, 1)
    inner = (round(start * (high / start) ** (step / (_POINTS - 1))) for step in range(_POINTS - 1))
    return name, sorted({low, *inner, high})


def _summarise(structure: "Structure", instances: int | None) -> Summary:
    from certune import theory
    from certune.theory._ridge_construction import RidgeConstruction

    def record(order: "Order") -> Summary:
        return {"text": str(order), **asdict(order), "dominant": order.dominant.expression}

    summary: Summary = {"structure": structure.to_dict(), "lower_bound": None, "pdim_bound": None}
    constructed = theory.Ridge | theory.GroupLasso | theory.TrainingLoss | theory.ValidationLoss
    if isinstance(structure, constructed) and (construction := theory.best_construction(structure)):
        summary["lower_bound"] = {
            "instances": construction.instances,
            "source": construction.source,
            "note": _EQUAL_GROUPS if isinstance(construction, RidgeConstruction) else _WORST_CLASS,
        }
    if structure.has_bound:
        summary["pdim_bound"] = theory.pdim_bound(structure)
    summary["caveat"] = CAVEATS.get(structure.kind)
    if instances is not None:
        summary["log_growth"] = {"instances": instances, "bound": theory.log_growth(structure, instances)}
    summary["order"] = record(theory.order(structure))
    summary["related_orders"] = [record(order) for order in theory.related_orders(structure)]
    return summary


def _show_one(structure: "Structure", summary: Summary) -> None:
    rows = []
    if lower := summary["lower_bound"]:
        rows.append(["lower bound", f"Pdim ≥ {lower['instances']:,}", "", f"{lower['source']}, constructed"])
    if summary["pdim_bound"] is None:
        rows.append(["upper bound", "not computed", "", "too many quantified variables"])
    else:
        rows.append(["upper bound", f"Pdim ≤ {count(summary['pdim_bound'])}", "", "certune's explicit count"])
    if growth := summary.get("log_growth"):
        rows.append(
            ["labelings", f"ln Π({growth['instances']:,}) ≤ {rounded_up(growth['bound'], 6)}", "", ""]
        )
    for order in [summary["order"], *summary["related_orders"]]:
        label = "upper order" if order["symbol"] == "O" else "lower order"
        terms = order["terms"]
        rows.append([label, order["text"], "" if terms[1:] else _size(terms[0]), order["source"]])
        for term in terms if terms[1:] else ():
            largest = "the largest term" if term["expression"] == order["dominant"] else ""
            rows.append(["", f"  {term['expression']}", _size(term), largest])
    _print(describe(structure), ["", "value", "size", "source"], rows, [summary])


def _show_sweep(title: str, name: str, values: list[int], summaries: list[Summary]) -> None:
    columns = {name: [count(value) for value in values]}
    for heading, series in _bound_series(summaries).items():
        columns[heading] = ["-" if value is None else count(value) for value in series]
    # A term's text can change along a sweep, as when the groups stop matching the hyperparameters.
    for position, term in enumerate(summaries[-1]["order"]["terms"]):
        columns[f"O({term['expression']})"] = [_size(s["order"]["terms"][position]) for s in summaries]
    if "log_growth" in summaries[0]:
        columns["ln Π ≤"] = [rounded_up(summary["log_growth"]["bound"], 6) for summary in summaries]
    _print(title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)], summaries)


def _bound_series(summaries: list[Summary]) -> dict[str, list[int | None]]:
    series = {
        "lower bound": [s["lower_bound"] and s["lower_bound"]["instances"] for s in summaries],
        "upper bound": [s["pdim_bound"] for s in summaries],
    }
    return {name: values for name, values in series.items() if any(values)}


def _size(term: Summary) -> str:
    return f"{term['size']:,.0f}" if term["size"] < 1e9 else f"{term['size']:.2e}"


def _print(title: str, headings: list[str], rows: list[list[str]], summaries: list[Summary]) -> None:
    typer.echo(title)
    typer.echo(table(headings, rows, widest=46))
    if lower := next(filter(None, (summary["lower_bound"] for summary in summaries)), None):
        typer.echo(lower["note"])
    if caveat := summaries[0]["caveat"]:
        typer.echo(f"The upper bound {caveat}.")
    typer.echo(_NOT_NUMBERS)


def _draw(path: Path, title: str, name: str, values: list[int], summaries: list[Summary]) -> None:
    """Bounds and orders get separate panels, since an order's height means nothing."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw to {path}. End its name in .png, .svg or .pdf.")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    x = [float(value) for value in values]
    labels = {"lower bound": "constructed lower bound", "upper bound": "explicit upper bound"}
    for key, series in reversed(_bound_series(summaries).items()):
        left.plot(x, [float(value or "nan") for value in series], marker="o", markersize=3, label=labels[key])
    sizes = [[term["size"] for term in summary["order"]["terms"]] for summary in summaries]
    order = summaries[-1]["order"]
    for term, heights in zip(order["terms"], zip(*sizes, strict=True), strict=True):
        right.plot(x, heights, linestyle="--", label=term["expression"])
    if len(order["terms"]) > 1:
        right.plot(x, [sum(terms) for terms in sizes], color="black", label="their sum")
    left.set(title="Bounds", ylabel="pseudo-dimension")
    right.set(title=f"Order of {order['source']}: not a bound", ylabel="size with constant 1")
    for panel in (left, right):
        panel.set(xlabel=name, yscale="log", xscale="log" if x[-1] >= 20 * x[0] > 0 else "linear")
        panel.grid(alpha=0.3)
        if panel.lines:
            panel.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
        else:
            panel.text(0.5, 0.5, "No explicit bound is computed.", ha="center", transform=panel.transAxes)
    if caveat := summaries[0]["caveat"]:
        title += f"\nThe upper bound {caveat}."
    figure.suptitle(title, fontsize="medium", wrap=True)
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
