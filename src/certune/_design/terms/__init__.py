"""The kinds of term. Every file here is one, and nothing else needs to know of it."""

import importlib
import pkgutil

from certune._data.labels import Labels
from certune._design.term import Sample, Term

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

KINDS = sorted(Term.__subclasses__(), key=lambda kind: (kind.rank, kind.__name__))


def proposed(column: Sample) -> list[Term]:
    is_text = isinstance(column.values, Labels)
    return [term for kind in KINDS if kind.reads_text == is_text and (term := kind.proposed(column))]
