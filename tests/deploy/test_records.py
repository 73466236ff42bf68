"""Rows as dicts, which need no table, give what the same rows give in one."""

import copy
import datetime
import warnings
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import certune as ct
from certune._data import records
from certune._deploy import predicting

DAY = datetime.date(2024, 1, 1)


def shops(ids):
    random, rows = np.random.default_rng(0), 30 * len(ids)
    day, price, kind = np.arange(rows) % 30, random.uniform(5, 9, rows), random.choice(["a", "b", "7"], rows)
    y = (
        price
        + (kind == "a")
        + day / 3
        + random.normal(size=len(ids)).repeat(30)
        + random.normal(0, 0.1, rows)
    )
    columns = {"day": np.datetime64(DAY) + day, "price": price, "kind": kind, "y": y}
    return pl.DataFrame({"shop": np.repeat(ids, 30)} | columns)


@pytest.fixture(scope="module", params=["numbers", "words", "ridge"])
def fitted(request):
    table = shops(
        ["Oslo", "bern", "01", "2024-01-05", "7", "x y"] if request.param == "words" else range(1, 9)
    )
    roles = {"instance": "shop", "target": "y", "order": "day", "categorical": ["kind"]}
    if request.param == "ridge":
        return ct.tune(ct.Ridge(), ct.Instances.from_frame(table, **roles)).fit(table)
    return ct.fit(table, **roles)


def outcome(fitted, rows):
    with warnings.catch_warnings(record=True, action="always") as said:
        try:
            found = (
                np.append(fitted.predict(rows), fitted.predict_interval(rows)).round(9).astype(str).tolist()
            )
        except ct.InputError as error:
            found = str(error)
    return found, [str(each.message) for each in said]


NUMBERS = (
    "7,5",
    "7.5",
    "7.125",
    "7,125",
    "07",
    "75e-1",
    "1e999",
    " 7",
    "7%",
    "NA",
    "",
    "x",
    np.float32(7.1),
    Decimal("7.1"),
)
DATES = (
    "3 Feb 2024",
    "2024-02-03T04:05:06+01:00",
    "13/2/2024",
    "3/2/2024",
    "2024.02",
    "2024-W05",
    "20240203",
    "10:30",
)
ROW = st.fixed_dictionaries(
    {
        "shop": st.sampled_from(
            [1, 7, 70, "7", "07", 7.0, True, "Oslo", "oslo", "Bern", "Rome", "x y", "5/1/2024", None]
        ),
        "price": st.sampled_from([6.5, 7, 0.001, 1e4, 1e70, None, np.nan, np.inf, True, *NUMBERS]),
        "kind": st.sampled_from(["a", "A", "a.", 7, "07", "new", " new", "NA", "None", None]),
    },
    optional={
        "day": st.sampled_from([DAY, "2024-02-03", datetime.datetime(2024, 2, 3, 4), None, *DATES]),
        "other": st.sampled_from(["1,5", "1.234.567", "word"]),
    },
)


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(row=ROW)
def test_a_dict_gives_what_its_table_gives(fitted, row):
    found = outcome(fitted, row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predicting, "plain_rows", lambda *_: None)
        assert found == outcome(fitted, row)


def test_plain_rows_open_no_table_and_keep_their_order(fitted, monkeypatch):
    rows = [{"shop": 7, "price": price, "kind": "b", "day": DAY} for price in (6.0, 8, 7.0)]
    expected = fitted.predict(pl.DataFrame(rows * 20, strict=False))[:3]
    assert fitted.predict({name: [each[name] for each in rows] for name in rows[0]}) == pytest.approx(
        expected
    )
    monkeypatch.delattr(predicting, "frame_table")
    for given_as in (rows, pl.DataFrame(rows, strict=False), pl.DataFrame(rows, strict=False).to_pandas()):
        assert fitted.predict(given_as) == pytest.approx(expected)


def test_text_with_one_reading_and_values_that_need_a_notice_open_no_table(fitted, monkeypatch):
    monkeypatch.delattr(predicting, "frame_table")
    typed = {"shop": 7, "price": 7.125, "kind": "b", "day": datetime.date(2024, 2, 3)}
    written = {"shop": "7", "price": "7.125", "kind": "b", "day": "3 Feb 2024"}
    assert fitted.predict(written) == fitted.predict(typed)
    for change, words in (({"price": 1e4}, "far outside"), ({"kind": "new"}, "never saw")):
        with pytest.warns(UserWarning, match=words):
            fitted.predict(typed | change)


def test_a_dict_of_uneven_lists_is_refused():
    with pytest.raises(ct.InputError, match="lists of one length"):
        records.as_frame({"a": [1, 2], "b": 3})


def test_rows_taken_in_one_by_one_give_what_they_do_together_and_leave_a_copy_alone():
    table = shops(range(40)).drop("day")
    old, new = table[:300], table[300::20].sample(fraction=1, shuffle=True, seed=0)
    fitted = ct.fit(old, instance="shop", target="y", shared="linear", exclude="kind")
    kept, before, together = copy.copy(fitted), fitted.predict(table), copy.copy(fitted).update(new)
    for row in new.iter_rows(named=True):
        fitted.update(row)
    assert fitted.predict(table) == pytest.approx(together.predict(table))
    assert fitted.predict(new.row(-1, named=True)) == pytest.approx(together.predict(new)[-1])
    assert (kept.predict(table) == before).all()
