"""The flags that describe a structure, shared by `plan` and `bounds`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from certune._errors import InputError, unknown_name

if TYPE_CHECKING:
    from certune.theory import Structure

_MODELS = (
    "ridge (the default), boxed-ridge, elastic-net, group-lasso, svm, training-loss, validation-loss, "
    "rational-path, formula-family, lifted, affine-tests, polynomial-tests or algorithm."
)
_SIZES = {
    "hyperparameters": "p, the number of hyperparameters.",
    "features": "d, the number of coefficients.",
    "groups": "group-lasso: the penalised groups, if not one for each hyperparameter.",
    "train_rows": "svm: the most training rows in any instance.",
    "validation_rows": "svm: the most validation rows in any instance.",
    "boundaries": "M of a piecewise polynomial training objective.",
    "pieces": "T of that objective: its realised sign vectors, zeros included. Or the pieces of a path.",
    "degree": "Δ of that objective, or of a path, formula, tests or algorithm.",
    "validation_boundaries": "M of the validation objective.",
    "validation_pieces": "T of the validation objective.",
    "validation_degree": "Δ of the validation objective.",
    "branches": "formula-family: L, the number of formulas.",
    "polynomials": "formula-family: M, the polynomials in each formula.",
    "norms": "lifted: the Euclidean norms in the objectives.",
    "tests": "affine-tests, polynomial-tests: Λ, the tests that decide a label. rational-path: those of a piece.",
    "predicates": "algorithm: Λ, its distinct predicates.",
}
_COMPLEXITY = ("boundaries", "pieces", "degree")
_PREFIXES = {"training": "", "validation": "validation_"}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_structure_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to `command`, which receives those given as its `options` dict."""
    types: dict[str, Any] = {"model": Annotated[str | None, typer.Option(help=_MODELS)]}
    for name, text in _SIZES.items():
        spellings = [flag(name), "--parameters"] if name == "features" else [flag(name)]
        types[name] = Annotated[int | None, typer.Option(*spellings, help=text)]
    types["blocks"] = Annotated[str | None, typer.Option(help="formula-family: block sizes, such as 3,2.")]
    types["boxed"] = Annotated[bool, typer.Option("--boxed", help="ridge, lifted: θ is confined to a box.")]

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in types}
        options = {name: value for name, value in given.items() if value is not None and value is not False}
        command(options, **arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [item.replace(kind=keyword) for item in inspect.signature(command).parameters.values()][1:]
    added = [
        inspect.Parameter(name, keyword, annotation=kind, default=False if name == "boxed" else None)
        for name, kind in types.items()
    ]
    wrapped.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    return wrapped


def structure_from(options: Mapping[str, Any]) -> "Structure":
    from certune.theory._structures import KINDS, Structure

    unused = dict(options)
    kind = unused.pop("model", "ridge")
    if kind not in KINDS:
        raise unknown_name("model", kind, KINDS)
    if kind == "ridge" and unused.pop("boxed", False):
        kind = "boxed-ridge"
    record: dict[str, Any] = {"kind": kind}
    missing: list[str] = []
    for field in fields(KINDS[kind]):
        if field.name in _PREFIXES:
            names = [_PREFIXES[field.name] + part for part in _COMPLEXITY]
        else:
            names = ["features" if field.name == "parameters" else field.name]
        if all(name in unused for name in names):
            values = [unused.pop(name) for name in names]
            record[field.name] = dict(zip(_COMPLEXITY, values, strict=True)) if values[1:] else values[0]
        elif field.default is MISSING or any(name in unused for name in names):
            missing += [name for name in names if name not in unused]
    if missing:
        raise InputError(f"The model {kind} needs more sizes. Add {', '.join(map(flag, missing))}.")
    if kind in ("ridge", "boxed-ridge", "elastic-net", "group-lasso"):
        # These hold for any number of rows, so stating the rows does no harm.
        unused = {name: value for name, value in unused.items() if not name.endswith("_rows")}
    if unused:
        raise InputError(f"The model {kind} has no use for {', '.join(map(flag, unused))}. Check --model.")
    if "blocks" in record:
        record["blocks"] = whole_numbers(record["blocks"], "--blocks")
    return Structure.from_dict(record)


def whole_numbers(text: str, name: str, separator: str = ",") -> list[int]:
    try:
        return [int(part) for part in text.split(separator)]
    except ValueError:
        raise InputError(f"{name} has {text!r}. Give whole numbers, such as 2{separator}8.") from None
