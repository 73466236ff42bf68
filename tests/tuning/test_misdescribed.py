"""Data that is described wrongly, or unlike a result's, must never give a quiet answer."""

import re

import numpy as np
import polars as pl
import pytest
from samples import GROUPS, classifier, described, labelled, stores

import certune as ct


def sales(count=60, **options):
    frame = stores(count, **options)
    return frame.with_columns(
        profit=pl.col("sales") * 2,
        size=pl.lit(2.0),
        level=(pl.col("sales") // 4).clip(1, 3).replace_strict({1: "low", 2: "mid", 3: "top"}),
    )


@pytest.fixture(scope="module")
def weighted():
    return ct.tune(ct.Ridge(GROUPS), described(sales(), weight="size"))


@pytest.fixture(scope="module")
def svm():
    return ct.tune(
        classifier(), ct.Instances.from_frame(sales(), instance="store", target="level", positive="top")
    )


@pytest.mark.parametrize("use", ["certify", "fit"])
@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (
            {"target": "profit", "weight": "size"},
            "the target 'sales', and the new data has the target 'profit'",
        ),
        ({"target": "sales"}, "the weight 'size', and the new data has no weights"),
        ({"target": "sales", "weight": "size", "cost_group": "kind"}, "no cost groups"),
        ({"target": "sales", "weight": "size", "positive": ">1"}, "not of a classifier"),
    ],
)
def test_new_data_with_other_roles_is_refused(weighted, use, roles, message):
    with pytest.raises(ct.InputError, match=message):
        getattr(weighted, use)(ct.Instances.from_frame(sales(first=100), instance="store", **roles))


def test_the_positive_class_may_be_left_out_or_respelt_but_not_changed():
    result, fresh = ct.tune(classifier(), described(sales(), positive=">=10")), sales(first=100, seed=1)
    risks = [result.certify(described(fresh, positive=each)).certificate.risk for each in (None, ">= 10.0")]
    assert risks[0].bound == risks[1].bound == result.certify(fresh).certificate.risk.bound
    for other in (">10", ">=11"):
        with pytest.raises(ct.InputError, match="positive class '>=10'"):
            result.certify(described(fresh, positive=other))


def test_arrays_must_keep_their_weights_and_their_split():
    def arrays(seed, **options):
        rng = np.random.default_rng(seed)
        return ct.Instances.from_arrays(rng.normal(size=(30, 12, 2)), rng.normal(size=(30, 12)), **options)

    weights = np.arange(1, 13)
    result = ct.tune(ct.Ridge(), arrays(0, weights=weights))
    assert result.certify(arrays(1, weights=weights)).instances.held_out == 30
    with pytest.raises(ct.InputError, match="with weights, and the new data has no weights"):
        result.certify(arrays(1))
    with pytest.raises(ct.InputError, match="split in another way"):
        result.certify(arrays(1, weights=weights, validation=0.5))


@pytest.mark.parametrize(("positive", "only"), [(">=1000", "<1000"), (">-1000", ">-1000")])
def test_a_classifier_is_not_tuned_on_one_class(positive, only):
    with pytest.raises(ct.InputError, match=f"is of the class '{only}'"):
        ct.tune(classifier(), described(sales(), positive=positive))


def test_new_data_with_one_class_or_new_levels_gets_a_warning(svm, caplog):
    fresh = sales(first=100, seed=1)
    assert not [each for each in svm.certify(fresh).warnings if "class" in each or "never saw" in each]
    respelt = fresh.with_columns(pl.col("level", "kind") + "s")
    svm.fit(respelt)
    for said in (" ".join(svm.certify(respelt).warnings), caplog.text):
        assert "are of the class 'not top'" in said
        assert "rows have levels of 'kind' that the pilot never saw" in said


def test_rounding_is_not_a_better_baseline():
    result = ct.tune(ct.Ridge(GROUPS), described(stores().with_columns(sales=pl.lit(0.1))))
    assert "did better" not in str(result)
    assert not [each for each in result.warnings if "reverses" in each]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "nothing"}, "Every row has a weight of 0"),
        ({"folds": 40}, "The largest has 23, so use fewer folds"),
        ({"split": "side"}, "within each instance"),
        ({"target": "big"}, "holds the classes 'no', 'yes'.*SVM"),
    ],
)
def test_the_message_names_the_cause(options, message):
    frame = sales().with_columns(
        nothing=pl.lit(0),
        side=pl.when(pl.col("store") < "s3").then(pl.lit("train")).otherwise(pl.lit("validation")),
        big=pl.when(pl.col("sales") > 10).then(pl.lit("yes")).otherwise(pl.lit("no")),
    )
    with pytest.raises(ct.InputError, match=message):
        ct.tune(
            ct.Ridge(GROUPS),
            ct.Instances.from_frame(frame, instance="store", **{"target": "sales", **options}),
        )


def test_options_that_would_be_misread_or_ignored_are_refused(weighted):
    with pytest.raises(ct.InputError, match="not a comparison"):
        ct.tune(classifier(), described(sales(), positive="=>3"))
    with pytest.raises(ct.InputError, match="independent must be True or False"):
        ct.Instances.from_targets(np.eye(4), np.eye(4), independent="no")
    with pytest.raises(ct.InputError, match="intercept must be True or False"):
        ct.Ridge(intercept="no")
    with pytest.raises(ct.InputError, match="is for the SVM"):
        ct.tune(ct.Ridge(GROUPS), described(sales()), size_limits=(5, 5))
    with pytest.raises(ct.InputError, match="not Instances"):
        weighted.fit(sales()).predict(described(sales()))
    with pytest.raises(ct.InputError, match=r"rows to predict need every column.*'discount'"):
        weighted.fit(sales()).predict(sales().drop("discount"))


def test_whole_number_classes_are_predicted_as_whole_numbers():
    frame = stores().with_columns(sales=(pl.col("sales") > 10).cast(pl.Int8))
    fitted = ct.tune(classifier(), described(frame)).fit(frame)
    predictions = fitted.predict(frame)
    assert predictions.dtype.kind == "i"
    np.testing.assert_array_equal(predictions, fitted.decision_function(frame) > 0)


@pytest.mark.parametrize("name", ["*", "^s$"])
@pytest.mark.parametrize("column", ["store", "chain", "sales", "kind", "price", "size", "part"])
def test_a_column_may_have_a_name_that_polars_takes_for_a_pattern(column, name, tmp_path, run):
    def outcome(names, folder):
        for file, first in (("old", 0), ("new", 300)):
            frame = labelled(sales(24, first=first, seed=first))
            renamed = {names.get(each.name, each.name): each for each in frame}
            pl.DataFrame(renamed).write_csv(tmp_path / f"{file}.csv")
        old, new, saved = tmp_path / "old.csv", tmp_path / "new.csv", tmp_path / folder
        roles = {"instance": "store", "unit": "chain", "target": "sales", "weight": "size", "split": "part"}
        flags = [f"--{role}={names.get(own, own)}" for role, own in roles.items()]
        group = ",".join(names.get(each, each) for each in ("price", "kind"))
        steps = [
            run("tune", old, *flags, "--group", f"all={group}", "--out", saved),
            run("certify", saved, new),
            run("predict", saved, "--train", new, "--on", new),
        ]
        assert [step.status for step in steps] == [0, 0, 0], steps
        alone = rf"(?<!\S){re.escape(name)}(?=[\s,=])"
        screens = [re.sub(alone, column, each.out).split() for each in steps[:2]]
        return screens, steps[2].out.splitlines()[1:]

    assert outcome({column: name}, "odd") == outcome({}, "plain")


def test_such_a_name_may_be_one_of_two_id_columns_and_have_gaps():
    frame = sales(40).select("store", "price", "sales", "chain")
    frame = frame.with_columns(chain=pl.when(pl.int_range(pl.len()) > 0).then("chain"))
    odd, plain = (
        ct.tune(
            ct.Ridge(),
            ct.Instances.from_frame(frame.rename({"chain": name}), instance=["store", name], target="sales"),
        )
        for name in ("^c$", "chain")
    )
    assert (odd.alpha, odd.dropped.rows) == (plain.alpha, 1)


@pytest.mark.parametrize("model", [ct.Ridge, ct.GroupLasso, ct.ElasticNet])
def test_a_column_that_the_intercept_absorbs_is_named(model):
    store, x = np.arange(600) // 20, np.random.default_rng(0).normal(size=600)
    kind = np.where(store % 2, "mall", "street")
    frame = pl.DataFrame({"store": store, "x": x, "area": store % 7, "kind": kind, "y": x + store % 7})
    data = ct.Instances.from_frame(frame, instance="store", target="y")
    assert any(each.startswith("'area', 'kind' do not vary") for each in ct.tune(model(), data).warnings)
    for fine in (model(intercept=False), model({"x": "x"})):
        assert not any("not vary" in each for each in ct.tune(fine, data).warnings)


def test_differences_of_unlike_columns_warn_and_can_be_taken_in_the_datas_units(run, tmp_path):
    random, names = np.random.default_rng(0), ["lag1", "lag2", "lag3", "lag4"]
    x = random.normal(size=(1200, 4)) * [1, 8, 0.3, 3]
    frame = pl.DataFrame(x, names).with_columns(store=np.arange(1200) // 12, y=random.normal(x.sum(axis=1)))
    frame.write_csv(file := tmp_path / "lags.csv")
    command = "tune", file, "--instance", "store", "--target", "y", "--difference", "lags=lag*", "--out"
    run(*command, tmp_path / "scaled")
    run(*command, tmp_path / "own", "--same-scale", "lag*")
    scaled, own = ct.load(tmp_path / "scaled"), ct.load(tmp_path / "own")
    assert any("same_scale" in each for each in scaled.warnings)
    assert not any("same_scale" in each for each in own.warnings)
    slopes = own.fit(frame).coefficients().select(names).to_numpy()
    assert slopes == pytest.approx(1, abs=0.15)  # the curve is flat
    assert own.estimator().fit(frame[:12, names], frame[:12, "y"]).coef_ == pytest.approx(slopes[0], abs=0.15)
    assert own.held_out.tuned.loss < 0.7 * scaled.held_out.tuned.loss
