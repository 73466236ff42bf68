import numpy as np
import polars as pl
import pytest
from samples import GROUPS, classifier, described, every_model, labelled, plain, stores
from sklearn.linear_model import Lasso, RidgeCV

import certune as ct
from certune._search.minorant import Blind

LEARNED = ("alpha", "bounds", "edges", "baselines", "preprocessing", "structure", "tuning", "compared")


def ids(result, *roles):
    return result.losses.filter(pl.col("role").is_in(roles))["store"].to_list()


def spoiled(frame, victims):
    """The same rows with other values, in every column, for these stores."""
    hit = pl.col("store").is_in(victims)
    return frame.with_columns(
        *(
            pl.when(hit).then(pl.col(name) * -30 + 7).otherwise(name).alias(name)
            for name in ("price", "noise1", "sales")
        ),
        kind=pl.when(hit & (pl.col("price") > 5)).then(pl.lit("new")).otherwise("kind"),
    )


@pytest.mark.parametrize(
    ("model", "options", "loss"),
    [
        *((model, options, "absolute") for model, options in every_model()),
        (ct.GroupLasso(GROUPS, shrink_to="pooled"), {"unit": "chain", "folds": 2}, "relative"),
        (classifier(), {"positive": ">=10", "cost_group": "kind"}, "absolute"),
    ],
)
def test_nothing_learned_sees_the_held_out_instances(model, options, loss):
    frame = stores(70)
    first = ct.tune(model, described(frame, **options), loss=loss)
    held_out = ids(first, "held_out")
    changed = spoiled(frame, held_out).filter(pl.col("store") != held_out[0])
    second = ct.tune(model, described(changed, **options), loss=loss)
    assert [first.to_dict()[key] for key in LEARNED] == [second.to_dict()[key] for key in LEARNED]
    assert (first.certificate.clip, first.certificate.uniform) == (
        second.certificate.clip,
        second.certificate.uniform,
    )
    assert first.held_out.tuned.loss != second.held_out.tuned.loss


def test_only_alpha_and_the_baselines_see_beyond_the_pilot():
    frame, model = stores(400, sizes=(6, 12)), ct.Ridge(GROUPS, shrink_to="pooled")
    first = ct.tune(model, described(frame), loss="relative")
    second = ct.tune(model, described(spoiled(frame, ids(first, "tuning"))), loss="relative")
    assert (first.instances.pilot, first.certificate.uniform.risk.draws) == (
        200,
        first.instances.tuning - 200,
    )
    assert (first.preprocessing, first.bounds, first.certificate.clip) == (
        second.preprocessing,
        second.bounds,
        second.certificate.clip,
    )
    assert first.alpha != second.alpha


def test_the_split_of_draws_is_stable_and_keeps_units_whole():
    model = ct.Ridge(GROUPS)
    small, large = (ct.tune(model, described(stores(count), unit="chain")) for count in (60, 120))
    assert set(ids(small, "held_out")) == set(ids(large, "held_out")) & set(small.losses["store"])
    assert large.losses.group_by("chain").agg(pl.col("role").n_unique())["role"].max() == 1
    assert large.certificate.risk.draws == large.instances.held_out / 3
    assert ids(large, "held_out") != ids(
        ct.tune(model, described(stores(120), unit="chain"), seed=1), "held_out"
    )


@pytest.mark.parametrize(("model", "options"), every_model())
def test_the_result_ignores_threads_and_the_order_of_instances(model, options):
    frame = stores(150, sizes=(6, 10))
    first = ct.tune(model, described(frame, **options), threads=1).to_dict()
    second = ct.tune(
        model, described(frame.sort("store", descending=True, maintain_order=True), **options), threads=3
    ).to_dict()
    assert {**first, "losses": None} == {**second, "losses": None}


def test_the_record_follows_from_the_per_instance_losses():
    result = ct.tune(ct.Ridge(GROUPS), described(stores(300), unit="chain"), delta=0.1)
    held = result.losses.filter(role="held_out")
    others = {name: held[name] for name in ("shared", "per_instance", "pooled")}
    again = ct.certify(
        held["tuned"], clip=result.certificate.clip, baselines=others, units=held["chain"], delta=0.1
    )
    assert again.risk.bound == pytest.approx(result.certificate.risk.bound)
    for name in others:
        assert again.gain[name].bound == pytest.approx(result.certificate.gain[name].bound)
        assert result.certificate.gain[name].delta == 0.1 / 3
        assert result.held_out[name].unclipped_loss == pytest.approx(held[f"{name}_unclipped"].mean())
    assert result.held_out.tuned.loss < result.held_out.shared.loss


def test_h_and_the_shared_value_are_as_documented():
    frame = stores(80)
    result = ct.tune(ct.Ridge(GROUPS), described(frame))
    pilot = described(frame.filter(pl.col("store").is_in(ids(result, "pilot"))))
    values = np.geomspace(1e-2, 1e2, 400)
    free, clipped = (
        ct.Objective(ct.Ridge(GROUPS), pilot, clip=clip) for clip in (None, result.certificate.clip)
    )
    best = min((free([value] * 3) for value in values), key=lambda point: point.loss)
    assert result.certificate.clip == pytest.approx(np.percentile(best.losses, 99), rel=0.02)
    assert clipped([result.baselines.shared] * 3).loss <= min(
        clipped([value] * 3).loss for value in values
    ) * (1 + 1e-6)


def held_out_stores(result, frame, columns):
    for row in result.losses.filter(role="held_out").iter_rows(named=True):
        train, held = (frame.filter(store=row["store"], part=part) for part in ("train", "validation"))
        yield (
            row,
            train[columns].to_numpy(),
            train["sales"].to_numpy(),
            held[columns].to_numpy(),
            held["sales"].to_numpy(),
        )


def test_ridges_own_baselines_match_scikit_learn():
    frame, columns = labelled(stores(40)), ["price", "discount", "noise0"]
    result = ct.tune(ct.Ridge({name: name for name in columns}, scale=False), described(frame, split="part"))
    tuning = frame.filter(pl.col("store").is_in(ids(result, "pilot")))
    within = tuning.select(
        pl.col(*columns, "sales") - pl.col(*columns, "sales").mean().over("store")
    ).to_numpy()
    penalty = np.diag(list(result.baselines.pooled.alpha.values()))
    pooled = np.linalg.solve(within[:, :3].T @ within[:, :3] + penalty, within[:, :3].T @ within[:, 3])
    assert len(result.baselines.per_instance) == 30
    for row, a, b, a_val, b_val in held_out_stores(result, frame, columns):
        own = RidgeCV(alphas=result.baselines.per_instance).fit(a, b)
        assert row["per_instance_unclipped"] == pytest.approx(
            np.mean((own.predict(a_val) - b_val) ** 2), rel=1e-6
        )
        assert row["pooled_unclipped"] == pytest.approx(
            np.mean((a_val @ pooled + np.mean(b - a @ pooled) - b_val) ** 2)
        )


def test_one_solve_gives_each_instance_the_ridge_that_it_chose_where_columns_repeat(monkeypatch):
    exact = pl.when(pl.col("store") < "s4").then(pl.col("price") + pl.col("discount")).otherwise("sales")
    frame = stores(60).select(
        "store", "price", "discount", again="price", sales=exact
    )  # these want no penalty
    model, bounds = ct.Ridge({"a": ["price", "again"], "b": "discount"}), (1e-14, 1e2)
    together = ct.tune(model, described(frame), bounds=bounds).losses["per_instance"]
    monkeypatch.delattr(ct.Ridge, "fit_each")  # which leaves a solve for each value
    apart = ct.tune(model, described(frame), bounds=bounds).losses["per_instance"]
    np.testing.assert_allclose(together, apart, rtol=1e-9, atol=1e-20)


def test_the_lassos_own_baseline_is_three_folds_over_ten_values():
    frame, columns = labelled(stores(14)), ["price", "noise0"]
    result = ct.tune(
        ct.GroupLasso({name: name for name in columns}, scale=False), described(frame, split="part")
    )

    def errors(value, a, b, a_val, b_val):
        return (
            Lasso(alpha=value / (2 * len(b)), tol=1e-12, max_iter=10**5).fit(a, b).predict(a_val) - b_val
        ) ** 2

    values = result.baselines.per_instance
    assert len(values) == 10
    for row, a, b, a_val, b_val in held_out_stores(result, frame, columns):
        folds = [np.arange(len(b)) % 3 == fold for fold in range(3)]
        scores = [sum(errors(value, a[~f], b[~f], a[f], b[f]).sum() for f in folds) for value in values]
        best = values[np.argmin(np.round(scores, 8))]
        assert row["per_instance_unclipped"] == pytest.approx(
            errors(best, a, b, a_val, b_val).mean(), rel=1e-5
        )


def test_the_certificate_holds_on_a_population_whose_risk_is_known():
    """The population is 2,000 skewed instances, drawn with replacement, so that every risk is a plain mean."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 9, 3))
    y = x[..., 0] * rng.lognormal(0, 1, (2000, 1)) + rng.standard_t(3, (2000, 9))
    parts, model, wrong = (x[:, :5], y[:, :5], x[:, 5:], y[:, 5:]), plain(ct.Ridge, [0, 1, 1]), []
    population = ct.Objective(model, ct.Instances.from_arrays(*parts))
    for seed in range(30):
        drawn = rng.integers(2000, size=90 if seed % 2 else 300)
        result = ct.tune(
            model, ct.Instances.from_arrays(*(part[drawn] for part in parts)), delta=0.2, seed=seed
        )
        certificate = result.certificate
        risk, shared = (
            np.minimum(population(alpha).losses, certificate.clip).mean()
            for alpha in (result.alpha, [result.baselines.shared] * 2)
        )
        wrong.append([risk > certificate.risk.bound, shared - risk < certificate.gain.shared.bound])
    assert np.mean(wrong, axis=0).max() <= 0.2


def test_the_uniform_statement_is_the_papers_bound_on_the_draws_outside_the_pilot():
    result = ct.tune(ct.Ridge(GROUPS), described(stores(3000, sizes=(8, 12))))
    losses, uniform = result.losses.filter(role="tuning")["tuned"], result.certificate.uniform
    count = len(losses)
    labelings = 2 * (2 * np.e * count * 16 / 3) ** 3  # p = 3 and d = 8
    delta = 0.9 * 0.05  # the rest is kept for a column of text to become the unit
    share = np.sqrt(2 * np.log(labelings) / count) + np.sqrt(np.log(1 / delta) / (2 * count))
    assert (uniform.risk.status, uniform.risk.draws) == ("certified", count)
    assert uniform.risk.bound == pytest.approx(losses.mean() + result.certificate.clip * share, rel=1e-6)
    assert (uniform.excess.status, uniform.excess.bound) == ("not_made", None)
    assert "exact minimiser" in uniform.excess.reason


def test_the_svms_uniform_statement_counts_only_draws_within_the_size_limits():
    result = ct.tune(classifier(), described(stores(400), positive=">=10"), size_limits=(10, 9))
    within = result.losses.filter(pl.col("role") == "tuning", pl.col("train_rows") <= 10)
    risk = result.certificate.uniform.risk
    assert (risk.status, risk.draws, result.structure.train_rows) == ("vacuous", len(within), 10)
    assert "it would take about" in risk.reason


def test_too_few_held_out_instances_certify_nothing():
    for result in (ct.tune(ct.Ridge(GROUPS), described(stores(8)), holdout=share) for share in (0.3, 0)):
        assert (result.certificate.risk.status, result.certificate.gain.shared.bound) == ("not_made", None)
        assert "Nothing is certified" in str(result)
    with pytest.raises(ct.InputError, match="one instance only"):
        ct.tune(ct.Ridge(GROUPS), described(stores(1)))


def test_targets_on_one_design_are_certified_only_when_said_to_be_independent():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((20, 3)), rng.standard_normal((20, 120))
    statuses = [
        ct.tune(ct.Ridge(), ct.Instances.from_targets(x, y, **options)).certificate.risk.status
        for options in ({}, {"independent": True}, {"unit": np.arange(120) // 2})
    ]
    assert statuses == ["not_made", "certified", "certified"]


def test_a_baseline_that_does_better_is_named():
    alike = stores(90).with_columns(
        sales=pl.col("price") + pl.col("noise0") + pl.col("noise1").shift(5, fill_value=0)
    )
    assert "One pooled model did better than the tuned model" in str(
        ct.tune(ct.Ridge(GROUPS), described(alike))
    )


def test_a_comparison_that_clipping_reverses_gets_a_warning():
    frame = labelled(stores(90))
    result = ct.tune(ct.Ridge(GROUPS), described(frame, split="part"))
    assert not result.warnings
    # One store's validation rows lie far out along price, where only the pooled slope is right.
    outlier = (pl.col("store") == ids(result, "held_out")[0]) & (pl.col("part") == "validation")
    slope = result.baselines.pooled.coefficients[0] / result.preprocessing.scale[0]
    moved = frame.with_columns(pl.col("price") + 1e4 * outlier, pl.col("sales") + 1e4 * slope * outlier)
    warnings = ct.tune(ct.Ridge(GROUPS), described(moved, split="part")).warnings
    assert any("Clipping reverses the comparison with one pooled model" in warning for warning in warnings)


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso])
def test_a_constant_target_still_gets_a_positive_h(family):
    result = ct.tune(family(GROUPS), described(stores(60).with_columns(sales=3.0)), loss="relative")
    assert (result.certificate.clip, result.held_out.tuned.loss) == (1, 0)


def test_models_are_compared_on_the_tuning_draws_and_certified_once():
    data, models = described(stores(90)), [ct.Ridge(GROUPS), ct.GroupLasso(GROUPS, shrink_to="pooled")]
    result = ct.tune(models, data)
    alone = min(
        (ct.tune(model, data, clip=result.certificate.clip) for model in models),
        key=lambda each: each.tuning.loss,
    )
    assert (result.model, result.alpha, result.certificate.risk) == (
        alone.model,
        alone.alpha,
        alone.certificate.risk,
    )
    with pytest.raises(ct.InputError, match="same columns"):
        ct.tune([ct.Ridge(GROUPS), ct.Ridge({"a": "price"})], data)


@pytest.mark.parametrize("size", [1e8, 1e9])
def test_a_target_that_is_fitted_to_rounding_gets_a_warning_and_no_false_bound(size):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4000, 12, 2))
    data = ct.Instances.from_arrays(x, x @ [size, 0.3] + rng.standard_normal((4000, 12)))
    result = ct.tune(ct.Ridge({"g": "x1"}, unpenalized="x0"), data, clip=1)
    assert result.certificate.uniform.risk.loss >= result.held_out.tuned.loss
    assert "alpha may be poor" in result.warnings[0]


def test_a_minorant_that_contradicts_its_loss_proves_nothing(monkeypatch):
    class TooHigh(ct.Minorant):
        def __init__(self, problems):
            self.problems = problems

        def at_corners(self, lower, upper, axes):
            return np.full((len(lower), self.problems, 2 ** len(axes)), 1e3)

    monkeypatch.setattr(ct.Ridge, "minorant", lambda _, batch: Blind(TooHigh(len(batch.train))))
    data = described(stores(400, sizes=(8, 10)))
    certificate = ct.tune(ct.Ridge(GROUPS), data, prove=5).certificate
    assert (certificate.regret.status, certificate.uniform.excess.eta) == ("not_made", None)
    with pytest.raises(ct.CertuneError, match="disagrees"):
        ct.lower_bound(ct.Objective(ct.Ridge(GROUPS), data))
