"""Names and masks on arrays are honoured or refused, and never dropped."""

import numpy as np
import pandas as pd
import pytest
from samples import described, stores

import certune as ct

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(20, 12, 3)), RNG.normal(size=(20, 12))
FRAMES = [pd.DataFrame(each, columns=["a", "b", "c"]) for each in A]


def test_a_penalty_frame_applies_to_the_columns_that_it_names():
    data, names = described(stores()), ["noise1", "price"]
    given = [pd.DataFrame([[1.0, -3.0]], columns=names), ct.Penalty([[1, -3]], names)]
    by_frame, by_list = (ct.Objective(ct.Ridge(penalties=each), data)([2.0]).loss for each in given)
    assert by_frame == by_list


def test_a_series_is_read_by_its_names():
    data = ct.Instances.from_arrays(FRAMES, B)
    objective = ct.Objective(ct.Ridge(), data)
    assert objective(pd.Series({"c": 9, "a": 1, "b": 3})).loss == objective([1, 3, 9]).loss
    assert objective(pd.Series([1, 3, 9])).loss == objective([1, 3, 9]).loss
    grouped = ct.Objective(ct.Ridge(pd.Series({"c": 1, "a": 0, "b": 0})), data)
    assert grouped([1, 9]).loss == objective([1, 1, 9]).loss


def test_an_integer_is_a_name_or_a_position_but_never_a_guess():
    frame = pd.DataFrame(np.column_stack([np.repeat(np.arange(20), 12), B.ravel(), A.reshape(-1, 3)]))
    data = ct.Instances.from_frame(frame, instance=0, target=1)
    with pytest.raises(ct.InputError, match="Column 2 could be the one of that name, or '4'"):
        ct.Objective(ct.Ridge({"g": [2, 3]}), data)
    assert list(ct.Objective(ct.Ridge({"g": [3, 4]}), data).columns) == ["3", "4"]


def test_frames_as_arrays_keep_their_columns_in_one_order():
    data = ct.Instances.from_arrays(FRAMES, B)
    assert data.columns == ["a", "b", "c"]
    turned = [each[["c", "b", "a"]] for each in FRAMES]
    with pytest.raises(ct.InputError, match="same columns in the same order"):
        ct.Instances.from_arrays(FRAMES, B, turned, B)
    fitted = ct.tune(ct.Ridge(), data).fit(data)
    np.testing.assert_array_equal(fitted.predict(FRAMES), fitted.predict(A).ravel())
    with pytest.raises(ct.InputError, match="same columns in the same order"):
        fitted.predict(turned)


def test_frames_name_a_design_and_its_targets():
    data = ct.Instances.from_targets(FRAMES[0], pd.DataFrame(B.T, columns=[f"v{each}" for each in range(20)]))
    fitted = ct.tune(ct.Ridge({"g": ["a", "c"]}), data).fit(data)
    assert fitted.coefficients().row(3, named=True).keys() == {"instance", "a", "c", "(intercept)"}
    assert fitted.coefficients()["instance"][3] == "v3"
    np.testing.assert_array_equal(fitted.predict(FRAMES[1]), fitted.predict(A[1]))


@pytest.mark.parametrize(
    "use",
    [
        lambda hide: ct.Instances.from_arrays(hide(A), B),
        lambda hide: ct.Instances.from_arrays(A, list(hide(B))),
        lambda hide: ct.Instances.from_arrays(A, B, weights=hide(np.ones(12))),
        lambda hide: ct.Instances.from_targets(hide(A[0]), B.T),
        lambda hide: ct.Instances.from_targets(A[0], hide(B.T)),
        lambda hide: ct.certify(hide(B[0] ** 2), clip=1),
    ],
)
def test_masked_values_are_refused(use):
    def first_hidden(values):
        return np.ma.array(values, mask=np.arange(values.size).reshape(values.shape) == 0)

    use(np.ma.array)
    with pytest.raises(ct.InputError, match="masked values"):
        use(first_hidden)


def test_certify_pairs_by_label():
    rng = np.random.default_rng(0)
    ours = pd.Series(rng.uniform(0, 0.9, 200), index=[f"s{each}" for each in range(200)])
    units = pd.Series(np.arange(200) // 2, index=ours.index)

    def made(other, units):
        return ct.certify(ours, clip=1, baselines={"b": other}, units=units).to_dict()

    right = made(ours.to_numpy() + 0.05, units.to_numpy())
    assert made((ours + 0.05).sort_values(), units.sample(frac=1, random_state=0)) == right
    assert made((ours + 0.05).reset_index(drop=True), units) == right
    with pytest.raises(ct.InputError, match="Baseline 'b' has the labels 'S0'"):
        made(ours.rename(str.upper), units)
    with pytest.raises(ct.InputError, match="in another order"):
        ct.certify(ours.to_numpy(), clip=1, baselines={"b": ours}, units=units[::-1])


def test_certify_warns_of_heavy_clipping():
    losses = np.linspace(0, 10, 100)
    assert "90% of the held-out instances are clipped" in str(ct.certify(losses, clip=1))
    assert ct.certify(losses, clip=10).warnings == []


def test_rows_and_units_in_another_order_are_not_paired_by_position():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), columns=list("abcd"))
    for make in (
        lambda: ct.Instances.from_targets(table, table[::-1]),
        lambda: ct.Instances.from_arrays([table], [table.a[::-1]]),
    ):
        with pytest.raises(ct.InputError, match="in another order"):
            make()
    assert len(ct.Instances.from_targets(table[:-1], table[1:])) == 4
    data = ct.Instances.from_targets(table, table, unit=pd.Series({"d": 2, "a": 1, "b": 1, "c": 3}))
    assert data.source.dataset.units["unit"].to_list() == ["1", "1", "3", "2"]
