import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import GROUPS, described, labelled, plain, stores

import certune as ct
from certune._data.source import Request

ALPHA = [0.5, 20.0, 3.0]


def losses(data, model=None):
    objective = ct.Objective(model or ct.Ridge(GROUPS), data)
    return dict(zip(objective.ids, objective(ALPHA).losses, strict=True))


def validating(data):
    """For each instance, the values of `row` in each fold's validation rows."""
    dataset = data.source.load(Request(["row"], classify=False))
    held = dataset.problems()[1]
    parts = np.split(dataset.features.numbers[held.rows, 0].astype(int), held.starts[1:-1])
    folds = dataset.split.folds
    names = dataset.names(np.arange(len(dataset)))
    return {
        name: [part.tolist() for part in parts[k * folds : (k + 1) * folds]] for k, name in enumerate(names)
    }


def numbered(sizes):
    return pl.DataFrame(
        [{"store": name, "row": row, "sales": 1.0} for name, size in sizes.items() for row in range(size)]
    )


def test_every_kind_of_frame_and_file_gives_the_same_losses(tmp_path):
    frame = stores(12)
    expected = losses(described(frame))
    as_pandas = pd.DataFrame(frame.to_dict(as_series=False)).astype({"kind": "category", "price": "Float64"})
    untouched = as_pandas.copy()
    for other in (as_pandas, frame.to_arrow(), frame.lazy()):
        assert losses(described(other)) == expected
    pd.testing.assert_frame_equal(as_pandas, untouched)
    frame.write_parquet(tmp_path / "a.parquet")
    as_pandas.to_csv(tmp_path / "a.csv", index=False)
    as_pandas.to_csv(tmp_path / "a.tsv.gz", sep="\t", index=False)
    for file in tmp_path.iterdir():
        assert losses(ct.Instances.from_files(file, instance="store", target="sales")) == pytest.approx(
            expected
        )


def test_a_table_equals_its_arrays_with_text_as_indicators():
    frame = labelled(stores(9))
    wide = frame.to_dummies("kind")
    columns = ["price", "discount", "noise0", "noise1", "noise2", "kind_bulk", "kind_fancy", "kind_plain"]
    parts = [
        [store.filter(part=part).select(what).to_numpy().squeeze() for store in wide.partition_by("store")]
        for part in ("train", "validation")
        for what in (columns, "sales")
    ]
    from_arrays = losses(ct.Instances.from_arrays(*parts), ct.Ridge([0, 0, 1, 1, 1, 2, 2, 2]))
    assert list(from_arrays.values()) == pytest.approx(list(losses(described(frame, split="part")).values()))


def test_rolling_origins_train_on_all_earlier_rows_and_on_no_later_one():
    frame = numbered({"a": 10, "b": 4, "c": 3}).with_columns(
        week=-pl.col("row"), sales=pl.col("row") ** 2 * 1.0
    )
    data = described(frame, order="week", folds=3, validation=0.6)
    assert validating(data)["a"] == [[5, 4], [3, 2], [1, 0]]
    objective = ct.Objective(ct.Ridge({"row": "row"}), data)
    # So strong a penalty leaves the training rows' mean: of 9; of 9 and 4; and of 9, 4 and 1.
    expected = np.mean([(9 - 4) ** 2, (13 / 2 - 1) ** 2, (14 / 3 - 0) ** 2])
    assert (objective.ids, objective.skipped) == (["a", "b"], 1)
    assert objective([1e12]).losses[1] == pytest.approx(expected)


def test_an_instances_split_depends_on_the_seed_and_its_own_id_alone():
    first = validating(described(numbered({"a": 10, "b": 10, "c": 7})))
    mixed = numbered({"z": 4, "b": 10}).sort("row", maintain_order=True)
    assert validating(described(mixed))["b"] == first["b"] != first["a"]
    assert [len(folds[0]) for folds in first.values()] == [3, 3, 2]
    assert validating(described(numbered({"b": 10}), seed=1))["b"] != first["b"]


def test_random_splits_favour_no_row():
    held = validating(described(numbered({f"s{k}": 5 for k in range(3000)}), validation=0.4))
    assert np.bincount(np.ravel(list(held.values()))) == pytest.approx([1200] * 5, abs=4 * 27)  # 27 is the sd


def test_folds_validate_every_row_once():
    folds = validating(described(numbered({"a": 11}), folds=3))["a"]
    assert sorted(map(len, folds)) == [3, 4, 4]
    assert sorted(row for fold in folds for row in fold) == list(range(11))


def test_the_last_rows_by_order_validate():
    frame = numbered({"a": 10}).with_columns(day=pl.date(2024, 12 - pl.col("row"), 1))
    assert sorted(validating(described(frame, order="day", validation=0.2))["a"][0]) == [0, 1]


def test_an_id_may_span_columns_without_confusion():
    frame = pl.DataFrame({"a": ["x,y", "x"] * 3, "b": ["z", "y,z"] * 3, "x": range(6), "y": range(6)})
    assert len(ct.Instances.from_frame(frame, instance=["a", "b"], target="y")) == 2


def test_small_instances_are_skipped_by_their_row_count():
    frame = numbered({"one": 1, "two": 2, "five": 5})
    assert ct.Objective(ct.Ridge(), described(frame)).ids == ["two", "five"]
    assert ct.Objective(ct.Ridge(), described(frame, folds=3)).skipped == 2
    with pytest.raises(ct.InputError, match="each needs at least 9 rows"):
        ct.Objective(ct.Ridge(), described(frame, folds=9))


def test_missing_values_cost_rows_only_in_columns_that_are_used():
    frame = stores(30).with_row_index()
    holes = frame.with_columns(price=pl.when(pl.col("index") % 20 > 0).then("price"), unused=None)
    assert losses(described(holes)) == losses(described(frame.filter(pl.col("index") % 20 > 0)))
    assert ct.tune(ct.Ridge(GROUPS), described(holes)).dropped.columns == {
        "price": holes["price"].null_count()
    }
    with pytest.raises(ct.InputError, match=r"'price' has \d+ missing values, the first in position 0 of"):
        losses(described(holes, missing="error"))
    with pytest.raises(ct.InputError, match=r"5% of the rows .* 'price'"):
        losses(described(holes, max_dropped=0.01))


def test_a_weight_column_equals_repeated_rows():
    frame = labelled(stores(8)).with_columns(times=pl.int_range(pl.len()) % 4)
    repeated = frame[np.repeat(np.arange(len(frame)), frame["times"])]
    assert losses(described(frame, split="part", weight="times")) == pytest.approx(
        losses(described(repeated, split="part"))
    )


def test_the_mean_is_over_folds_then_units_then_draws():
    frame = stores(5).with_columns(chain=pl.col("store") == "s0")
    objective = ct.Objective(ct.Ridge(GROUPS), described(frame, unit="chain", folds=3), clip=2.0)
    by_fold = np.concatenate(objective.mean(np.array(ALPHA)).fold_losses).reshape(5, 3)
    assert by_fold.min() < 2 < by_fold.max()
    clipped = np.minimum(by_fold, 2).mean(axis=1)
    np.testing.assert_allclose(objective(ALPHA).losses, clipped)
    assert objective(ALPHA).loss == pytest.approx((clipped[0] + clipped[1:].mean()) / 2)
    slope = (objective([0.5001, 20, 3]).loss - objective([0.4999, 20, 3]).loss) / 2e-4
    assert objective(ALPHA).gradient[0] == pytest.approx(slope, rel=1e-4)


def test_the_relative_loss_divides_by_the_training_variance_down_to_a_floor():
    frame = labelled(stores(40))
    variances = (
        frame.filter(part="train")
        .group_by("store", maintain_order=True)
        .agg(pl.col("sales").var(ddof=0))["sales"]
    )
    absolute, relative = (
        ct.Objective(ct.Ridge(GROUPS), described(frame, split="part"), loss=loss)(ALPHA).losses
        for loss in ("absolute", "relative")
    )
    np.testing.assert_allclose(absolute / relative, np.maximum(variances, np.percentile(variances, 5)))


def test_scales_are_pooled_within_instances_and_indicators_are_left_alone():
    frame = labelled(stores(15)).with_columns(
        flag=pl.col("price") > 5, size=pl.col("store").str.slice(1).cast(int)
    )
    model = ct.Ridge({"a": ["price", "flag", "size", "kind"]})
    scales = ct.Objective(model, described(frame, split="part")).criterion.design.scale
    train = frame.filter(part="train")
    within = train.select(
        ((pl.col("price") - pl.col("price").mean().over("store")) ** 2).mean().sqrt()
    ).item()
    assert scales == pytest.approx([within, 1, 1, 1, 1, train["size"].std(ddof=0)])


@pytest.mark.parametrize(
    "convert", [np.float32, np.int16, np.bool_, lambda x: np.asfortranarray(x)[::-1][::-1]]
)
def test_arrays_of_any_type_are_read_and_never_changed(convert):
    rng = np.random.default_rng(0)
    x, y = convert((rng.random((4, 12, 3)) > 0.5) * 1.0), rng.standard_normal((4, 12))
    x.flags.writeable = y.flags.writeable = False
    expected = losses(ct.Instances.from_arrays(x.astype(float).tolist(), y.tolist()), ct.Ridge())
    assert losses(ct.Instances.from_arrays(x, y), ct.Ridge()) == expected


X, Y = np.ones((2, 4, 3)), np.ones((2, 4))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ct.Instances.from_arrays(X[0], Y[0]), r"one \(rows, columns\) array for each instance"),
        (lambda: ct.Instances.from_arrays(X, Y[:, :3]), "Entry 0 of b has 3 rows"),
        (lambda: ct.Instances.from_arrays(X, Y, X[..., :2], Y), "A_val has 2 of 2"),
        (lambda: ct.Instances.from_arrays(X, Y, X), "together"),
        (lambda: ct.Instances.from_arrays([], []), "no instances"),
        (lambda: ct.Instances.from_arrays(X * [[[1]], [[np.nan]]], Y), "Entry 1 of A holds a missing"),
        (lambda: ct.Instances.from_arrays(X * 1j, Y), "real numbers"),
        (lambda: ct.Instances.from_arrays(X * 1e200, Y), "Rescale"),
        (lambda: ct.Instances.from_arrays(X, Y, weights=-Y), "cannot be negative"),
        (lambda: ct.Instances.from_arrays(X, Y, ids=["a", "a"]), "'a' more than once"),
        (lambda: ct.Instances.from_targets(X[0], Y), r"Y \(rows, targets\)"),
        (lambda: described(stores(3), folds=3, split="kind"), "folds and split"),
        (lambda: described(stores(3), validation=1), "below 1"),
        (lambda: described(stores(3), fold=3), "Did you mean 'folds'"),
        (lambda: described(stores(3), weight="price2"), "Did you mean 'price'"),
        (lambda: described(stores(9), weight="discount"), "cannot be negative"),
        (lambda: described(stores(3), split="kind"), "'train' or 'validation'"),
        (
            lambda: described(stores(3).with_columns(is_train=True), split="is_train"),
            "'train' or 'validation'",
        ),
        (lambda: described(stores(3), unit="kind"), "more than one unit"),
        (lambda: stores(3), "must be Instances"),
    ],
)
def test_faulty_data_names_its_fault(make, message):
    with pytest.raises(ct.InputError, match=message):
        ct.Objective(plain(ct.Ridge), make())


def test_roles_are_never_features_by_default_and_the_target_never_is():
    data = described(labelled(stores(3)), unit="chain", split="part", weight="price")
    assert data.columns == ["discount", "noise0", "noise1", "noise2", "kind"]
    with pytest.raises(ct.InputError, match="cannot also be a feature"):
        ct.Objective(ct.Ridge({"a": ["sales"]}), data)
