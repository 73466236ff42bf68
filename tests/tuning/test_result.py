import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import GROUPS, described, every_model, labelled, stores

import certune as ct


@pytest.fixture(scope="module")
def result():
    return ct.tune(ct.Ridge(GROUPS), described(stores(90), unit="chain"))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *every_model(),
        (
            ct.Ridge(
                penalties={
                    "smooth": ct.Penalty.difference("noise*"),
                    "d": ct.Penalty([[1, 2]], ["price", "noise0"]),
                }
            ),
            {},
        ),
    ],
)
def test_a_saved_result_refits_to_exactly_the_loss_that_tuning_saw(model, options, tmp_path):
    frame = labelled(stores(50))
    tuned = ct.tune(model, described(frame, split="part", **options))
    tuned.save(tmp_path / "result")
    loaded, held = ct.load(tmp_path / "result"), frame.filter(part="validation")
    assert loaded.to_dict() == tuned.to_dict() == json.loads((tmp_path / "result/result.json").read_text())
    for fitted in (
        loaded.fit(frame.filter(part="train").drop("part")),
        loaded.fit(frame, training_only=True),
    ):
        scores, truth = fitted.decision_function(held.drop("sales")), held["sales"].to_numpy()
        by_row = (
            np.maximum(1 - np.where(truth >= 10, 1, -1) * scores, 0) if options else (scores - truth) ** 2
        )
        losses = (
            held.with_columns(loss=by_row).group_by("store", maintain_order=True).agg(pl.col("loss").mean())
        )
        np.testing.assert_allclose(losses["loss"], loaded.losses["tuned_unclipped"], rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(("model", "options"), every_model())
def test_coefficients_in_the_datas_units_give_the_predictions(model, options):
    new = stores(4, seed=1, first=500)
    fitted = ct.tune(model, described(stores(30), **options)).fit(new)
    table = new.join(fitted.coefficients(), on="store", suffix="_slope", maintain_order="left")
    expected = table["(intercept)"] + sum(
        table[f"kind={kind}"] * (table["kind"] == kind) for kind in ("bulk", "fancy", "plain")
    )
    expected += sum(
        table[name] * table[name.removesuffix("_slope")] for name in table.columns if name.endswith("_slope")
    )
    np.testing.assert_allclose(fitted.decision_function(new), expected, atol=1e-9)
    if options:
        assert fitted.predict(new).tolist() == np.where(expected.to_numpy() > 0, ">=10", "<10").tolist()


def test_predictions_keep_the_rows_order_and_explain_their_gaps(result):
    frame = stores(5)
    fitted, order = result.fit(frame), np.random.default_rng(0).permutation(len(frame))
    shuffled = frame[order].select(reversed(frame.columns)).with_columns(extra=1)
    np.testing.assert_allclose(fitted.predict(shuffled), fitted.predict(frame)[order])
    assert np.isfinite(fitted.predict(frame.with_columns(kind=pl.lit("unseen")))).all()
    with pytest.warns(UserWarning, match="no training rows: 's5'"):
        assert np.isnan(fitted.predict(stores(6))).tolist() == (stores(6)["store"] == "s5").to_list()
    with pytest.warns(UserWarning, match="missing in 'price'"):
        assert np.isnan(fitted.predict(frame.with_columns(pl.col("price").shift()))).nonzero()[
            0
        ].tolist() == [0]
    with pytest.raises(ct.InputError, match="'price'"):
        fitted.predict(frame.drop("price"))


def test_arrays_are_fitted_predicted_and_certified_again():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((120, 12, 3))
    y = x[..., 2] + rng.standard_normal((120, 12))
    tuned = ct.tune(ct.Ridge({"a": [2], "b": [0]}), ct.Instances.from_arrays(x[:60], y[:60]))
    fitted = tuned.fit(ct.Instances.from_arrays(x[60:], y[60:]))
    table = fitted.coefficients().drop("instance").to_numpy()
    np.testing.assert_allclose(
        fitted.predict(x[60:]), np.einsum("krd,kd->kr", x[60:, :, [0, 2]], table[:, :2]) + table[:, 2:]
    )
    np.testing.assert_allclose(fitted.predict(x[60])[:, 0], fitted.predict(x[60:])[0])
    assert tuned.certify(ct.Instances.from_arrays(x[60:], y[60:])).certificate.risk.draws == 60
    with pytest.raises(ct.InputError, match="already used the rows of the instances '0', '1'"):
        tuned.certify(ct.Instances.from_arrays(x[58:], y[58:]))


def test_fresh_instances_certify_the_frozen_result(result):
    options, frame = {"unit": "chain", "split": "part"}, labelled(stores(90))
    labels = ct.tune(ct.Ridge(GROUPS), described(frame, **options))
    held_out = frame.filter(pl.col("store").is_in(result.losses.filter(role="held_out")["store"].to_list()))
    renamed = held_out.with_columns(pl.col("store", "chain") + "new")
    with pytest.raises(ct.InputError, match="already used the very rows"):
        labels.certify(renamed)
    again = labels.certify(nudged := renamed.with_columns(pl.col("sales") + 1e-7))
    assert (again.alpha, again.baselines) == (labels.alpha, labels.baselines)
    assert again.certificate.clip == labels.certificate.clip
    for name, losses in labels.held_out.items():
        assert again.held_out[name].loss == pytest.approx(losses.loss)
    for used in (nudged, held_out):
        with pytest.raises(ct.InputError, match="already used the instances"):
            again.certify(used)


def test_fresh_instances_of_a_used_unit_or_without_units_are_refused(result):
    with pytest.raises(ct.InputError, match="already used the units 'c0'"):
        result.certify(stores(3).with_columns(pl.col("store") + "new"))
    with pytest.raises(ct.InputError, match="unit columns"):
        result.certify(described(stores(30, first=900)))


def test_ids_in_another_order_and_another_split_are_refused():
    def named(columns, frame=None, **options):
        return ct.Instances.from_frame(
            stores(30) if frame is None else frame, instance=columns, target="sales", **options
        )

    tuned = ct.tune(ct.Ridge(GROUPS), named(["store", "chain"]))
    with pytest.raises(ct.InputError, match="instance columns"):
        tuned.certify(named(["chain", "store"]))
    with pytest.raises(ct.InputError, match="split in another way"):
        tuned.certify(named(["store", "chain"], stores(30, seed=1, first=90), folds=2))


def test_attributes_mirror_the_json_and_cannot_change_it(result):
    assert result.certificate.gain.shared.bound == result.to_dict()["certificate"]["gain"]["shared"]["bound"]
    result.alpha["price"] = result.to_dict()["alpha"]["price"] = -1
    assert result.alpha["price"] > 0
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_the_table_of_losses_is_the_same_in_pieces(result, tmp_path, monkeypatch):
    whole = result._repr_html_()
    monkeypatch.setattr("certune._store.losses.PIECE", 7)
    result.save(tmp_path)
    assert result._repr_html_() == whole
    for again in (ct.load(tmp_path), pickle.loads(pickle.dumps(result))):  # loading checks the digest
        assert again.losses.equals(result.losses)


def test_id_columns_may_have_the_names_of_the_tables_own(tmp_path):
    data = ct.Instances.from_frame(stores(20).rename({"store": "role"}), instance="role", target="sales")
    ct.tune(ct.Ridge(GROUPS), data).save(tmp_path / "named.json")
    assert ct.load(tmp_path / "named.json").losses["role_id"][0] == "s0"


def test_a_result_is_replaced_only_when_asked_and_survives_a_save_that_is_killed(
    result, tmp_path, monkeypatch
):
    other = ct.tune(ct.Ridge(GROUPS), described(stores(20)))
    result.save(tmp_path)
    with pytest.raises(ct.InputError, match="overwrite"):
        other.save(tmp_path)
    replace = Path.replace
    for victim in ("losses.parquet", "result.json", "result.json"):

        def die(source, destination, victim=victim):
            if Path(destination).name == victim:
                raise SystemExit
            return replace(source, destination)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", die)
            with pytest.raises(SystemExit):
                other.save(tmp_path, overwrite=True)
        assert ct.load(tmp_path).losses.equals(result.losses)
    other.save(tmp_path, overwrite=True)
    assert ct.load(tmp_path).alpha == other.alpha
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == ["losses.parquet", "result.json"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(format=4), "Upgrade certune"),
        (lambda record: record.pop("format"), "not a certune result"),
        (lambda record: record["certificate"].pop("risk"), r"certificate\.risk is missing"),
        (lambda record: record["alpha"].update(price=-1), "damaged"),
        (lambda record: record["alpha"].update(price=float("nan")), "damaged"),
        (lambda record: record["preprocessing"]["scale"].pop(), "damaged"),
        (lambda record: record["alpha"].update(price=7.0), "has been changed"),
        (lambda record: record.update(model="os.system"), "has been changed"),
        (lambda record: record["losses"].update(digest=""), "does not match"),
    ],
)
def test_a_damaged_record_gives_a_clear_error(result, tmp_path, change, message):
    result.save(tmp_path)
    record = result.to_dict()
    change(record)
    (tmp_path / "result.json").write_text(json.dumps(record))
    with pytest.raises(ct.InputError, match=message):
        ct.load(tmp_path)


@pytest.mark.parametrize("name", ["result.json", "losses.parquet"])
def test_a_cut_or_missing_file_gives_a_clear_error(result, tmp_path, name):
    result.save(tmp_path)
    file = tmp_path / name
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(ct.InputError, match="is damaged"):
        ct.load(tmp_path)
    file.unlink()
    with pytest.raises(ct.InputError, match=r"does not exist|is missing"):
        ct.load(tmp_path)
