"""The models that the flags of `certune tune` describe."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from certune import _options
from certune._cli import parsing
from certune._errors import InputError
from certune._io import open_table
from certune._linear.catalogue import BUILT_IN
from certune._linear.group_lasso.model import GroupLasso
from certune._linear.model import Model
from certune._linear.ridge.model import Ridge
from certune._linear.ridge.penalties import Penalty
from certune._linear.svm.model import CostSensitiveSVM


@dataclass(frozen=True)
class ModelFlags:
    model: str | None
    compare: bool
    group: list[str] | None
    features: list[str] | None
    difference: list[str] | None
    second_difference: list[str] | None
    penalty: list[str] | None
    unpenalized: list[str] | None
    fixed: list[str] | None
    intercept: bool
    scale: bool
    shrink_to: str | None
    lam: float | None

    def models(self) -> list[Model]:
        name = _options.choice("--model", self.model or "ridge", list(BUILT_IN))
        common: dict[str, Any] = {
            "fixed": parsing.fixed(self.fixed),
            "intercept": self.intercept,
            "scale": self.scale,
        }
        groups = parsing.named_columns("--group", self.group)
        features = parsing.columns("--features", self.features)
        if name == "svm":
            self._refuse(
                "the SVM", "compare", "difference", "second_difference", "penalty", "unpenalized", "shrink_to"
            )
            used = [*features, *(column for members in groups.values() for column in members)]
            return [
                CostSensitiveSVM(lam=1.0 if self.lam is None else self.lam, features=used or None, **common)
            ]
        self._refuse("a regression", "lam")
        if features:
            raise InputError("--features is for the SVM. Name a regression's features with --group.")
        common["unpenalized"] = parsing.columns("--unpenalized", self.unpenalized)
        if self.compare:
            self._refuse("--compare", "difference", "second_difference", "penalty")
            # What is named stays as it is, and the rest is compared.
            families = [BUILT_IN[name]] if self.model else [Ridge, GroupLasso]
            centres = [self.shrink_to] if self.shrink_to else ["zero", "pooled"]
            common["groups"] = groups or None
            return [family(**common, **{"shrink_to": centre}) for family in families for centre in centres]
        common["shrink_to"] = self.shrink_to or "zero"
        if name == "ridge":
            return [Ridge(groups or None, penalties=self._penalties(), **common)]
        self._refuse("the group lasso", "difference", "second_difference", "penalty")
        return [GroupLasso(groups or None, **common)]

    def _refuse(self, user: str, *flags: str) -> None:
        for flag in flags:
            if (value := getattr(self, flag)) is not None and value is not False and value != []:
                raise InputError(f"--{flag.replace('_', '-')} does not apply to {user}.")

    def _penalties(self) -> dict[str, Penalty]:
        given = [
            (name, Penalty.difference(columns, order))
            for order, flag, texts in (
                (1, "--difference", self.difference),
                (2, "--second-difference", self.second_difference),
            )
            for name, columns in parsing.named_columns(flag, texts).items()
        ]
        for name, path in parsing.pairs("--penalty", self.penalty, "NAME=FILE").items():
            table = open_table(path)
            given.append(
                (name, Penalty(np.array(table.load(numbers=table.columns).to_numpy()), table.columns))
            )
        names = [name for name, _ in given]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two penalties are named {twice[0]!r}.")
        return dict(given)
