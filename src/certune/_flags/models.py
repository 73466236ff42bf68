"""The built-in models' options, and the flags that choose among the models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from certune import _options
from certune._design import families
from certune._errors import InputError
from certune._flags.flag import Flag, Flags, Keywords, Section, Written
from certune._flags.forms import Columns, Form, Named, Numbers, Switch, Words
from certune._flags.table import COLUMNS

NAMED_COLUMNS = Named("NAME=COL,COL*", each=COLUMNS)


def _differences(name: str, order: int, meaning: str) -> Flag:
    return Flag(
        name,
        NAMED_COLUMNS,
        meaning,
        fills="penalties",
        to_keyword=lambda named: {
            k: {"matrix": None, "order": order, "columns": v} for k, v in named.items()
        },
        from_keyword=lambda saved: {k: v["columns"] for k, v in saved.items() if v["order"] == order},
    )


def _matrices(files: Mapping[str, Path]) -> dict[str, Keywords]:
    from certune._io import open_table

    tables = {name: open_table(file) for name, file in files.items()}
    return {
        name: {"matrix": table.load(numbers=table.columns).to_numpy(), "order": 0, "columns": table.columns}
        for name, table in tables.items()
    }


GROUP = Flag(
    "group",
    NAMED_COLUMNS,
    "Columns that share a penalty. Only named columns are then features.",
    usual="a group each",
    fills="groups",
)
PENALTIES = (
    _differences("difference", 1, "Ridge: penalise the first differences of these columns' coefficients."),
    _differences("second-difference", 2, "Ridge: penalise their second differences."),
    Flag(
        "penalty",
        Named("NAME=FILE", each=Form("", Path)),
        "Ridge: a penalty matrix, as a table whose header names its columns.",
        fills="penalties",
        to_keyword=_matrices,
        from_keyword=lambda saved: {},  # a result does not keep the file
    ),
    Flag(
        "same-scale",
        COLUMNS,
        "Ridge: give these columns one scale, so that differences are in their own units.",
    ),
)
SHRINK_TO = Flag("shrink-to", Form("zero|pooled"), "What the penalties pull towards.", "zero")
COMMON = (
    Flag("fixed", Named("NAME=VALUE", each=Form("", float)), "Hold a hyperparameter at this value."),
    Flag("intercept", Switch(), "Give each instance an intercept.", True),
    Flag("scale", Switch(), "Divide features by their pooled standard deviations.", True),
)
REGRESSION = (
    GROUP,
    Flag("unpenalized", COLUMNS, "Features that are fitted without a penalty."),
    SHRINK_TO,
    *COMMON,
)
SVM = (
    Flag("features", Columns("COL,COL*"), "SVM: the features.", usual="every column without a role"),
    replace(
        GROUP,
        fills="features",
        to_keyword=lambda groups: [column for columns in groups.values() for column in columns],
        from_keyword=lambda features: {},
        note="With the SVM, --group only picks the features, as --features does. "
        "What is tuned is a cost for each class, or for each value of --cost-group.",
    ),
    Flag("lam", Form("NUMBER", float), "SVM: the fixed ridge penalty.", 1.0),
    *COMMON,
)
TRAITS = Flag("traits", COLUMNS, "Hierarchical or forecast: columns that describe an instance.")
FORECASTER = (
    Flag("horizon", Form("N", int), "Forecast so many periods of each series."),
    Flag(
        "season",
        Numbers("N[,N]"),
        "Forecast: the periods in each season, or 1 for none.",
        usual="from the dates",
    ),
    Flag("step", Form("LENGTH"), "Forecast: one period, such as '1 week' or 5.", usual="the usual one"),
    Flag("absent", Form("auto|unknown|zero"), "Forecast: what a period without a row means.", "auto"),
    Flag(
        "known",
        Words("COL[,COL]"),
        "Forecast: the columns that are known ahead; '' for none.",
        usual="all that change",
    ),
)
HIERARCHICAL = (
    GROUP,
    Flag(
        "family",
        Form("|".join(["auto", *families.NAMES])),
        "Hierarchical: the kind of target, such as numbers, two classes or counts.",
        "gaussian",
    ),
    TRAITS,
    Flag("factor", COLUMNS, "Hierarchical: a further grouping of the rows.", fills="factors"),
    Flag("splines", COLUMNS, "Hierarchical: columns whose effect may be a smooth curve."),
    Flag("offset", Form("COL"), "Hierarchical: a column that is added to the score, such as a log exposure."),
    Flag(
        "shared",
        Form("auto|linear|trees"),
        "Hierarchical: whether all instances share boosted trees.",
        "auto",
    ),
    Flag(
        "correlated",
        Form("auto|true|false"),
        "Hierarchical: whether the covariance is full.",
        "auto",
        to_keyword=lambda word: {"true": True, "false": False}.get(word, word),
    ),
)
FITTED_MODEL = Flags(
    *(replace(flag, default=None, usual="auto") if flag.name == "family" else flag for flag in HIERARCHICAL),
    *FORECASTER,
    Flag("formula", Form("FORMULA"), "The very model, in lme4's notation, such as 'y ~ x + (x | group)'."),
    Flag("reml", Switch(), "With a Gaussian formula, use REML and not maximum likelihood.", True),
)


@dataclass(frozen=True)
class ModelRow:
    in_python: str
    flags: Flags
    compared: bool = False
    """Whether --compare tries it when no --model is given."""


MODELS = {
    "ridge": ModelRow("Ridge", Flags(*REGRESSION, *PENALTIES), compared=True),
    "group-lasso": ModelRow("GroupLasso", Flags(*REGRESSION), compared=True),
    "elastic-net": ModelRow("ElasticNet", Flags(*REGRESSION)),
    "svm": ModelRow("CostSensitiveSVM", Flags(*SVM)),
    "hierarchical": ModelRow("Hierarchical", Flags(*HIERARCHICAL)),
    "forecaster": ModelRow("Forecaster", Flags(*FORECASTER, TRAITS)),
}

Described = tuple[str, Keywords]
"""A model's name and its arguments, as a result saves them."""


class ModelChoice(Section):
    """The flags of these models, of which the first is the default. With several, also --model and --compare."""

    def __init__(self, *names: str) -> None:
        self._rows = {name: MODELS[name] for name in names}
        self._model = Flag("model", Form("|".join(names)), "The model.", names[0])
        self._compare = Flag(
            "compare",
            Switch(),
            "Choose among the models and what they shrink to, on the tuning instances.",
            False,
            note="--compare has nothing to compare: leave out --model or --shrink-to.",
            idle=lambda written: written["compare"] and {"model", "shrink-to"} <= set(written),
        )

    def __iter__(self) -> Iterator[Flag]:
        yield from (self._model, self._compare) if len(self._rows) > 1 else ()
        for row in self._rows.values():
            yield from row.flags

    def read(self, written: Written) -> list[Described]:
        names = [_options.choice("--model", self._name(written), list(self._rows))]
        if names[0] == "forecaster" and "horizon" not in written:
            raise InputError("A forecaster needs --horizon: the number of periods to forecast.")
        if not self._compare.read(written):
            return [(names[0], self._arguments(names[0], written))]
        # What is named stays as it is, and the rest is compared.
        if "model" not in written:
            names = [name for name, row in self._rows.items() if row.compared]
        elif SHRINK_TO not in self._rows[names[0]].flags:
            raise InputError(f"--compare does not apply to the model {names[0]}.")
        centres = [written["shrink-to"]] if "shrink-to" in written else ["zero", "pooled"]
        return [
            (name, self._arguments(name, {**written, "shrink-to": to})) for name in names for to in centres
        ]

    def _name(self, written: Written) -> str:
        return (
            "forecaster"
            if "horizon" in written and "model" not in written
            else str(self._model.read(written))
        )

    def notes(self, written: Written) -> list[str]:
        return [*self._compare.notes(written), *self._rows[self._name(written)].flags.notes(written)]

    def write(self, name: str, arguments: Keywords, compared: Sequence[tuple[str, str]]) -> dict[str, Any]:
        """The flags for a model that was chosen from `compared`: each one's name, and what it shrinks to."""
        flags = self._rows[name].flags
        written = {**({"model": name} if len(self._rows) > 1 else {}), **flags.write(arguments)}
        if len(compared) > 1:
            written = {"compare": True, **written}
            for flag, values in zip(("model", "shrink-to"), zip(*compared, strict=True), strict=True):
                written.pop(flag, None)
                written |= {flag: values[0]} if len(set(values)) == 1 else {}
            if [(each, its["shrink_to"]) for each, its in self.read(written)] != list(compared):
                raise ValueError("--compare would try other models, or these in another order.")
        if not flags.gives({**flags.write(arguments), **written}, arguments):
            raise ValueError("Only Python can give these arguments.")
        return written

    def _arguments(self, name: str, written: Written) -> Keywords:
        flags = self._rows[name].flags
        taken = {"model", "compare", *(flag.name for flag in flags)}
        for flag in self:
            if flag.name in written and flag.name not in taken:
                users = " or ".join(each for each, row in self._rows.items() if flag in row.flags)
                raise InputError(
                    f"--{flag.name} does not apply to the model {name}. It is for --model {users}."
                )
        return flags.read(written)


ANY_MODEL = ModelChoice(*MODELS)
