"""`prove` for a function: by its pieces, and by listing a finite space."""

import json
import math
import os
import re

import numpy as np
import pytest

import certune as ct
from certune._models.custom import exhaustive
from certune._report.html import page

REAL, FINITE = {"x": ct.Range(0, 1)}, {"x": ct.Choice([k / 20 for k in range(21)])}


def misses(values, centre):
    return 0.0 if centre - 0.15 < values["x"] < centre + 0.15 else 1.0


def expected(x):
    """Of `misses`, where the centres have the density 2c."""
    return 1 - (min(x + 0.15, 1) ** 2 - max(x - 0.15, 0) ** 2)


def centres(count, seed=0):
    return np.sqrt(np.random.default_rng(seed).random(count)).tolist()


def proved(loss=misses, space=REAL, instances=None, problem=(), **options):
    function = ct.Function(loss, space, **{"loss_range": (0, 1), **dict(problem)})
    return ct.tune(function, instances or centres(60), **{"prove": 1000, "threads": 1, **options})


def rows(result, role):
    return [int(each) for each in result.losses.filter(role=role)["instance"]]


@pytest.mark.parametrize("space", [REAL, FINITE])
def test_the_minimiser_is_exact_and_the_held_out_draws_do_not_move_it(space, tmp_path):
    instances = centres(100)
    result = proved(space=space, instances=instances, evaluations=130)
    tuning = np.array(instances)[rows(result, "tuning")]
    edges = np.sort([*tuning - 0.15, *tuning + 0.15])
    grid = (edges[1:] + edges[:-1]) / 2 if space is REAL else np.arange(21) / 20
    least = min(np.mean([misses({"x": x}, each) for each in tuning]) for x in grid)
    assert result.tuning.loss == pytest.approx(least)
    assert not result.warnings
    for at in rows(result, "held_out"):
        instances[at] /= 5
    other = proved(space=space, instances=instances, evaluations=130)
    assert (other.alpha, other.certificate.uniform) == (result.alpha, result.certificate.uniform)
    assert other.certificate.regret.bound > result.certificate.regret.bound + 0.3
    result.save(tmp_path)
    assert ("The whole curve" in page(*ct.load(tmp_path).stored)) == (space is REAL)


@pytest.mark.parametrize("space", [REAL, FINITE])
def test_the_statements_hold_on_a_known_population(space):
    """With a large delta and few tuning draws, so that a bound that is too tight would show."""
    wrong, regrets = np.zeros(3), []
    for seed in range(25):
        result = proved(space=space, instances=centres(90, seed), holdout=0.85, delta=0.2, seed=seed)
        made, risk = result.certificate, expected(result.alpha["x"])
        regrets.append(made.regret.bound)
        excess = risk - expected(0.85)
        wrong += [
            excess > made.regret.bound,
            risk > made.uniform.risk.bound,
            excess > made.uniform.excess.bound,
        ]
    assert wrong.max() <= 5
    assert np.median(regrets) < 0.3


def test_without_a_range_the_pilot_fixes_h_and_is_not_counted():
    def scaled(values, centre):
        return centre * misses(values, centre)

    instances, unbounded = centres(100), {"loss_range": (0, math.inf)}
    result = proved(scaled, instances=instances, problem=unbounded, pilot=20)
    pilot = [scaled({"x": 0.5}, instances[at]) for at in rows(result, "pilot")]
    assert result.certificate.clip == pytest.approx(np.percentile(pilot, 99))
    assert result.certificate.uniform.risk.draws == result.instances.tuning - 20


def test_a_flat_loss_keeps_the_default_and_a_smooth_one_is_solved():
    assert proved(lambda values, centre: centre, problem={"default": {"x": 0.123}}).alpha == {"x": 0.123}
    idle = proved(space=FINITE | {"idle": ct.Choice([1, 2])}, problem={"default": {"x": 0, "idle": 2}})
    assert idle.alpha["idle"] == 2 > idle.alpha["x"] > 0
    result = proved(lambda values, centre: (values["x"] - centre) ** 2, instances=centres(8), holdout=0)
    assert result.alpha["x"] == pytest.approx(np.mean(centres(8)), abs=1e-12)
    assert result.certificate.regret.status == "not_made"


@pytest.mark.parametrize("failure", [None, 1])
def test_a_function_that_escapes_is_refused_whatever_a_failure_costs(failure):
    with pytest.raises(ct.InputError, match=r"On the instance .*float.*leave out `prove`"):
        proved(lambda values, centre: math.sin(values["x"]), problem={"failure": failure})


def test_workers_trace_and_a_crash_in_one_is_an_error():
    def loss(values, centre):
        return math.nan if values["x"] > 0.7 else 0.5 * (abs(values["x"] - centre) > 0.15)

    assert 0.5 < proved(loss, problem={"failure": 1}).alpha["x"] <= 0.7
    with pytest.raises(ct.InputError, match=r"died.*leave out `prove`"):
        proved(lambda values, centre: os._exit(1) if values["x"] > 0.7 else 0, problem={"failure": 1})


@pytest.mark.parametrize(
    ("space", "problem", "cause"),
    [
        (REAL | {"y": ct.Range(0, 1)}, {}, "one real hyperparameter"),
        ({"x": ct.Range(0, 10**6, integer=True)}, {}, "100,000 settings"),
        (REAL, {"random": True}, "a random one"),
        (REAL, {"forbidden": lambda values: values["x"] > 0.9}, "forbidden"),
    ],
)
def test_what_cannot_be_proved_is_refused_before_any_run(space, problem, cause):
    with pytest.raises(ct.InputError, match=f"{cause}.*Leave it out"):
        proved(lambda *_: 1 / 0, space, problem=problem)


@pytest.fixture
def slowed(monkeypatch):
    """A clock that only the function moves, by a second for each trace of an instance."""
    now = [0.0]
    monkeypatch.setattr(exhaustive, "monotonic", lambda: now[0])

    def loss(values, centre):
        now[0] += values["x"] == 0 if isinstance(values["x"], float) else 0
        return misses(values, centre)

    return loss


def test_with_too_little_time_the_first_draws_are_used_and_counted(slowed):
    result = proved(slowed, instances=centres(300), prove=100, evaluations=2000)
    used, held_out, timed = map(
        int, re.findall(r"(\d+) (?:of the|held-out|timed)", result.description.notes[0])
    )
    assert timed + used + held_out <= 100
    assert result.certificate.regret.draws == held_out >= 25
    assert result.certificate.uniform.risk.draws == used - timed
    assert len(result.history["setting"].unique()) > 20


@pytest.mark.parametrize("space", [REAL, FINITE])
def test_when_the_time_runs_out_the_search_stays_and_the_statements_go(space):
    result = proved(space=space, prove=1e-9)
    made = result.certificate
    assert {made.regret.status, made.uniform.risk.status, made.uniform.excess.status} == {"not_made"}
    assert "more seconds" in result.warnings[0]
    assert expected(result.alpha["x"]) < expected(0.5) - 0.05
    assert made.risk.status == "certified"


def test_a_space_too_large_for_the_time_is_searched_as_without_prove():
    space = {"x": ct.Choice([k / 3000 for k in range(3000)])}
    result, plain = (proved(space=space, prove=prove, evaluations=400) for prove in (1e-3, None))
    assert result.history.equals(plain.history)


def test_a_traced_loss_outside_its_range_is_refused():
    with pytest.raises(ct.InputError, match="the loss is -1, which is outside loss_range"):
        proved(lambda values, centre: -1 if 0.9 < values["x"] < 0.9001 else centre)


def test_a_checkpoint_gives_the_same_proof_again(tmp_path):
    for name, space in {"real": REAL, "finite": FINITE}.items():
        first, second = (proved(space=space, checkpoint=tmp_path / name) for _ in range(2))
        assert first.to_dict() == second.to_dict()


def test_the_command_proves_a_finite_space_and_refuses_a_time(run, tmp_path):
    (tmp_path / "cases").mkdir()
    for at in range(50):
        (tmp_path / "cases" / str(at)).write_text(str(at))
    spec = 'command = ["sh", "-c", "echo {x}", "{instance}"]\ntime-limit = 30\n[space]\nx = {choices = [1, 0.5, 0]}'
    (tmp_path / "spec.toml").write_text(f"loss-range = [0, 1]\n{spec}")
    call = "configure", tmp_path / "spec.toml", tmp_path / "cases", "--prove", 1000, "--threads", 1, "--json"
    result = json.loads(run(*call).out)
    assert result["alpha"] == {"x": 0}
    assert (
        result["certificate"]["regret"]["status"]
        == result["certificate"]["uniform"]["risk"]["status"]
        == "certified"
    )
    (tmp_path / "spec.toml").write_text(f'loss = "seconds"\n{spec}')
    assert "--prove needs a loss that repeats itself" in run(*call).err
