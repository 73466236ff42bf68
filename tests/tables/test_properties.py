"""Seeded property tests, and a short run of each fuzzing target."""

import random
from decimal import Decimal

import polars as pl
import pytest
from fuzz_tables import TARGETS, attempt, opened
from hypothesis import given, settings
from hypothesis import strategies as st

from certune._io import ReadOptions, frame_table
from certune._io.cells import tidy

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)
finite = st.floats(allow_nan=False, allow_infinity=False)
ids = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc"], include_characters='\n\t",;'), max_size=8
)


@quick
@given(st.lists(st.tuples(ids, finite), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_a_file_gives_what_its_frame_gives(rows, separator):
    frame = pl.DataFrame(rows, ["id", "x"], orient="row")
    expected = frame_table(frame).load(ids=["id"], numbers=["x"])
    assert expected["x"].equals(frame["x"])
    for text in (frame.write_csv(separator=separator), frame.write_ndjson()):
        assert opened(text.encode(), decimal=".").load(ids=["id"], numbers=["x"]).equals(expected)


@quick
@given(st.lists(finite, min_size=1, max_size=6))
def test_a_floats_decimal_text_is_its_shortest(values):
    texts = frame_table(pl.DataFrame({"x": values})).load(decimals=["x"])["x"]
    for value, text in zip(values, texts, strict=True):
        assert float(text) == value
        assert "e" not in text
        assert len(text.strip("-0.").replace(".", "")) <= len(
            Decimal(repr(value)).normalize().as_tuple().digits
        )


@quick
@given(
    st.lists(
        st.sampled_from(["1", "2.5", "1,234", "3,5", "NA", "x", "y", "01/02/2024", "13/02/2024"]), min_size=1
    ),
    st.data(),
)
def test_the_order_of_rows_changes_no_reading(cells, data):
    shuffled = data.draw(st.permutations(cells))
    for role in ("features", "order"):

        def read(column, role=role):
            table = frame_table(pl.DataFrame({"x": column}))
            return attempt(lambda: dict(zip(column, table.load(**{role: ["x"]})["x"], strict=True)))

        assert read(cells) == read(shuffled)


@quick
@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1))
def test_tidying_twice_changes_nothing(texts):
    once = tidy(pl.Series(texts))
    assert tidy(once).equals(once)


@quick
@given(
    st.sampled_from(["separator", "decimal", "encoding", "date_order", "header_line"]),
    st.text(max_size=4) | st.integers(),
)
def test_an_option_is_refused_or_settles_on_one_form(name, value):
    if options := attempt(lambda: ReadOptions(**{name: value})):
        assert ReadOptions(**{name: getattr(options, name)}) == options


@pytest.mark.parametrize("target", TARGETS)
def test_fuzzing_target(target):
    for seed in range(50):
        TARGETS[target](random.Random(seed))
