import ast
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import linear_model

import certune as ct

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_elastic_net_is_short_and_uses_only_public_names():
    source = (EXAMPLES / "elastic_net.py").read_text(encoding="utf-8")
    assert len(source.splitlines()) < 100
    nodes = list(ast.walk(ast.parse(source)))
    assert not [node for node in nodes if isinstance(node, ast.ImportFrom) and "certune" in node.module]
    assert not [node.attr for node in nodes if isinstance(node, ast.Attribute) and node.attr.startswith("_")]


def test_the_weekly_forecast_beats_seasonal_naive_and_raises_no_alarm():
    names = runpy.run_path(EXAMPLES / "weekly_sales.py")
    assert names["fitted"].certificate.gain.seasonal_naive.status == "certified"
    assert not names["fitted"].monitor(names["later"]).alarm


def test_the_elastic_net_is_scikit_learns():
    model = runpy.run_path(EXAMPLES / "elastic_net.py")["ElasticNet"]()
    model.scale, rng = False, np.random.default_rng(0)
    A = rng.normal(size=(5, 20, 6))
    b = A[..., 0] + 4 + rng.normal(size=(5, 20))
    objective, alpha = ct.Objective(model, ct.Instances.from_arrays(A, b, A, b)), {"l1": 6, "l2": 2}
    # Its objective is ours divided by twice the rows.
    peer = linear_model.ElasticNet(alpha=6 / 40 + 2 / 20, l1_ratio=0.6, tol=1e-12)
    for instance in range(5):
        peer.fit(A[instance], b[instance])
        np.testing.assert_allclose(objective.coefficients(alpha)[instance], peer.coef_, atol=1e-6)
        assert objective.intercepts(alpha)[instance] == pytest.approx(peer.intercept_)


def test_the_elastic_net_gets_a_search_baselines_a_certificate_and_a_report(run, tmp_path):
    example = runpy.run_path(EXAMPLES / "elastic_net.py", run_name="__main__")
    result = example["result"]
    assert result.held_out.tuned.loss < result.held_out.shared.loss < result.held_out.pooled.loss
    assert result.certificate.gain.pooled.status == "certified"
    assert result.certificate.uniform.risk.status == "not_made"
    result.save(tmp_path)
    fresh = example["sensors"](1000, seed=1).with_columns(pl.col("sensor") + 1000)
    later = ct.load(tmp_path, model=example["ElasticNet"]()).certify(fresh)
    assert later.held_out.tuned.loss <= result.certificate.risk.bound
    assert run("report", tmp_path).status == 0
    assert "model = MODEL" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_optunas_certificate_holds_on_new_instances(capsys):
    example = runpy.run_path(EXAMPLES / "optuna_certify.py")
    best, certificate = example["main"]()
    assert "Risk (certified, delta=0.05)" in capsys.readouterr().out
    fresh = example["curves"](600, np.random.default_rng(1))
    tuned, default = (np.minimum(example["losses"](fresh, **each), 1).mean() for each in (best, {}))
    assert tuned <= certificate.risk.bound <= 1.3 * tuned
    assert 0 < certificate.gain["defaults"].bound <= default - tuned


@pytest.mark.parametrize(
    "name",
    ["knapsack", "independent_set", "linkage", "highs", "boxed_ridge", "fused_lasso", "linear_program"],
)
def test_an_objectives_example_beats_its_default(name, monkeypatch):
    tune = ct.tune
    monkeypatch.setattr(
        ct,
        "tune",
        lambda problem, data, **_: tune(problem, data[:100], holdout=0.6, evaluations=1000, threads=1),
    )
    result = runpy.run_path(EXAMPLES / f"{name}.py", run_name="__main__")["result"]
    assert result.held_out.tuned.loss < result.held_out.default.loss
