"""What a formula may say, and what can be done with its model."""

import copy
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import GROUPS, described, stores

import certune as ct

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FORMULA = "y ~ x * kind + log(size) + (x | pupil) + (1 | school) + (1 | item)"


def pupils(count=200, seed=0):
    rng, pupil = np.random.default_rng(seed), np.arange(count).repeat(10)
    table = pd.DataFrame({"pupil": pupil, "school": pupil // 4, "item": rng.integers(15, size=len(pupil))})
    table = table.assign(x=rng.normal(size=len(pupil)), size=rng.lognormal(size=len(pupil)))
    table["kind"] = rng.choice(["a", "b", "c"], len(pupil))
    effects = rng.normal(size=count)[pupil] + rng.normal(size=count)[table.school] + np.sin(table["item"])
    return table.assign(
        y=rng.normal(effects + rng.normal(1, 0.5, count)[pupil] * table.x + (table.kind == "b"))
    )


@pytest.fixture(scope="module")
def fitted():
    return ct.fit(pupils(), formula=FORMULA)


@pytest.mark.parametrize(
    ("terms", "features"),
    [
        ("kind*x", "(intercept) kind=b kind=c x kind=b:x kind=c:x"),
        ("x:kind + 0", "kind=a:x kind=b:x kind=c:x"),
        ("kind/x - 1", "kind=a kind=b kind=c kind=a:x kind=b:x kind=c:x"),
        ("x*size - x:size", "(intercept) x size"),
        ("(x + size)^2 + I(x^2)", "(intercept) x size I(x^2) x:size"),
        ("x + I(2*x) + `odd name` + R.style", "(intercept) x odd_name R.style"),
        ("I(x>0)", "(intercept) I(x_>_0)"),
    ],
)
def test_terms_are_coded_as_in_r(terms, features):
    table = pupils(20).assign(**{"odd name": lambda t: t.x**3, "R.style": lambda t: np.abs(t.x)})
    found = ct.fit(table, formula=f"y ~ {terms} + (1 | pupil)").summary().effects["feature"]
    assert [each.replace(" ", "_") for each in found] == features.split()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, "no random effect"),
        ("y + (1 | pupil)", {}, "A formula is text"),
        ("y ~ x + (1 | pupil", {}, "Cannot read"),
        ("y ~ X1 + (1 | pupil)", {}, "no column 'X1'"),
        ("y ~ poly(x, 2) + (1 | pupil)", {}, r"I\(x\^2\)"),
        ("y ~ log(x) + (1 | pupil)", {}, r"log\(x\) is not a number"),
        ("log(y) ~ x + (1 | pupil)", {}, "left side is not a number"),
        ("y ~ log(kind) + (1 | pupil)", {}, "which is text"),
        ("y ~ x + (1 | log(size))", {}, "factor must be columns"),
        ("y ~ (1 | pupil) + (1 | pupil:x)", {}, "told from the noise"),
        ("y ~ y + (1 | pupil)", {}, "both sides"),
        ("y ~ (1 | pupil)", {"instance": "pupil"}, "leave out `instance`"),
        ("y ~ (1 | pupil)", {"shared": "trees"}, "leave out `shared`"),
        ("y ~ (1 | pupil)", {"family": "tweedie"}, "poisson"),
        ("y ~ __import__('os').system('true') + (1 | pupil)", {}, "cannot compute|Cannot read"),
        ("y ~ I(eval(x)) + (1 | pupil)", {}, "cannot compute eval"),
    ],
)
def test_a_fault_is_named(formula, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.fit(pupils(20), formula=formula, **options)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("factor(row) + (1 | g)", "2,001 population effects, and the limit is 2,000"),
        ("(factor(many) || g)", "52 random slopes and intercepts, and the limit is 50"),
        ("(factor(some) | g)", "528 variances and correlations, and the limit is 500"),
        ("row + " * 900 + "(1 | g)", "5,411 characters, and the limit is 5,000"),
        (
            "*".join(f"I(row^{power})" for power in range(12)) + " + (1 | g)",
            "over 2,000 terms, which is the limit",
        ),
    ],
    ids=["fixed", "random", "variances", "characters", "terms"],
)
def test_a_formula_past_a_limit_is_refused(right, message):
    row = np.arange(2001)
    table = pd.DataFrame({"y": np.sin(row), "row": row, "g": row % 5, "many": row % 51, "some": row % 32})
    with pytest.raises(ct.InputError, match=message):
        ct.fit(table, formula=f"y ~ {right}")


def test_a_prediction_is_the_sum_of_the_summarys_effects(fitted):
    summary, row = fitted.summary(), pupils().iloc[[37]].assign(kind="c")
    effect, x = summary.effects.set_index("feature").estimate, row.x.item()
    usual = effect["(intercept)"] + effect["kind=c"] + x * (effect["x"] + effect["kind=c:x"])
    usual += effect["log(size)"] * np.log(row["size"].item())
    levels = {"pupil": "3", "school": "0", "item": str(row["item"].item())}
    own = pl.from_pandas(summary.levels).filter(pl.col("level") == pl.col("factor").replace_strict(levels))
    added = own["estimate"].to_numpy() @ np.where(own["feature"] == "x", x, 1)
    assert fitted.predict(row) == pytest.approx(usual + added, abs=1e-6)
    assert fitted.predict(row.assign(pupil=-1, school=-1, item=-1)) == pytest.approx(usual)


def test_a_gap_or_an_unknown_fixed_level_gets_no_prediction(fitted, caplog):
    rows = pupils().head(4).assign(kind=["a", "z", "a", "A"], size=[1, 1, None, 1])
    assert np.isnan(fitted.predict(rows)).tolist() == [False, True, True, False]
    assert "No prediction for 2 rows" in caplog.text


@pytest.mark.parametrize("school", ["(1 | school)", "(x | school)"])
def test_intervals_allow_for_new_levels(school):
    fitted, new = ct.fit(pupils(), formula=FORMULA.replace("(1 | school)", school)), pupils(600, seed=1)
    low, high = fitted.predict_interval(new.assign(pupil=new.pupil + 999, school=new.school + 999)).T
    assert 0.86 < new.y.between(low, high).mean() < 0.95


def test_it_saves_and_updates_through_the_command(fitted, run, tmp_path):
    pupils().to_csv(file := tmp_path / "t.csv", index=False)
    made = run("fit", file, "--formula", FORMULA, "--out", model := tmp_path / "model")
    assert str(fitted.summary()) in made.out
    shown = json.loads(run("summary", model, "--json", "--levels", tmp_path / "levels.csv").out)
    assert shown["noise"] == pytest.approx(fitted.summary().noise)
    assert len(pl.read_csv(tmp_path / "levels.csv")) == 2 * 200 + 50 + 15
    assert "certune fit DATA" in (page := (model / "report.html").read_text(encoding="utf-8"))
    assert page.count("effects, in their order") == 4
    (more := pupils(seed=1).head(30)).to_csv(tmp_path / "more.csv", index=False)
    assert run("update", model, "--on", tmp_path / "more.csv").status == 0
    updated = copy.deepcopy(fitted).update(more)
    np.testing.assert_allclose(ct.load(model).predict(more), updated.predict(more), atol=1e-5)


def test_an_update_comes_near_a_new_fit(fitted):
    table = pupils()
    early = ct.fit(table[table.index % 10 < 7], formula=FORMULA)
    before = np.std(early.predict(table) - fitted.predict(table))
    assert (
        np.std(early.update(table[table.index % 10 >= 7]).predict(table) - fitted.predict(table))
        < 0.25 * before
    )


def test_a_hold_out_is_of_whole_parents_and_sees_no_other_held_out_one():
    table = pupils(400)
    first = ct.fit(table, formula=FORMULA, holdout=0.4)
    assert (first.settings.data.roles.unit, first.certificate.risk.status) == (["school"], "certified")
    held_out = first.losses.filter(role="held_out")
    changed = table.school.astype(str).isin(held_out["school"].unique().sort()[1:])
    second = ct.fit(table.assign(y=table.y + 9 * changed), formula=FORMULA, holdout=0.4)
    same = pl.col("school") == held_out["school"].min()
    assert second.losses.filter(same)["tuned"].equals(first.losses.filter(same)["tuned"])


def test_factors_may_be_numbers_and_a_parent_is_the_unit():
    table = pupils(600)
    fitted = ct.fit(table, instance="pupil", target="y", factors=["school", "item"])
    assert fitted.settings.data.roles.unit == ["school"]
    items = fitted.explain(table)["item"].to_numpy()
    assert np.corrcoef(items, np.sin(table["item"]))[0, 1] > 0.98


@pytest.mark.parametrize(
    "model", [ct.Hierarchical(GROUPS, shared="trees"), ct.Ridge(GROUPS, shrink_to="pooled")]
)
def test_the_parts_add_up_and_follow_their_columns(model):
    table = stores(150).with_columns(pl.col("sales") + pl.col("noise0").abs() * 3)
    fitted = ct.tune(model, described(table)).fit(table)
    parts, moved = fitted.explain(table), fitted.explain(table.with_columns(pl.col("price") + 1))
    assert "(other)" not in parts.columns
    np.testing.assert_allclose(parts.sum_horizontal(), fitted.decision_function(table))
    assert (moved["price"] - parts["price"]).mean() == pytest.approx(1, abs=0.25)
    assert moved["discount"].equals(parts["discount"])


def rated(count, seed=0):
    """Each user rates 12 of 300 films, whose effects are the same for any seed."""
    rng, user = np.random.default_rng(seed), np.arange(count).repeat(12) + 10_000 * seed
    film, age = rng.integers(300, size=len(user)), rng.integers(20, 70, len(user))
    truth = np.sin(1e3 * film**2) + 0.02 * age
    return pd.DataFrame({"user": user, "film": film, "age": age, "y": rng.normal(truth, 0.5)}), truth


def test_numbers_that_act_as_names_become_a_factor():
    table, truth = rated(400)
    fitted = ct.fit(table, instance="user", target="y")
    assert fitted.settings.model.factors == ["film"]
    assert np.std(fitted.predict(table) - truth) < 0.2


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ age + (1 | user) + (1 | film)"},
        {"instance": "user", "target": "y", "factors": "film"},
    ],
)
def test_levels_take_in_held_out_rows_and_updates(model, tmp_path):
    (table, truth), more = rated(320), rated(2000, seed=1)[0]
    fitted = ct.fit(table[table.film < 280], **model, holdout=0.6)

    def off(each, rows=table.film < 280):
        return np.std(each.predict(table[rows]) - truth[rows])

    tuning = table.user.astype(str).isin(fitted.losses.filter(pl.col("role") != "held_out")["user"])
    assert off(fitted) < 0.8 * off(fitted.result.fit(table[tuning & (table.film < 280)]))
    first = off(fitted)
    fitted.update(more[:12_000]).update(more[12_000:]).save(tmp_path)
    assert max(off(ct.load(tmp_path)), off(ct.load(tmp_path), table.film >= 280)) < 0.6 * first
    np.testing.assert_array_equal(ct.load(tmp_path).predict(table), fitted.predict(table))


def test_tables_come_back_in_the_callers_kind_and_interactions_are_listed():
    table = pupils().iloc[::-1].assign(age=lambda each: each.pupil % 9)
    fitted = ct.fit(
        table.assign(y=table.y + table.x * table.age / 3), instance="pupil", target="y", shared="linear"
    )
    np.testing.assert_allclose(
        fitted.explain(table).sum(axis=1)[table.index], fitted.decision_function(table)
    )
    assert isinstance(fitted.explain(pl.from_pandas(table)), pl.DataFrame)
    assert isinstance(fitted.summary().variances, pd.DataFrame)
    assert "interactions 'x:age'" in " ".join(str(fitted.summary()).split())
