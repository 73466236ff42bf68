"""Programs and commands written against the first release give its answers."""

from collections.abc import Mapping

import pytest
from released import commands, programs
from released.comparison import differences

import certune as ct

EXACT, SEARCHED = 1e-6, 5e-3  # a search ends at a slightly different point on another processor
# The release fitted their pooled baseline by a loss that is not theirs.
OTHER_LOSS = ("own-classifier", "subclass-loss", "subclass-svm")


@pytest.mark.parametrize("name", programs.RUNS)
def test_tune(name, as_released):
    found = programs.use(programs.tuned(name))
    as_released(found, SEARCHED, unless=r"\.pooled|warnings" if name in OTHER_LOSS else None)


@pytest.mark.parametrize("name", [name for name in programs.RUNS if name != "compared"])
def test_objective(name, as_released):
    as_released(programs.objective(name), EXACT)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("searches", SEARCHED), ("operations", EXACT), ("standalone", EXACT), ("estimators", SEARCHED)],
)
def test_program(name, tolerance, as_released):
    as_released(getattr(programs, name)(), tolerance)


def test_a_record_reads_by_attribute_and_by_key():
    result = programs.tuned("ridge")
    record, certificate = result.to_dict(), result.certificate
    assert {key: getattr(result, key) for key in record if key != "losses"} == {
        key: value for key, value in record.items() if key != "losses"
    }
    assert isinstance(certificate, Mapping)
    assert dict(certificate.gain.shared) == record["certificate"]["gain"]["shared"]
    assert certificate["gain"]["pooled"].bound == certificate.to_dict()["gain"]["pooled"]["bound"]
    assert type(result.alpha) is dict
    assert "Certificate" in str(result)


def test_errors_keep_their_classes():
    class Unsolved(programs.Shrunk):
        def fit(self, state, alpha):
            return super().fit(state, alpha) * float("nan")

    class Stopped(programs.Shrunk):
        def fit(self, state, alpha):
            raise KeyboardInterrupt

    with pytest.raises(ct.InputError):
        programs.table(target="absent")
    with pytest.raises(ct.ConvergenceError, match=r"'s\d+'"):
        ct.tune(Unsolved(), programs.table(), bounds=(1, 2))
    with pytest.raises(ct.Interrupted) as stop:
        ct.tune(Stopped(), programs.table(), bounds=(1, 2))
    assert (stop.value.alpha, stop.value.result) == (None, None)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands.write_files(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", commands.TUNING)
def test_tune_command(name, run, folder, as_released):
    as_released(commands.tune(run, name), SEARCHED)


def test_commands_on_a_result(run, folder, as_released):
    as_released(commands.afterwards(run, folder), SEARCHED)


def test_the_comparison_allows_additions_and_nothing_else():
    def faults(**changes):
        gain = {"bound": 1.0, "status": "certified", "estimate": 2.0, "reason": "Why."}
        old = {"loss": 1.0, "role": ["pilot"], "warnings": ["One."], "gain": gain}
        new = {**old, **changes, "gain": {**gain, **changes.get("gain", {})}}
        return len(list(differences(old, new, "", 1e-6, None, new)))

    assert not faults(more=1, warnings=["Another.", "Two."], gain={"bound": 1.5, "reason": "Reworded."})
    assert faults(loss=1.001) == faults(role=["tuning"]) == faults(warnings=[]) == 1
    assert faults(gain={"bound": 0.5}) == faults(gain={"bound": 2.5}) == faults(gain={"reason": None}) == 1
    assert list(differences({"a": None}, {}, "", 0, None, {})) == [".a is gone"]
