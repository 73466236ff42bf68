"""`certune plan RESULT`, on a result that `tune` really wrote."""

import json

import numpy as np
import pytest

import certune as ct
from certune import theory


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    random = np.random.default_rng(0)
    design = random.normal(size=(1_000, 16, 4))
    target = np.einsum("knd,kd->kn", design, random.normal(size=(1_000, 4))) + random.normal(size=(1_000, 16))
    data = ct.Instances.from_arrays(design[:, :10], target[:, :10], design[:, 10:], target[:, 10:])
    result = ct.tune(ct.Ridge([0, 0, 1, 1]), data, threads=1)
    folder = tmp_path_factory.mktemp("result")
    result.save(folder)
    return folder, result.to_dict()


def edited(record, folder):
    (folder / "result.json").write_text(json.dumps(record))
    return folder


def test_the_forecast_matches_the_certificate_that_the_run_got(run, saved):
    folder, record = saved
    risk, clip = record["certificate"]["risk"], record["certificate"]["clip"]
    answer = json.loads(run("plan", folder, "--instances", risk["draws"], "--json").out)
    margin = (risk["bound"] - record["held_out"]["tuned"]["loss"]) / clip
    assert margin <= answer["held_out"]["epsilon"] <= 1.5 * margin  # it is for the least favourable shape
    assert (answer["clip"], answer["pdim_bound"]) == (clip, theory.pdim_bound(theory.Ridge(2, 4)))


def test_epsilon_is_shown_in_the_units_of_the_loss(run, saved, tmp_path):
    record = saved[1] | {"certificate": saved[1]["certificate"] | {"clip": 30}}
    assert "0.1 H = 3.0" in run("plan", edited(record, tmp_path)).out


def test_a_result_without_a_structure_gets_only_the_forecast(run, saved, tmp_path):
    folder = edited(saved[1] | {"structure": None}, tmp_path)
    answer, full = (json.loads(run("plan", path, "--json").out) for path in (folder, saved[0]))
    assert (answer["status"], answer["instances"], answer["held_out"]) == ("not_made", None, full["held_out"])
    assert "this model states no" in run("plan", folder).out


def test_a_result_without_held_out_losses_gets_the_cautious_forecast(run, saved, tmp_path):
    nothing = {"loss": None, "unclipped_loss": None, "spread": None}
    folder = edited(saved[1] | {"held_out": saved[1]["held_out"] | {"tuned": nothing}}, tmp_path)
    answer = json.loads(run("plan", folder, "--json").out)
    assert answer["held_out"]["instances"] == theory.forecast(epsilon=0.1).instances


@pytest.mark.parametrize("structure", ["ridge", {"kind": "ridge"}, {"kind": "other"}])
def test_a_damaged_structure_is_a_fault_in_the_input(run, saved, tmp_path, structure):
    assert run("plan", edited(saved[1] | {"structure": structure}, tmp_path)).status == 2


def test_a_missing_result(run, tmp_path):
    outcome = run("plan", tmp_path / "nothing")
    assert outcome.status == 2
    assert "no result" in outcome.err
