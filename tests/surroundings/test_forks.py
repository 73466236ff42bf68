import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, sys
import numpy as np
import certune as ct
from certune.estimators import MultiRidge

A = np.random.default_rng(0).normal(size=(30, 12, 3))
tune = lambda: ct.tune(ct.Ridge(), ct.Instances.from_arrays(A[..., :2], A[..., 2]))
jobs = [tune]
if sys.argv[1:]:
    import polars as pl
    frame = pl.DataFrame({"id": np.arange(360) // 12, "x": A[..., 0].ravel(), "y": A[..., 1].ravel()})
    data = ct.Instances.from_frame(frame, instance="id", target="y")
    fitted = ct.tune(ct.Ridge(), data).fit(frame)
    fitted.save(sys.argv[1])
    jobs += [lambda: ct.tune(ct.Ridge(), data), lambda: fitted.predict(frame), lambda: ct.load(sys.argv[1])]
    jobs += [lambda: MultiRidge().fit(A[0], A[1, :, 0])]
if not os.fork():
    signal.alarm(300)
    for job in jobs:
        try:
            job()
            print("worked", flush=True)
        except ct.CertuneError as error:
            print(error, flush=True)
    os._exit(0)
os.wait()
"""

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def outcomes(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True, check=True
    )
    return done.stdout.splitlines()


def test_a_child_of_a_process_that_has_tuned_is_told_the_remedy(tmp_path):
    assert ['get_context("spawn")' in line for line in outcomes(tmp_path)] == [True] * 5


def test_a_child_of_a_process_that_has_only_imported_works():
    assert outcomes() == ["worked"]
