"""Runs that are stopped, and go on."""

import json
import logging
from contextlib import contextmanager

import polars as pl
import pytest
from samples import GROUPS, described, every_model, stores

import certune as ct


@contextmanager
def interrupting(text):
    """Ctrl-C at the progress message that holds `text`."""

    class Interrupter(logging.Handler):
        def emit(self, record):
            if text in record.getMessage():
                raise KeyboardInterrupt

    logger, handler = logging.getLogger("certune"), Interrupter()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def stopped_at(text, *arguments, **options):
    with interrupting(text), pytest.raises(ct.Interrupted) as stop:
        ct.tune(*arguments, **options)
    return stop.value


def test_before_alpha_is_fixed_there_is_a_best_point_and_no_certificate():
    stop = stopped_at("evaluation 9,", ct.Ridge(GROUPS), described(stores()))
    assert (list(stop.alpha), stop.result) == (list(GROUPS), None)


def test_afterwards_the_statements_already_made_are_kept():
    whole = ct.tune(ct.Ridge(GROUPS), described(stores())).certificate
    kept = stopped_at("pooled", ct.Ridge(GROUPS), described(stores())).result
    assert (kept.certificate.risk, kept.certificate.gain.shared) == (whole.risk, whole.gain.shared)
    assert kept.certificate.gain.pooled.status == "not_made"
    assert "With 95% confidence" in str(kept)
    assert stopped_at("Scoring", ct.Ridge(GROUPS), described(stores())).result.certificate.risk.bound is None


@pytest.mark.parametrize("moment", ["evaluation 40,", "tune itself"])
@pytest.mark.parametrize(("model", "options"), every_model()[1:])
def test_a_resumed_run_ends_with_the_same_answer_and_repeats_less(model, options, moment, tmp_path, caplog):
    data, file = described(stores(), **options), tmp_path / "checkpoint"
    whole = ct.tune(model, data)
    stopped_at(moment, model, data, checkpoint=file)
    caplog.clear()
    with caplog.at_level(logging.INFO, "certune"):
        assert ct.tune(model, data, checkpoint=file).to_dict() == whole.to_dict()
    assert caplog.text.count("evaluation") < sum(len(move["losses"]) for move in whole.tuning.moves)


def test_a_checkpoint_of_other_data_or_settings_is_refused(tmp_path):
    frame, file = stores(), tmp_path / "checkpoint"
    stopped_at("Scoring", ct.Ridge(GROUPS), described(frame), checkpoint=file)
    one_cell = frame.with_columns(pl.col("price") + 1e-9 * (pl.int_range(pl.len()) == 7))
    for model, data, options, cause in [
        (ct.Ridge(GROUPS), described(one_cell), {}, "the data changed"),
        (ct.Ridge(GROUPS), described(frame), {"holdout": 0.4}, "the settings changed"),
        (ct.GroupLasso(GROUPS), described(frame), {}, "the settings changed"),
    ]:
        with pytest.raises(ct.InputError, match=cause):
            ct.tune(model, data, checkpoint=file, **options)
    saved = json.loads(file.read_text())
    saved["steps"][0]["alpha"][0] *= 2
    file.write_text(json.dumps(saved))
    with pytest.raises(ct.InputError, match="damaged"):
        ct.tune(ct.Ridge(GROUPS), described(frame), checkpoint=file)
