"""What users stored with a release opens whole, and answers as it did. write.py wrote the folders and their answers."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from stored.asking import HERE, OWN, ROWS, path_in, plain, questions, record_file, result_of

import certune as ct

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the rows have gaps and unseen levels
READ, SOLVED = 1e-6, 1e-4
LAYOUT = ("format", "preprocessing", "learned")  # which a migration may change, as it may the digest
WITH_LEVELS = ("gaussian", "poisson")  # whose own effects the release's `update` left as they were


def each_folder(pattern):
    folders = sorted({file.parent for file in HERE.glob(f"format-*/*/{pattern}")})
    return pytest.mark.parametrize("folder", folders, ids=lambda each: f"{each.parent.name}/{each.name}")


def read(file):
    return json.loads(file.read_text(encoding="utf-8"))


def opened(folder, path):
    return ct.load(path, model=OWN.get(folder.name))


def part(new, old):
    """`new` without the keys that a later release has added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: part(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [*map(part, new, old)]
    return new


def assert_whole(folder, path):
    """The result at `path` has all that is stored in `folder`."""
    result = result_of(opened(folder, path))
    record = {key: value for key, value in read(record_file(folder)).items() if key not in LAYOUT}
    del record["losses"]["digest"]
    assert part(result.to_dict(), record) == record
    assert list(result.alpha.items()) == list(record["alpha"].items())
    assert result.losses.equals(pl.read_parquet(next(folder.glob("*losses.parquet"))))


def assert_close(new, old, tolerance, where):
    if isinstance(old, dict):
        assert set(old) <= set(new), where
        for key in old:
            assert_close(new[key], old[key], tolerance, f"{where}, {key}")
    elif isinstance(old, list) and any(isinstance(each, str) for each in old):
        assert new == old, where
    else:
        new, old = np.array(new, dtype=float), np.array(old, dtype=float)
        np.testing.assert_allclose(new, old, tolerance, tolerance, err_msg=where, strict=True)


def assert_answers(folder, path, only=""):
    asked, answers = questions(folder.name, path), read(folder.with_suffix(".answers.json"))
    keys = [key for key in answers if key.startswith(only)]
    assert keys
    if folder.name in WITH_LEVELS:
        keys = [key for key in keys if not key.startswith("update")]
    if "monitor" in keys:  # it weighs the same losses in another way, and may be quicker to alarm
        watch = answers["monitor"]
        del watch["evidence"]
        assert all(
            new >= old for new, old in zip(asked["monitor"]()["alarm"], watch.pop("alarm"), strict=True)
        )
    for key in keys:
        assert_close(plain(asked[key]()), answers[key], READ if key.startswith("saved") else SOLVED, key)


@each_folder("*losses.parquet")
def test_it_opens_whole_and_answers_as_it_did(folder, tmp_path, run):
    path = path_in(shutil.copytree(folder, tmp_path / "copy"))
    assert_whole(folder, path)
    assert_answers(folder, path)
    assert "Certificate" in str(result_of(opened(folder, path)))
    assert "</html>" in run("report", path, "--out", "-").out


@each_folder("*losses.parquet")
def test_it_is_the_same_after_saving_elsewhere(folder, tmp_path):
    opened(folder, path_in(folder)).save(tmp_path / "again")
    assert_whole(folder, tmp_path / "again")
    assert_answers(folder, tmp_path / "again")


@each_folder("*losses.parquet")
@pytest.mark.parametrize("saved", [lambda loaded: loaded, result_of], ids=["all", "the result alone"])
def test_it_is_the_same_after_saving_in_place(folder, saved, tmp_path):
    path = path_in(shutil.copytree(folder, tmp_path / "copy"))
    saved(loaded := opened(folder, path)).save(path, overwrite=True)
    assert_whole(folder, path)
    # The other answers follow from the record, and the tests above ask for them.
    assert result_of(opened(folder, path)).to_dict() == result_of(loaded).to_dict()
    if any(folder.glob("*.npz")):
        assert_answers(folder, path, only=("saved", "update", "monitor"))


@pytest.mark.parametrize("name", ["earlier-fitted", "ridge-named", "hierarchical-blocks"])
def test_its_models_survive_a_new_certificate(name, tmp_path):
    path = path_in(shutil.copytree(folder := HERE / "format-2" / name, tmp_path / "copy"))
    ct.load(path).result.certify(ROWS["fresh"], threads=1).save(path, overwrite=True)
    assert ct.load(path).result.certificate.look == 2
    assert_answers(folder, path, only="saved predict")


@pytest.mark.parametrize("name", WITH_LEVELS)
def test_an_update_moves_its_levels_effects(name):
    fitted = ct.load(HERE / "format-2" / name)
    before, loss = fitted.coefficients().select("^clerk=.*$"), fitted.score(ROWS["later"]).loss
    assert fitted.update(ROWS["later"]).score(ROWS["later"]).loss < loss
    assert not fitted.coefficients().select("^clerk=.*$").head(len(before)).equals(before)


@pytest.mark.parametrize("name", ["format-1/ridge", "format-2/gaussian"])
def test_an_unknown_key_does_no_harm(name, tmp_path):
    copy = shutil.copytree(HERE / name, tmp_path / "copy")
    (copy / "result.json").write_text(json.dumps({**read(copy / "result.json"), "unknown": 1}))
    assert_whole(HERE / name, copy)


def test_a_subclass_opens_without_its_code():
    result = ct.load(folder := HERE / "format-1/subclass")
    assert result.alpha == read(folder / "result.json")["alpha"]
    assert "Certificate" in str(result)


@pytest.mark.parametrize("name", ["ridge", "group-lasso", "svm"])
def test_the_first_release_keeps_its_splits_and_its_ids(name):
    loaded, frame = ct.load(HERE / "format-1" / name), pl.read_csv(HERE / "format-1/stores.csv")
    scores = loaded.fit(frame, training_only=True).decision_function(frame)
    np.testing.assert_allclose(scores, frame[name], SOLVED, SOLVED)
    with pytest.raises(ct.InputError):
        loaded.certify(frame)


@each_folder("rows.csv")
def test_it_predicts_the_rows_that_lie_beside_it(folder):
    rows, fitted = pl.read_csv(folder / "rows.csv"), ct.load(folder)
    np.testing.assert_allclose(fitted.predict(rows), rows["prediction"], READ)
    if "lower" in rows:
        np.testing.assert_allclose(fitted.predict_interval(rows, 0.8), rows["lower", "upper"], READ)
