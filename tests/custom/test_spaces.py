"""Conditions, forbidden combinations, seeds, and other tools' files of parameters."""

import itertools
import warnings

import numpy as np
import polars as pl
import pytest

import certune as ct

SPACE = {
    "cooling": ct.Range(0, 1, when="heat > 0.5"),
    "rule": ct.Choice(["greedy", "anneal", "tabu"]),
    "heat": ct.Range(0, 1, when={"rule": ["anneal"]}),
    "memory": ct.Range(1, 50, integer=True, when={"rule": "tabu"}),
    "step": ct.Range(0, 1),
}


def tried(space, evaluations=300, **options):
    """The settings that a loss which prefers none is asked for."""
    calls = {}

    def loss(values, instance):
        calls[repr(values)] = values
        return 0.5

    problem = ct.Function(loss, space, **options)
    result = ct.tune(problem, [1, 2], evaluations=evaluations, holdout=0, threads=1)
    return list(calls.values()), result


def test_the_loss_gets_only_active_values_and_never_a_forbidden_setting(tmp_path):
    def loss(values, instance):
        assert ("heat" in values) == (values["rule"] == "anneal")
        assert ("memory" in values) == (values["rule"] == "tabu")
        assert ("cooling" in values) == (values.get("heat", 0) > 0.5)
        assert values["step"] + values.get("heat", 0) <= 1.3
        own = 1 - values["heat"] + abs(values.get("cooling", 0.5) - 0.2) if "heat" in values else 0.9
        return own + abs(values["step"] - 0.3) + instance / 100

    problem = ct.Function(
        loss,
        SPACE,
        default={"rule": "tabu", "memory": 50, "step": 0.5},
        forbidden=lambda values: values["step"] + values.get("heat", 0) > 1.3,
    )
    result = ct.tune(problem, range(50), evaluations=1500, threads=1)
    assert set(result.alpha) == {"rule", *result.bounds} == {"rule", "heat", "cooling", "step"}
    assert loss(result.alpha, 0) < 0.15
    assert "memory" not in str(result) + result._repr_html_().partition("<details>")[0]
    assert result.history.filter(rule="greedy")["heat"].is_null().all()
    result.save(tmp_path)
    again = ct.load(tmp_path, model=problem).certify(range(50, 70))
    assert again.held_out["tuned"].unclipped_loss == pytest.approx(loss(result.alpha, 59.5))


def test_a_finite_space_is_tried_in_full_and_nothing_twice():
    space = {
        "a": ct.Choice(["a", "b", "c"]),
        "n": ct.Range(1, 4, integer=True, when=[{"a": "a"}, {"a": "b"}]),
    }
    calls, result = tried(space, 16, forbidden=lambda values: values == {"a": "b", "n": 3})
    wanted = [{"a": a, "n": n} for a in "ab" for n in range(1, 5) if (a, n) != ("b", 3)] + [{"a": "c"}]
    assert sorted(map(repr, calls)) == sorted(map(repr, wanted))
    assert len(result.history) == 16
    assert result.alpha == result.baselines["default"].to_dict()


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"a": ct.Range(0, 1, when={"rul": ["x"]}), "rule": ct.Choice(["x"])}, {}, "Did you mean 'rule'"),
        ({"a": ct.Range(0, 1, when={"rule": ["X"]}), "rule": ct.Choice(["x"])}, {}, "Use one of 'x'"),
        ({"a": ct.Range(0, 1, when="b > 0"), "b": ct.Range(0, 1, when="a > 0")}, {}, "depend on each other"),
        (SPACE, {"default": {"rule": "tabu", "step": 0}}, "no value for 'memory'"),
        (SPACE, {"forbidden": lambda values: values["step"] == 0.5}, "Give a default that is allowed"),
        (SPACE, {"forbidden": lambda values: values["heat"] > 1}, "use values.get"),
        (SPACE, {"random": True}, r"must take \(values, instance, seed\)"),
        ("absent.pcs", {}, "Cannot read the space"),
    ],
)
def test_a_faulty_space_is_explained(space, options, message):
    with pytest.raises(ct.InputError, match=message):
        tried(space, **options)


@pytest.mark.parametrize("text", ["print('a')", "a.b()", "a[0]", "a >", "lambda: 1", {}])
def test_a_condition_is_never_run(text):
    with pytest.raises(ct.InputError, match="condition"):
        ct.Range(0, 1, when=text)


def test_a_random_loss_is_tuned_over_many_seeds_which_fresh_instances_do_not_share():
    calls = []

    def loss(values, instance, seed):
        calls.append((values["a"], instance, seed))
        return abs(values["a"] - np.random.default_rng(seed).normal(0.6, 0.2))

    problem = ct.Function(loss, {"a": ct.Range(0, 1)}, default={"a": 0.1}, random=True)
    result = ct.tune(problem, range(5), evaluations=3000, threads=1)
    assert sorted(result.history.select("a", pl.col("instance").cast(int), "seed").rows()) == sorted(calls)
    seeds = {call[2] for call in calls}
    assert len(seeds) > 100
    assert result.alpha["a"] == pytest.approx(0.6, abs=0.06)
    calls.clear()
    result.certify(range(5, 10))  # which have the same positions, and so the same ids
    assert len({call[2] for call in calls} - seeds) == 5


NEW_PCS = """
rule categorical {greedy, anneal, tabu} [anneal]  # a comment
level ordinal {low, mid, high} [mid]
max-depth integer [1, 4] [2]
extra categorical {on, off} [on]
deep categorical {yes, no} [no]
max-depth | rule != greedy && level > low
extra | max-depth < 3 || rule == greedy
deep | extra in {on}
{rule=tabu, max-depth=4}
"""
OLD_PCS = """
rule {greedy, anneal} [anneal]
max-depth [1, 4] [2]i
extra {on, off} [on]
Conditionals:
max-depth | rule in {anneal}
{rule=greedy, extra=off}
"""


@pytest.mark.parametrize("text", [NEW_PCS, OLD_PCS])
def test_a_pcs_file_gives_the_settings_that_configspace_draws(text, tmp_path):
    (tmp_path / "space.pcs").write_text(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from ConfigSpace.read_and_write import pcs, pcs_new

        truth = (pcs_new if text is NEW_PCS else pcs).read(text.splitlines())
    truth.seed(0)
    drawn = {frozenset(dict(each).items()) for each in truth.sample_configuration(3000)}
    calls, result = tried(tmp_path / "space.pcs")
    assert {frozenset(each.items()) for each in calls} == drawn
    assert result.baselines["default"].to_dict() == dict(truth.get_default_configuration())


def test_an_irace_file_is_read_with_its_conditions(tmp_path):
    (tmp_path / "parameters.txt").write_text("""
# name  switch     type values
mode    "--"       c    (x1, "x 2", 'a,b')
search  "--ls "    o    (0, 1, 2)
n.ants  "--ants="  i,log (1, 3)  | search %in% c(1,2) && !(mode == "x1")  # why
deep    ""         c    ("#", "") | n.ants * 2 > 3 | search == 0
[forbidden]
mode == "a,b" & n.ants == as.numeric(search)
[global]
digits = 2
""")
    wanted = set()
    for mode, search, ants, deep in itertools.product(["x1", "x 2", "a,b"], "012", (1, 2, 3), ["#", ""]):
        ants = ants if search != "0" and mode != "x1" else None
        if mode != "a,b" or ants != int(search):
            wanted.add((mode, search, ants, deep if (ants or 0) >= 2 or search == "0" else None))
    calls, _ = tried(tmp_path / "parameters.txt")
    assert {tuple(map(each.get, ("mode", "search", "n.ants", "deep"))) for each in calls} == wanted


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.pcs", "x real [0, 1] [0.5]\ny real 0 1", "line 2 is no parameter"),
        ("a.pcs", "x real [0, 1] [5]", "ConfigSpace cannot read it"),
        ("a.txt", 'x "-x" i (1, 9)\n\ny "-y" i (1, "x")', "line 3: .*widest range"),
        ("a.txt", 'x "-x" q (1, 9)', "line 1: Write each parameter"),
    ],
)
def test_a_faulty_file_is_explained(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ct.InputError, match=message):
        tried(tmp_path / name)


def test_a_space_past_the_limit_is_refused():
    with pytest.raises(ct.InputError, match="5,001 hyperparameters, and the limit is 5,000"):
        ct.Function(lambda values, x: x, dict.fromkeys(map(str, range(5001)), ct.Range(0, 1)))


def test_a_space_may_have_more_choices_than_python_can_nest_calls():
    space = dict.fromkeys(map(str, range(1200)), ct.Choice([0, 1]))
    problem = ct.Function(lambda values, x: x + values["0"], space, loss_range=(0, 2))
    assert len(ct.tune(problem, np.linspace(0, 1, 20).tolist(), evaluations=60, threads=1).alpha) == 1200
