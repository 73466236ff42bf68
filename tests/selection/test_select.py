import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import certune as ct
from certune._search import selector
from certune._search.selector import Selector, greedy_portfolio

NAMES = ["small", "large", "steady"]


def population(count, seed=0):
    """`small` is best below a size of 1 and `large` above it. `steady` is the best single algorithm."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(size=count)
    costs = np.column_stack([np.where(size < 1, 1, 9), np.where(size < 1, 9, 1), np.full(count, 4)])
    features = pd.DataFrame({"size": size, "noise": rng.normal(size=count)})
    return pd.DataFrame(costs + rng.random((count, 3)), columns=NAMES), features


def select(*tables, **options):
    return ct.select(*tables, threads=1, **options)


@pytest.fixture(scope="module")
def selection():
    return select(*population(400))


def test_the_choice_and_its_certificate_hold_on_new_instances(selection):
    costs, features = population(3000, seed=1)
    chosen = selection.choose(features)
    assert (chosen == np.where(features["size"] < 1, "small", "large")).mean() > 0.95
    mean = costs.to_numpy()[np.arange(3000), [NAMES.index(name) for name in chosen]].mean()
    assert selection.best_single == "steady"
    assert mean <= selection.certificate.risk.bound < 2.5
    assert 2 < selection.certificate.gain.best_single.bound <= costs.mean().min() - mean
    assert "Against every single algorithm" in str(selection)


def test_features_come_in_any_form(selection):
    rows = [{"noise": 0, "size": 0.2, "other": "a"}, {"noise": None, "size": 1e300, "other": "b"}]
    for table in (
        rows,
        pl.DataFrame(rows),
        pd.DataFrame(rows),
        [[0.2, 0], [5, np.nan]],
        {"size": [0.2, 5], "noise": [0, 0]},
    ):
        assert selection.choose(table).tolist() == ["small", "large"]
    for one in (rows[0], [0.2, 0], pd.DataFrame(rows).iloc[0]):
        assert selection.choose(one) == "small"
    with pytest.raises(ct.InputError, match="no column 'noise'"):
        selection.choose({"size": 1})
    with pytest.raises(ct.InputError, match="takes 2 features, not 3"):
        selection.choose(np.ones((4, 3)))


def test_arrays_give_the_numbers_of_columns(selection):
    costs, features = (each.to_numpy() for each in population(400))
    assert [NAMES[at] for at in select(costs, features).choose(features)] == selection.choose(
        features
    ).tolist()


def test_rows_are_paired_by_id_or_by_label_in_any_order():
    costs, features = population(150)
    costs.index = features.index = [f"i{at}" for at in range(150)]
    named = [each.rename_axis("name").reset_index() for each in (costs, features)]
    made = [
        select(costs, features.iloc[::-1]),
        select(named[0].iloc[::-1], pl.DataFrame(named[1].to_dict("list"))),
        select(costs.rename_axis("name"), named[1].iloc[::-1]),
        select(named[0].assign(row_id=range(150)), named[1].iloc[::-1].set_index("name"), instance="name"),
    ]
    assert [each.gap_closed for each in made] == pytest.approx([made[0].gap_closed] * 4)
    assert made[3].algorithms == NAMES
    assert (made[0].gap_closed > 0.7, made[1].features) == (True, ["size", "noise"])


def test_categories_and_missing_values_are_features():
    costs, features = population(200)
    for column in (
        np.where(features["size"] < 1, "sparse", "dense"),
        np.where(features["size"] < 1, np.nan, 1.0),
    ):
        made = select(costs, {"kind": column, "empty": [None] * 200})
        assert made.gap_closed == 1
    assert select(costs, {"kind": ["a", "b"] * 100}).choose({"kind": "unseen"}) in NAMES


def test_held_out_instances_change_nothing_that_is_learned(selection, tmp_path):
    from certune._certify.partition import draw_hashes, is_tuning

    held_out = ~is_tuning(draw_hashes(pl.Series(map(str, range(400))), 0), 0.3)
    costs, features = population(400)
    costs[held_out], features[held_out] = costs[held_out].to_numpy()[:, ::-1] * 50, features[held_out] * 1e3
    changed, fresh = select(costs, features), population(2000, seed=2)[1]
    assert (changed.choose(fresh) == selection.choose(fresh)).all()
    assert (changed.best_single, changed.certificate.clip) == (
        selection.best_single,
        selection.certificate.clip,
    )
    assert changed.held_out != selection.held_out


def test_the_gain_is_over_the_populations_best_algorithm(monkeypatch):
    """The tuning draws alone make `lucky` look best. A gain over it is no gain over `sound`."""
    from certune._certify.partition import draw_hashes, is_tuning

    tunes, rng = is_tuning(draw_hashes(pl.Series(map(str, range(300))), 0), 0.3), np.random.default_rng(0)
    side = rng.random(300) < 0.5
    costs = {"lucky": np.where(side, 0.0, np.where(tunes, 2.0, 9.0)), "sound": 1.2 + rng.random(300) / 9}
    costs["lucky"][~tunes & side] = 2
    made = select(costs, {"side": side + rng.random(300) / 9}, clip=9)
    gain = made.certificate.gain.best_single
    assert (made.best_single, gain.estimate > 3, gain.status) == ("lucky", True, "vacuous")


@pytest.mark.parametrize("how", ["copies", "ids", "unit"])
def test_repeated_instances_certify_no_gain_from_noise(how):
    rng = np.random.default_rng(0)
    costs, features = (
        pd.DataFrame(rng.random((60, 3)).repeat(10, axis=0), columns=list(names)) for names in ("abc", "xyz")
    )
    if how != "copies":
        costs += rng.random(costs.shape) / 100
        features["name"] = np.arange(60).repeat(10)
    if how == "ids":
        costs["name"] = features["name"]
    made = select(costs, features, unit="name" if how == "unit" else None)
    assert made.certificate.gain.best_single.status != "certified"
    assert made.certificate.risk.draws * 10 == made.record.instances["held_out"]


def test_features_are_paid_for_and_dropped_if_they_do_not_pay(selection):
    costs, features = population(400)
    cheap = select(costs, features, feature_costs=np.full((400, 2), 0.25))
    assert cheap.held_out.selected == pytest.approx(selection.held_out.selected + 0.5)
    assert cheap.certificate.gain.best_single.bound < selection.certificate.gain.best_single.bound - 0.4
    dear = select(costs, features, feature_costs=pd.Series(np.full(400, 4.0)))
    assert (set(dear.choose(features)), dear.gap_closed) == ({"steady"}, 0)
    assert "cost more than they save" in str(dear)


def test_few_instances_are_all_learned_from():
    made = select(*population(15))
    assert (made.record.instances, made.gap_closed) == ({"tuning": 15, "held_out": 0}, None)
    assert "Nothing is certified" in str(made)


@pytest.mark.parametrize(
    "change", [lambda costs: -1 / costs, lambda costs: costs * 1e-9, lambda costs: costs * 0]
)
def test_costs_may_be_negative_tiny_or_all_equal(change):
    costs, features = population(200)
    made = select(change(costs), features)
    assert made.gap_closed > 0.8 if change(costs).to_numpy().any() else made.gap_closed is None


def test_a_saved_selection_is_plain_data_and_chooses_alike(selection, tmp_path):
    selection.save(tmp_path)
    loaded, fresh = ct.load(tmp_path), population(500, seed=3)[1]
    assert (loaded.choose(fresh) == selection.choose(fresh)).all()
    assert (loaded.to_dict(), str(loaded)) == (selection.to_dict(), str(selection))
    with pytest.raises(ct.InputError, match="overwrite=True"):
        selection.save(tmp_path)
    with np.load(file := tmp_path / "selection.npz", allow_pickle=False) as archive:
        arrays = dict(archive)
    newer = json.dumps(json.loads(arrays["header"].tobytes()) | {"format": 2}).encode()
    for change, message in (
        ({"right": arrays["right"] * 0}, "trees are broken"),
        ({"scores": arrays["scores"][:5]}, "cannot be read"),
        ({"header": np.frombuffer(newer, np.uint8)}, "Upgrade certune"),
    ):
        np.savez(file, **arrays | change)
        with pytest.raises(ct.InputError, match=message):
            ct.load(tmp_path)
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(ct.InputError, match="cannot be read"):
        ct.load(tmp_path)


def test_the_arrays_choose_as_scikit_learns_own_trees_do(monkeypatch):
    from sklearn.ensemble import ExtraTreesRegressor

    rng, forests, fit = np.random.default_rng(0), [], ExtraTreesRegressor.fit
    monkeypatch.setattr(ExtraTreesRegressor, "fit", lambda *given: forests.append(fit(*given)) or forests[0])
    features = np.where(rng.random((1300, 12)) < 0.1, np.nan, rng.lognormal(size=(1300, 12)))
    made = Selector.learn(rng.random((200, 4)), features[:200], trees=20)
    scores = forests[0].predict(selector._ranks(features, made.quantiles))
    assert (made.choose(features) == (scores[:, :4] + scores[:, 4:]).argmin(axis=1)).all()


def test_a_portfolio_adds_what_helps_most():
    costs = np.array([[4, 0, 9, 4, 3], [4, 9, 1, 5, 9], [4, 9, 9, 6, 9.0]])
    assert [greedy_portfolio(costs, size) for size in (1, 2, 5)] == [[0], [0, 1], [0, 1, 2]]


COSTS, FEATURES = {"id": ["p", "q"], "a": [1, 2], "b": [2, 1]}, {"id": ["p", "q"], "x": [0.5, 1.5]}


@pytest.mark.parametrize(
    ("costs", "features", "options", "message"),
    [
        (COSTS | {"a": [1, None]}, FEATURES, {}, "'a' has no cost .* large cost"),
        (COSTS | {"a": [1, np.inf]}, FEATURES, {}, "large cost"),
        (COSTS, FEATURES | {"id": ["p", "r"]}, {}, "no row for 'q'"),
        (COSTS, FEATURES | {"id": ["p", "p"]}, {}, "several rows"),
        (COSTS, {"x": [1, 2]}, {}, "name a column of ids"),
        (COSTS, {"id": ["p", "q"]}, {}, "no features"),
        ({"id": ["p", "q"], "a": [1, 2]}, FEATURES, {}, "two or more algorithms"),
        (np.ones((3, 2)), np.ones((2, 2)), {}, "3 rows of costs and 2 of features"),
        ([[1, 2], [3]], FEATURES, {}, "must be a table"),
        (COSTS, None, {}, "ASlib folder"),
        (COSTS, FEATURES, {"feature_costs": [-1, 1]}, "negative cost"),
        (COSTS, FEATURES, {"unit": "day"}, "no column 'day'"),
        (COSTS, FEATURES, {"clip": -1}, "clip must be"),
        (COSTS, FEATURES, {"holdout": 1}, "holdout must be"),
    ],
)
def test_bad_input_names_its_cause(costs, features, options, message):
    with pytest.raises(ct.InputError, match=message):
        select(costs, features, **options)
