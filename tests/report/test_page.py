import importlib
import json
import re

import matplotlib
import numpy as np
import polars as pl
import pytest
from msgspec import convert

import certune as ct
from certune._report import html, outlook, panels
from certune._store.record import Record

SMALL = ct.Ridge({"signal": "a", "noise": "b"})


def page_of(result):
    return html.page(result.record, result.stored.losses)


def described(frame, **roles):
    return ct.Instances.from_frame(frame, instance="shop", target="y", **roles)


def test_the_verdict_comes_first_and_then_every_part(ridge, parse):
    page = parse(page_of(ridge))
    parts = [
        "With 95% confidence, the expected mean squared error for another shop, clipped at",
        *("Tuned α", "The loss along each hyperparameter", "Against the baselines", "instance by instance"),
        *("The worst held-out instances", "The search", "statement by statement", "What more instances"),
        *("To reproduce this run", ridge.run.fingerprint, f"numpy {np.__version__}"),
    ]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    held_out = ridge.losses.filter(role="held_out")
    assert f"one pooled model {held_out['shop'][held_out['tuned_unclipped'].arg_max()]} 12 + 8" in page.text
    assert f"Better on {(held_out['pooled'] > held_out['tuned']).mean():.1%}" in page.text
    addresses = [
        value for _, each in page.elements for name, value in each.items() if name in ("src", "href")
    ]
    assert len(addresses) == 2 + 3 + 1
    assert all(address.startswith("data:image/svg+xml;") for address in addresses)
    assert not re.search(r"url\(|@import", "".join(page.pieces["style"]))


def test_bounds_round_outwards_and_only_a_certified_one_is_shown(ridge, parse):
    record = ridge.to_dict()
    certificate = record["certificate"]
    certificate["risk"] |= {"bound": 1.23401, "status": "certified"}
    certificate["gain"]["pooled"] |= {"bound": 0.56789, "status": "certified"}
    certificate["uniform"]["risk"] |= {"bound": 777.7, "status": "vacuous"}
    text = parse(html.page(convert(record, Record), ridge.stored.losses)).text
    assert "Risk certified: at most 1.235 " in text
    assert "Gain over one pooled model certified: at least 0.5678 " in text
    assert "Uniform bound on the risk vacuous " in text
    assert "777" not in text.split("To reproduce")[0]


def test_marks_lie_where_their_numbers_say(ridge):
    record = ridge.to_dict()
    record["alpha"]["signal"], record["bounds"]["signal"] = 1.0, [0.1, 1000.0]
    assert panels.alphas(convert(record, Record))[0]["place"] == pytest.approx(0.25)
    for gain in record["certificate"]["gain"].values():
        gain |= {"estimate": 2.0, "approximate_interval": [-2.0, 6.0], "bound": -3.0, "status": "vacuous"}
    assert panels.gains(convert(record, Record))[0]["places"] == {
        "zero": 0.25,
        "estimate": 0.5,
        "low": 0,
        "high": 1,
    }


@pytest.mark.parametrize("model", ["group-lasso", "svm"])
def test_names_stay_text(model, awkward, markup, parse):
    for source in (page_of(awkward[model]), awkward[model]._repr_html_()):
        page = parse(source)
        assert not [tag for tag, each in page.elements if tag == "script" or "id" in each]
        assert page.text.count(markup) > 12
        assert "\u202e" not in source
        assert ("How often each group" if model == "group-lasso" else "by class and cost group") in page.text


def test_a_notebook_view_styles_only_itself(ridge, parse):
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        styled = ridge._repr_html_()
        assert matplotlib.rcParams["font.size"] == 30
    assert styled == ridge._repr_html_()
    page = parse(styled)
    assert not {tag for tag, _ in page.elements} & {"html", "head", "body", "meta", "title"}
    rules = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/", "", "".join(page.pieces["style"])))
    selectors = [each.strip() for rule in rules for each in rule.split(",")]
    assert len(selectors) > 20
    assert all(each.startswith((".certune-report", "@container")) for each in selectors)


@pytest.mark.parametrize(("count", "holdout"), [(30, 0), (12, 0.3), (2, 0.99)])
def test_too_few_held_out_draws_show_no_bound(count, holdout, make_shops, parse):
    text = parse(page_of(ct.tune(SMALL, described(make_shops(count)), holdout=holdout))).text
    assert "Nothing is certified" in text
    assert "certified: at" not in text
    assert ("The worst tuning instances" in text) == (holdout == 0)


def test_dependent_targets_get_neither_bound_nor_forecast(parse):
    rng = np.random.default_rng(0)
    data = ct.Instances.from_targets(rng.normal(size=(30, 2)), rng.normal(size=(30, 60)))
    text = parse(page_of(ct.tune(ct.Ridge(), data))).text
    assert "not independent" in text
    assert "certified: at" not in text
    assert "A forecast needs" in text


def test_losses_of_zero_can_be_drawn(make_shops, parse):
    result = ct.tune(SMALL, described(make_shops(60).with_columns(y=pl.lit(3.0))))
    text = parse(page_of(result)).text
    assert text.count("No value tried is 1% worse") == 2
    assert not re.search(r"\b(nan|inf)\b", text, re.IGNORECASE)


@pytest.mark.parametrize(
    ("module", "step"), [("_certify.assessment", "score"), ("_models.penalised.pooled", "learn")]
)
def test_an_interrupted_run_reports_what_it_has(module, step, make_shops, monkeypatch, parse):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(importlib.import_module(f"certune.{module}"), step, stop)
    with pytest.raises(ct.Interrupted) as stopped:
        ct.tune(SMALL, described(make_shops(90)))
    text = parse(page_of(stopped.value.result)).text
    assert "Gain over one pooled model not made The run was stopped" in text
    assert ("Over one shared value" in text) == (step == "learn")


def test_a_recertified_result_shows_the_fresh_instances(make_shops, parse):
    first = ct.tune(ct.GroupLasso({"signal": "a", "noise": "b"}), described(make_shops(40), unit="town"))
    result = first.certify(make_shops(50, first=1000))
    page = parse(page_of(result))
    assert [int(number) >= 1000 for number in re.findall(r"shop (\d+)", page.text)] == [True] * 10
    assert "of the first run, not the fresh ones" in page.text
    assert result.recertified[0]["fingerprint"] in page.text
    assert "certune certify RESULT FRESH_DATA" in page.pieces["pre"][0]


def test_forecasts_agree_with_certificates_on_that_many_draws(ridge):
    record, held_out = ridge.record, ridge.losses.filter(role="held_out")
    tuned, clip = held_out["tuned"].to_numpy(), ridge.certificate.clip
    for draws, margin in outlook.margins(record):
        real = ct.certify(np.resize(tuned, draws), clip=clip).risk.bound - tuned.mean()
        assert margin == pytest.approx(real, rel=0.25)
    [sentence] = [each for each in outlook.gains_to_show(record, ridge.stored.losses) if "one shared" in each]
    needed = int(re.search(r"about ([\d,]+)", sentence)[1].replace(",", ""))
    for factor, status in ((0.4, "vacuous"), (1.2, "certified")):
        own, shared = (np.resize(held_out[name], int(factor * needed)) for name in ("tuned", "shared"))
        assert ct.certify(own, clip=clip, baselines={"b": shared}, delta=0.05 / 3).gain["b"].status == status


def test_the_command_writes_beside_the_result_and_spares_other_files(ridge, run, tmp_path):
    ridge.save(tmp_path)
    assert run("report", tmp_path)[:2] == (0, "")
    written = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert run("report", tmp_path, "--out", "-").out.strip() == written
    (other := tmp_path / "notes.html").write_text("mine")
    assert run("report", tmp_path, "--out", other).status == 2
    assert other.read_text() == "mine"
    assert run("report", tmp_path, "--out", other, "--force", "--quiet") == (0, "", "")
    assert other.read_text(encoding="utf-8") == written
    assert "part of the result" in run("report", tmp_path, "--out", tmp_path / "result.json", "--force").err
    assert "does not exist" in run("report", tmp_path, "--out", tmp_path / "no" / "r.html").err
    assert run("report", tmp_path / "nothing").status == 2


@pytest.mark.parametrize("damage", [{"diagnostics": {"profiles": {"signal": 3}}}, {"run": {}}])
def test_a_damaged_record_is_named_and_leaves_the_old_report(damage, ridge, run, tmp_path):
    ridge.save(tmp_path)
    (tmp_path / "result.json").write_text(json.dumps(ridge.to_dict() | damage))
    (tmp_path / "report.html").write_text("old")
    outcome = run("report", tmp_path)
    assert (outcome.status, "is damaged" in outcome.err) == (2, True)
    assert (tmp_path / "report.html").read_text() == "old"
