"""The files in format-1 are what users hold. They are never to be written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from released import programs

import certune as ct

KEPT = Path(__file__).with_name("format-1")
NOISE = ["noise0", "noise1", "noise2"]
OWN = {"own-minorant": programs.Bowl(), "subclass": programs.Named({**programs.GROUPS, "noise": NOISE})}
EVERY = sorted(path.name for path in KEPT.iterdir() if path.is_dir())


@pytest.mark.parametrize("name", EVERY)
def test_it_opens_whole_and_saves_again(name, tmp_path, run):
    folder = shutil.copytree(KEPT / name, tmp_path / name)
    record = {**json.loads((folder / "result.json").read_text(encoding="utf-8")), "unknown": 1}
    (folder / "result.json").write_text(json.dumps(record))
    ct.load(folder).save(tmp_path / "again")
    for loaded in (ct.load(folder), ct.load(tmp_path / "again")):
        assert loaded.to_dict() == record
        assert loaded.losses.equals(pl.read_parquet(folder / "losses.parquet"))
        assert "Certificate" in str(loaded)
    assert "</html>" in run("report", folder, "--out", "-").out


@pytest.mark.parametrize("name", ["ridge", "group-lasso", "svm"])
def test_it_keeps_its_rows_splits_and_its_ids(name):
    loaded, frame = ct.load(KEPT / name), pl.read_csv(KEPT / "stores.csv")
    scores = loaded.fit(frame, training_only=True).decision_function(frame)
    np.testing.assert_allclose(scores, frame[name], atol=1e-7)
    with pytest.raises(ct.InputError):
        loaded.certify(frame)


@pytest.mark.parametrize("name", EVERY)
def test_it_fits_and_certifies(name, as_released):
    result = ct.load(KEPT / name, model=OWN.get(name))
    if result.settings.data.kind == "table":
        result = result.certify(programs.stores(30, seed=7, first=500), threads=1)
    as_released(programs.use(result), 1e-6)
