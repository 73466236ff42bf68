"""Predicting a row waits for no library that only fitting needs."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import certune as ct

SLOW = {"numba", "scipy.sparse", "scipy.linalg", "scipy.special", "joblib", "lightgbm", "pandas", "sklearn"}


@pytest.fixture(scope="module", params=["hierarchical", "ridge"])
def folder(request, tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("saved")
    x = random.normal(size=600)
    table = pl.DataFrame({"id": np.arange(600) // 20, "x": x, "y": abs(x) + random.normal(0, 0.1, 600)})
    if request.param == "ridge":
        fitted = ct.tune(ct.Ridge(), ct.Instances.from_frame(table, instance="id", target="y")).fit(table)
    else:
        fitted = ct.fit(table, instance="id", target="y", splines=["x"], shared="linear")
        assert "x (curve 1)" in fitted.effects()["feature"]
    fitted.save(folder / "model")
    table.head(1).write_csv(folder / "row.csv")
    return folder


@pytest.mark.parametrize(
    "work",
    [
        "import certune; certune.load('model').predict({'id': 1, 'x': 0.5})",
        "from certune._cli import main; main(['predict', 'model', '--on', 'row.csv'])",
    ],
)
def test_a_prediction_imports_no_slow_library(folder, work):
    code = f"import atexit, sys; atexit.register(lambda: print({SLOW} & set(sys.modules))); {work}"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1] == "set()"
