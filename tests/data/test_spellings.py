"""An id that is written in two ways is one instance, or is refused with both spellings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import described, stores

import certune as ct
from certune._data import reading

MODEL = ct.Ridge({"a": "price"})
HOURS = pd.date_range("2024-01-01", periods=30, freq="h", tz="UTC")
DAYS = pd.date_range("2024-01-01", periods=30, tz="Europe/Paris")
NUMBERS = [str(each) for each in range(1, 31)]
ROUND = [100_000 * each for each in range(1, 31)]
SURELY = {
    "floats": (NUMBERS, [f"{each}.0" for each in NUMBERS]),
    "floats with a comma": (NUMBERS, [f"{each},0" for each in NUMBERS]),
    "R": (ROUND, [np.format_float_scientific(each, trim="-") for each in ROUND]),
    "zones": (HOURS, HOURS.tz_convert("Europe/Paris")),
    "midnights": (DAYS, DAYS.tz_convert("UTC")),
    "midnights as text": (DAYS, DAYS.astype(str)),
    "zones as text": (HOURS.strftime("%Y-%m-%dT%H:%MZ"), HOURS.tz_convert("Asia/Kolkata").astype(str)),
    "days with a time": (DAYS.strftime("%Y-%m-%d"), DAYS.strftime("%Y-%m-%d 00:00:00")),
}
PERHAPS = {
    "zeros": ([each.zfill(3) for each in NUMBERS], NUMBERS),
    "thousands": (ROUND, [f"{each:,}" for each in ROUND]),
    "case": ([f"s{each}" for each in NUMBERS], [f"S{each}" for each in NUMBERS]),
    "dates": (DAYS.strftime("%Y-%m-%d"), DAYS.strftime("%d/%m/%Y")),
    "American dates": (DAYS.strftime("%Y-%m-%d"), [f"{day.month}/{day.day}/{day.year}" for day in DAYS]),
}


def table(ids, seed=0):
    frame = stores(len(ids), seed).select("store", "price", "sales").to_pandas()
    return frame.assign(store=pd.Series(ids)[frame.store.str[1:].astype(int)].array)


def in_files(folder, *frames, **options):
    for place, frame in enumerate(frames):
        frame.to_parquet(folder / f"{place}.parquet")
    return ct.Instances.from_files(folder, instance="store", target="sales", **options)


def both_ways(cases):
    pairs = {**cases, **{f"{name}, reversed": pair[::-1] for name, pair in cases.items()}}
    return pytest.mark.parametrize(("old", "new"), pairs.values(), ids=pairs)


@both_ways(SURELY)
def test_the_same_ids_are_one_instance_everywhere(old, new, tmp_path):
    result = ct.tune(MODEL, described(table(old)))
    result.save(tmp_path / ".r")
    result = ct.load(tmp_path / ".r")
    fitted = result.fit(table(old))
    assert np.array_equal(fitted.predict(table(new)), fitted.predict(table(old)))
    with pytest.raises(ct.InputError, match="already used the instances"):
        result.certify(table(new, seed=1))
    assert len(in_files(tmp_path, table(old), table(new, seed=1))) == 30


@both_ways(PERHAPS)
def test_ids_that_may_be_the_same_are_refused_with_both(old, new, tmp_path):
    result = ct.tune(MODEL, described(table(old)))
    for use in (
        result.certify,
        result.fit(table(old)).predict,
        lambda frame: len(in_files(tmp_path, table(old), frame)),
    ):
        with pytest.raises(ct.InputError, match="categorical") as refusal:
            use(table(new, seed=1))
        assert any(
            all(f"'{each}'" in str(refusal.value) for each in pair) for pair in zip(old, new, strict=True)
        )


def test_the_remedy_keeps_them_apart(tmp_path):
    old, new = PERHAPS["case"]
    assert len(in_files(tmp_path, table(old), table(new), categorical="store")) == 60
    certified = ct.tune(MODEL, described(table(old))).certify(described(table(new, 1), categorical="store"))
    assert "'s1', which may be the new 'S1'" in " ".join(certified.warnings)


def test_two_spellings_give_the_clean_files_result(tmp_path):
    whole, floats = SURELY["floats"]
    mixed = ct.tune(MODEL, in_files(tmp_path, table(floats), table(whole[:20], 1)))
    clean = ct.tune(MODEL, in_files(tmp_path, table(whole), table(whole[:20], 1)))
    assert mixed.losses.equals(clean.losses)


def test_one_spelling_stays_as_written_and_so_keeps_its_split():
    floats = SURELY["floats"][1]
    assert ct.tune(MODEL, described(table(floats))).losses["store"].to_list() == floats


def test_007_and_7_in_one_column_are_two_instances(tmp_path):
    ids = [*NUMBERS, "007"]
    assert len(in_files(tmp_path, table(ids), table(["007"]))) == 31
    result = ct.tune(MODEL, described(table(ids)))
    assert result.certify(table([f"0{each}" for each in NUMBERS], 1)).instances.held_out == 30


def test_true_and_1_are_one_id_and_one_class(tmp_path):
    assert len(in_files(tmp_path, table([True, False]), table([1, 0]))) == 2
    frame = table(NUMBERS).assign(sales=lambda t: t.sales > 10)
    result = ct.tune(ct.CostSensitiveSVM(), described(frame))
    assert np.array_equal(
        result.fit(frame.astype({"sales": int})).predict(frame), result.fit(frame).predict(frame)
    )


def test_codes_with_decimals_are_not_merged():
    frame = table(["250", "250.0", "250.1"])
    with pytest.raises(ct.InputError, match=r"'250\.0'.*'250'"):
        len(described(frame))
    assert len(described(frame, categorical="store")) == 3


def test_units_are_matched_too():
    def chained(first, form):
        return table(range(first, first + 30), first).assign(chain=lambda t: (t.store % 15).map(form.format))

    result = ct.tune(MODEL, described(chained(0, "{}"), unit="chain"))
    with pytest.raises(ct.InputError, match="already used the units"):
        result.certify(chained(30, "{}.0"))


def test_one_doubtful_column_of_an_id_does_not_refuse_fresh_ones():
    def weekly(week, ids):
        return ct.Instances.from_frame(
            table(ids, seed=week).assign(week=week), instance=["store", "week"], target="sales"
        )

    old, new = PERHAPS["zeros"]
    assert ct.tune(MODEL, weekly(1, old)).certify(weekly(2, new)).instances.held_out == 30


@pytest.mark.parametrize("case", ["floats", "zeros", "zones"])
def test_shards_never_count_an_instance_twice(case, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
    old, new = (SURELY | PERHAPS)[case]
    data = in_files(tmp_path, table(old), table(new, 1))
    if case == "zones":
        assert ct.tune(MODEL, data).losses.select(pl.len()).item() == 30
    else:
        with pytest.raises(ct.InputError, match="may be the same"):
            ct.tune(MODEL, data)
