"""The table of options agrees with the Python calls that it stands for."""

import contextlib
import dataclasses
import inspect
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import certune as ct
from certune._flags import models, table
from certune._io import ReadOptions

CALLS = {
    "from_frame": (table.ROLES, ct.Instances.from_frame),
    "tune": ([*table.TUNING, *table.CONFIGURING], ct.tune),
    **{name: (row.flags, getattr(ct, row.in_python)) for name, row in models.MODELS.items()},
}
# What is not an option, or has a flag of its own in the commands.
NO_ROW = {"df", "reading", "model", "data", "threads", "client", "checkpoint"}
# A portfolio chooses by a Python function, which no flag can give.
NO_ROW |= {"portfolio", "features"}
# Python's None means 0.3 here, and a report always writes the seed. --horizon chooses its model, so may be absent.
OTHER_DEFAULT = {"validation", "seed", "horizon"}


@pytest.mark.parametrize("name", CALLS)
def test_every_python_option_has_a_flag_with_its_default(name):
    flags, call = CALLS[name]
    parameters = inspect.signature(call).parameters
    assert {flag.keyword for flag in flags} - NO_ROW == set(parameters) - NO_ROW
    for flag in flags:
        if flag.keyword not in OTHER_DEFAULT:
            assert parameters[flag.keyword].default == (
                inspect.Parameter.empty if flag.required else flag.default
            )


def test_every_reading_option_has_a_flag():
    assert [flag.keyword for flag in table.READING] == [each.name for each in dataclasses.fields(ReadOptions)]
    written = {"header-line": 3, "categorical": ["a, b", "c"], "na-values": [""]}
    assert table.READING.read(written) == {"header_line": 3, "categorical": ["a", "b", "c"], "na_values": []}


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.text('ab=,."1e- \n\0é', max_size=12), min_size=1, max_size=3))
def test_a_flag_is_refused_or_reads_what_it_writes_again(texts):
    for flag in (models.GROUP, *models.COMMON, *table.TUNING, *table.ROLES, *table.READING):
        if flag.form.kind is not bool:
            with contextlib.suppress(ct.InputError):
                value = flag.read({flag.name: texts if flag.form.repeats else texts[0]})
                assert flag.form.read(flag.form.write(value, Path())) == value


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('ab=,"* é', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_any_column_name_can_be_given_in_quotes(names):
    quoted = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    assert models.GROUP.read({"group": [f"g={quoted}"]}) == {"g": names}
