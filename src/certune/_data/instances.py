"""The public description of a data set: many instances, and how each one's rows are split."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from certune import _options
from certune._data import array_source
from certune._data.records import as_frame
from certune._data.schema import Columns
from certune._data.source import Source
from certune._data.splits import splitter
from certune._data.table_source import Roles, TableSource
from certune._errors import InputError, unknown_name
from certune._io import ReadOptions, Table, frame_table, open_table


class Instances:
    """Many related problems, each a few rows on which one small model is fitted.

    Make one with `from_frame`, `from_files`, `from_arrays` or `from_targets`. A table's columns are
    read when a model asks for them, so a value missing from an unused column costs no row.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        """For certune's own use."""

    def __len__(self) -> int:
        return self.source.count()

    def __repr__(self) -> str:
        return f"<Instances: {len(self):,} with {len(self.columns):,} feature columns>"

    @property
    def columns(self) -> list[str]:
        """The columns that are features by default: those without a role."""
        return list(self.source.schema().features)

    @classmethod
    def from_frame(
        cls,
        df: Any,
        *,
        instance: Columns,
        target: str,
        exclude: Columns | None = None,
        unit: Columns | None = None,
        weight: str | None = None,
        trials: str | None = None,
        cost_group: str | None = None,
        positive: object = None,
        validation: float | None = None,
        folds: int | None = None,
        split: str | None = None,
        order: str | None = None,
        missing: str = "drop",
        max_dropped: float = 0.2,
        seed: int = 0,
        **reading: Any,
    ) -> "Instances":
        """Instances from a pandas, Polars or Arrow table with one row for each observation.

        Args:
            instance: The column or columns that say which instance a row belongs to.
            target: The column to predict.
            exclude: Columns that are not features, by name or by a pattern such as `note*`.
            unit: Columns that group instances which are not independent. A unit counts as one draw.
            weight: A column of row weights. A whole number acts as that many copies of the row.
            trials: For the binomial family, a column with the number of trials whose successes the target counts.
            cost_group: For the SVM, the column whose values get a cost each. By default, the class.
            positive: For the SVM, the positive class: a label, or a comparison such as ">=15".
            validation: The share of each instance's rows that validate; 0.3 by default.
            folds: Cross-validate within each instance instead. With an `order`, at this many rolling origins.
            split: A column that labels each row "train" or "validation" instead.
            order: A column of numbers or dates. The last rows validate, not random ones.
            missing: "drop" leaves out and counts the rows with a missing value; "error" refuses them;
                "fill" gives a missing feature the pilot's median, or a level of its own, and an indicator.
            max_dropped: The largest share of rows that may be dropped. Those without a target do not count.
            seed: With an instance's id, it decides the random split of that instance's rows.
            reading: Options that settle how text is read, such as `categorical`: see docs/reference/input.md.
        """
        roles = Roles(
            instance, target, unit, weight, cost_group, positive,
            validation, folds, split, order, missing, max_dropped, seed, exclude, trials,
        )  # fmt: skip
        options = read_options(reading)
        return cls(TableSource(frame_table(df, options), roles, options))

    @classmethod
    def from_files(
        cls, paths: str | Path | Sequence[str | Path], *, instance: Columns, target: str, **options: Any
    ) -> "Instances":
        """Instances from files or folders of one table, with the options of `from_frame`."""
        named = {name: options.pop(name) for name in list(options) if name in Roles.__dataclass_fields__}
        reading = read_options(options)
        return cls(
            TableSource(open_table(paths, reading, verbatim=False), Roles(instance, target, **named), reading)
        )

    @classmethod
    def from_arrays(
        cls,
        A: Any,
        b: Any,
        A_val: Any = None,
        b_val: Any = None,
        *,
        cost_groups: Any = None,
        weights: Any = None,
        weights_val: Any = None,
        columns: Sequence[str] | None = None,
        ids: Any = None,
        unit: Any = None,
        positive: object = None,
        validation: float | None = None,
        folds: int | None = None,
        seed: int = 0,
    ) -> "Instances":
        """Instances from one entry each: `A[i]` is (rows, columns) and `b[i]` is (rows,). Sizes may differ.
        `A[i]` may be a SciPy sparse matrix.

        Without `A_val` and `b_val`, the rows are split as in `from_frame`. `cost_groups` and `weights`
        describe the rows of `A`, by one entry for each instance or by one for all. `ids` and `unit` have
        a value for each instance. The columns are named x0, x1, … unless `columns` names them, or
        the entries are data frames.
        """
        if (A_val is None) != (b_val is None) or (weights_val is not None and A_val is None):
            raise InputError("Give A_val and b_val together, or neither of them nor weights_val.")
        A, A_val = (list(each) if isinstance(each, Iterator) else each for each in (A, A_val))
        source = array_source.from_arrays(
            (A, b, weights),
            (A_val, b_val, weights_val),
            cost_groups=cost_groups,
            columns=columns,
            ids=ids,
            unit=unit,
            positive=positive,
            split=splitter(validation, folds, A_val is not None, False, seed),
        )
        return cls(source)

    @classmethod
    def from_targets(
        cls,
        X: Any,
        Y: Any,
        *,
        validation: float | None = None,
        folds: int | None = None,
        split: Any = None,
        unit: Any = None,
        independent: bool = False,
        columns: Sequence[str] | None = None,
        ids: Any = None,
        seed: int = 0,
    ) -> "Instances":
        """One instance for each column of `Y` (rows, targets), all on the design `X` and one row split.

        `split` labels each row "train" or "validation", or is True where it validates. Targets recorded
        together are dependent, so a result is certified only if `unit` gives each target's independent
        group, or `independent` vouches for them. The column names of data frames serve as `columns` and `ids`.
        """
        source = array_source.from_targets(
            X,
            Y,
            labels=split,
            columns=columns,
            ids=ids,
            unit=unit,
            independent=_options.flag("independent", independent),
            split=splitter(validation, folds, split is not None, False, seed),
        )
        return cls(source)


def table_instances(data: Any, options: dict[str, Any]) -> Instances:
    """From a frame, or from paths."""
    roles = {name: each for name, each in options.items() if name in Roles.__dataclass_fields__}
    reading = read_options({name: each for name, each in options.items() if name not in roles})
    return Instances(TableSource(opened(data, reading), Roles(**roles), reading))


def opened(data: Any, reading: ReadOptions) -> Table:
    given = data if isinstance(data := as_frame(data), list | tuple) and data else [data]
    are_paths = all(isinstance(each, str | Path) for each in given)
    return open_table(data, reading, verbatim=False) if are_paths else frame_table(data, reading)


def read_options(options: dict[str, Any]) -> ReadOptions:
    for name in options:
        if name not in ReadOptions.__dataclass_fields__:
            raise unknown_name(
                "option", name, [*Roles.__dataclass_fields__, *ReadOptions.__dataclass_fields__]
            )
    return ReadOptions(**options)


def with_baselines(data: object, columns: Sequence[str]) -> tuple[Instances, list[str]]:
    """The data with these columns as the user's own predictions, and their names as the table has them."""
    if not (isinstance(data, Instances) and isinstance(data.source, TableSource)):
        raise InputError(
            "baselines are columns of a table. For other data, give their losses to certune.certify."
        )
    source = data.source.with_baselines(columns)
    return Instances(source), source.baselines


def require_instances(data: object) -> Instances:
    if not isinstance(data, Instances):
        raise InputError(
            f"The data must be Instances, not {type(data).__name__}. "
            "Describe it first, with Instances.from_frame(df, instance=..., target=...)."
        )
    return data
