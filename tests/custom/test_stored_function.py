"""A function's result as users have stored it, in format 2. Running this file wrote the folder."""

import json
from pathlib import Path

import numpy as np
import pytest

import certune as ct

STORED = Path(__file__).parent / "format-2"
SPACE = {"shift": ct.Range(0, 1), "steps": ct.Range(1, 4, integer=True), "rule": ct.Choice(["low", "high"])}


def loss(values, instance):
    return abs(values["shift"] - instance) / values["steps"] - (values["rule"] == "high")


PROBLEM = ct.Function(loss, SPACE, default={"shift": 0, "steps": 1, "rule": "low"}, loss_range=(-1, 1))


def test_it_opens_whole_and_is_certified_again():
    assert ct.load(STORED).to_dict() == json.loads((STORED / "result.json").read_text(encoding="utf-8"))
    result, fresh = ct.load(STORED, model=PROBLEM), {f"new{at}": at / 50 for at in range(50)}
    expected = np.mean([loss(result.alpha, each) for each in fresh.values()])
    assert result.certify(fresh).held_out.tuned.loss == pytest.approx(expected)


if __name__ == "__main__":
    ct.tune(PROBLEM, np.random.default_rng(0).random(80).tolist(), evaluations=600, threads=1).save(STORED)
