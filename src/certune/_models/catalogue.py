"""The built-in models by name, and each kind of model's learner. Each is imported only when it is used."""

import pkgutil
from typing import Any

from certune._errors import InputError, unknown_name
from certune._models.custom.custom import Custom
from certune._models.formula.model import FormulaModel
from certune._models.learner import Learner
from certune._models.mixed.model import Hierarchical
from certune._models.penalised.model import Penalised
from certune._models.penalised.own import Model
from certune._models.series.model import Forecaster
from certune._store.settings import Keywords

# A saved result can name only these, so loading one imports nothing else.
_BUILT_IN = {
    "ridge": "penalised.ridge:Ridge",
    "group-lasso": "penalised.group_lasso:GroupLasso",
    "elastic-net": "penalised.elastic_net:ElasticNet",
    "svm": "penalised.svm:CostSensitiveSVM",
    "hierarchical": "mixed.model:Hierarchical",
    "formula": "formula.model:FormulaModel",
    "forecaster": "series.model:Forecaster",
}


def built_in(name: str, arguments: Keywords) -> Any:
    """From the arguments as a result saves them."""
    if name not in _BUILT_IN:
        raise unknown_name("model", name, _BUILT_IN)
    kind = pkgutil.resolve_name(f"{__package__}.{_BUILT_IN[name]}")
    return kind.of(arguments) if issubclass(kind, Penalised) else kind(**arguments)


def learner_class(model: object) -> type[Learner]:
    if isinstance(model, Custom):
        from certune._models.custom.learner import CustomLearner

        return CustomLearner
    if isinstance(model, Forecaster):
        from certune._models.series.learner import SeriesLearner

        return SeriesLearner
    if isinstance(model, FormulaModel):
        from certune._models.formula.learner import FormulaLearner

        return FormulaLearner
    if not isinstance(model, Model | Penalised | Hierarchical):
        raise InputError(f"The model must be one such as certune.Ridge(), or a certune.Model, not {model!r}.")
    # It would inherit bounds that were proved for other mathematics.
    if not isinstance(model, Model) and not type(model).__module__.startswith(f"{__package__}."):
        raise InputError(
            f"{type(model).__name__} is a subclass of a built-in model. Use that one as it is, or subclass "
            "certune.Model."
        )
    if isinstance(model, Hierarchical):
        from certune._models.mixed.learner import MixedLearner

        return MixedLearner
    from certune._models.penalised.learner import PenalisedLearner

    return PenalisedLearner
