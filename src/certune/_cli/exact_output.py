"""What `certune exact` prints: text as each answer is found, or one JSON record at the end."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import asdict
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Any

import typer

from certune._cli.structure_text import describe
from certune.exact import Branches, Piecewise, Problem, Real, Region, Statement
from certune.exact._certificate import Certificate
from certune.exact._landscape import Landscape
from certune.exact._minimize import Minimum
from certune.exact._problem import Labelings
from certune.exact._real import written_out

_HIGHEST_DEGREE_WRITTEN = 32
_COMBINATIONS = {"all": "all of these hold", "none": "none of these holds"}


def _number(number: Real | float | None) -> Any:
    """The nearest float, and the number itself unless its minimal polynomial is too large to find."""
    if not isinstance(number, Real):
        return None if number is None else str(number)
    return {
        "value": float(number) if abs(number) < 1e308 else None,
        "exact": written_out(number, _HIGHEST_DEGREE_WRITTEN),
    }


def _readable(number: Real) -> str:
    """A long fraction is easier to take in with its digits beside it."""
    text = str(number)
    return f"{text} ≈ {number:.10g}" if len(text) > 7 and "/" in text and number.is_rational else text


def _point(point: Mapping[str, Real]) -> str:
    return ", ".join(f"{name} = {_readable(value)}" for name, value in point.items())


def _point_record(point: Mapping[str, Real]) -> dict[str, Any]:
    return {name: _number(value) for name, value in point.items()}


def _rounded(value: float | Fraction, rounding: str, digits: int = 4) -> str:
    above, below = value.as_integer_ratio()
    return f"{Context(prec=digits, rounding=rounding).divide(Decimal(above), Decimal(below)):g}"


class Report:
    def __init__(self, as_json: bool) -> None:
        self.record: dict[str, Any] = {"format": 1, "warnings": []}
        self._as_json = as_json
        self._label: str | None = None

    def _say(self, text: str, indent: int = 0) -> None:
        if not self._as_json:
            typer.echo(textwrap.indent(text, " " * indent))

    def _entry(self, label: str) -> dict[str, Any]:
        entries: list[dict[str, Any]] = self.record.setdefault("answers", [])
        if label != self._label:
            self._label = label
            entries.append({"instance": label})
            self._say(f"\n{label}")
        return entries[-1]

    def guarantee(self, problem: Problem) -> None:
        found = problem.guarantee
        self.record |= {
            "data": problem.data,
            "structure": found.structure.to_dict(),
            "order": {"text": str(found.order), "source": found.order.source},
            "pdim_bound": found.pdim_bound,
            "note": found.note,
        }
        self._say(f"structure   {describe(found.structure)}")
        self._say(f"data        {', '.join(problem.data) or 'none'}")
        self._say(f"order       Pdim = {found.order}, by {found.order.source}; its constant is unknown")
        bound = "" if found.pdim_bound is None else f"Pdim ≤ {found.pdim_bound:,}. "
        self._say(f"bound       {bound}{found.note}".rstrip())

    def pieces(self, label: str, train: Piecewise, validation: Piecewise | None) -> None:
        entry = self._entry(label)
        for role, function in (("train", train), ("validation", validation)):
            if function is not None:
                pieces = {
                    "".join("0+-"[sign] for sign in signs): text for signs, text in function.pieces.items()
                }
                entry[role] = {"boundaries": function.boundaries, "pieces": pieces}
                self._say(f"{role}, with boundaries {', '.join(function.boundaries) or 'none'}:", 2)
                self._say("\n".join(f"{signs}  {text}".strip() for signs, text in pieces.items()), 4)

    def branches(self, label: str, threshold: str, found: Branches) -> None:
        formulas = [{"free": f.free, "blocks": f.blocks, "matrix": f.matrix} for f in found.formulas]
        self._entry(label)["branches"] = {
            "theorem": found.theorem,
            "combine": found.combine,
            "formulas": formulas,
        }
        self._say(f"{found.theorem}: loss ≥ {threshold} where {_COMBINATIONS[found.combine]}", 2)
        for formula in found.formulas:
            self._say(f"(K, d_k, M, Δ) = {tuple(formula.complexity)}  {formula}", 4)

    def loss(self, label: str, loss: Real) -> None:
        self._entry(label)["loss"] = _number(loss)
        self._say(f"loss = {_readable(loss)}", 2)

    def warn(self, message: object, *_where: object) -> None:
        """Takes the place of `warnings.showwarning`."""
        self.record["warnings"].append(str(message))
        typer.echo(f"Warning: {message}", err=True)

    def landscape(self, label: str, found: Landscape) -> None:
        self._entry(label)["landscape"] = [
            vars(piece)
            | {
                "low": _number(piece.low),
                "high": _number(piece.high),
                "limits": list(map(_number, piece.limits)),
            }
            for piece in found.pieces
        ]
        self._say(str(found), 2)

    def region(self, label: str, threshold: str, found: Region) -> None:
        self._entry(label)["region"] = found.description
        self._say(f"loss ≥ {threshold} {'nowhere' if found.is_empty else f'where {found}'}", 2)

    def labelings(self, found: Labelings) -> None:
        witnesses = {"".join(map(str, labels)): alpha for labels, alpha in found.witnesses.items()}
        self.record["labelings"] = {
            "shattered": found.shattered,
            "witnesses": {labels: _point_record(alpha) for labels, alpha in witnesses.items()},
        }
        count = len(next(iter(witnesses)))
        verdict = "shattered" if found.shattered else "not shattered at these thresholds"
        self._say(f"\n{len(found):,} of the 2^{count} labelings occur: {verdict}")
        for labels, alpha in witnesses.items():
            self._say(f"{labels}   {_point(alpha)}", 2)

    def minimum(self, found: Minimum, tuning: int, held_out: int) -> None:
        lower = found.lower.enclosure(80)[0]
        self.record |= {
            "instances": {"tuning": tuning, "held_out": held_out},
            "alpha": _point_record(found.alpha),
            "loss": _number(found.loss),
            "lower": math.nextafter(float(lower), -math.inf) if abs(lower) < 1e308 else None,
            **{key: getattr(found, key) for key in ("attained", "approach", "exact", "closed")},
            "certificate": None,
        }
        self._say(f"\ninstances   {tuning:,}" + (f" for tuning, {held_out:,} held out" if held_out else ""))
        self._say(f"best        {_point(found.alpha)}")
        self._say(f"mean loss   {_readable(found.loss)}")
        if not found.exact:
            self._say(f"gap         no α has a mean loss below {_rounded(lower, ROUND_FLOOR, 7)}")
            if not found.closed:
                self._say(
                    "The gap asked for was not reached: time ran out, or a jump in the loss holds it open.",
                    12,
                )
                self._say("Try more --seconds or, with one hyperparameter, leave out --gap.", 12)
        elif found.attained:
            self._say("This is the exact minimum.", 12)
        else:
            self._say(
                f"This is the exact infimum. It is not attained: it is the limit from {found.approach}.", 12
            )
        if found.certificate is not None:
            self._certificate(found.certificate, found)

    def _certificate(self, found: Certificate, minimum: Minimum) -> None:
        self.record["certificate"] = {
            "alpha": _point_record(found.alpha),
            "loss_range": list(map(_number, found.loss_range)),
            **{key: asdict(getattr(found, key)) for key in ("risk", "gain", "regret", "uniform")},
        }
        low, high = (f"{end:.10g}" for end in found.loss_range)
        self._say(
            f"\nCertificate for the population's mean loss L, with each loss clipped to [{low}, {high}]"
        )
        if minimum.exact and found.alpha != minimum.alpha:
            self._say(f"at the nearby point {_point(found.alpha)}", 2)
        claims: list[tuple[str, str, Statement]] = [
            ("risk", "L ≤", found.risk),
            ("gain", "L(baseline) − L ≥", found.gain),
            ("regret", "L − inf L ≤", found.regret),
            ("uniform risk", "L ≤", found.uniform.risk),
            ("uniform excess", "L − inf L ≤", found.uniform.excess),
        ]
        for name, claim, statement in claims:
            text = "not made"
            if statement.bound is not None:
                bound = _rounded(statement.bound, ROUND_FLOOR if name == "gain" else ROUND_CEILING)
                vacuous = ", vacuous" if statement.status == "vacuous" else ""
                text = f"{claim} {bound} ({statement.draws:,} instances{vacuous})"
            self._say(f"{name:<16}{text}", 2)
            if statement.reason:
                self._say(textwrap.fill(statement.reason, 90), 18)
        self._say(
            f"Each holds on its own with probability at least 1 − {found.risk.delta:g}, for independent\n"
            "instances, a range chosen without them, and one look: to tune again, use fresh instances."
        )
