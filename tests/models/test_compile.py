import logging
import shutil
from pathlib import Path

import numba
import pytest
from numba.experimental import jitclass

from certune import _compiler


def test_only_certunes_own_compilation_is_announced(caplog):
    @jitclass([("value", numba.float64)])
    class Foreign:
        def __init__(self, value):
            self.value = value

    def own():
        return 1

    own.__module__ = "certune.kernel"
    with (
        caplog.at_level(logging.INFO, "certune"),
        numba.core.event.install_listener("numba:compile", _compiler._Announcer()),
    ):
        assert Foreign(2.0).value == 2
        assert not caplog.text
        numba.jit(own)()
    assert "Compiling the solvers" in caplog.text


def test_a_change_to_a_routine_in_another_file_renames_the_cache(tmp_path, monkeypatch):
    package = shutil.copytree(
        Path(_compiler.__file__).parent, tmp_path / "certune", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(_compiler, "__file__", str(package / "_compiler.py"))
    before = _compiler._stamp.__wrapped__(package / "_solvers/ridge")
    (package / "_solvers/dense.py").write_text(
        (package / "_solvers/dense.py").read_text(encoding="utf-8") + "#", encoding="utf-8"
    )
    assert _compiler._stamp.__wrapped__(package / "_solvers/ridge") != before


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Each call gives a new kernel, as a new process would have, on one cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def fresh():
        def doubled(value):
            return 2 * value

        return _compiler.kernel(doubled)

    return fresh


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_cache_is_a_miss_and_is_mended(cached, tmp_path, pattern, share):
    assert cached()(2) == 4
    [file] = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    for hits in (0, 1):
        doubled = cached()
        assert (doubled(3), sum(doubled.stats.cache_hits.values())) == (6, hits)


def test_a_cache_that_cannot_be_written_is_a_miss(cached, tmp_path):
    assert cached()(2) == 4
    for file in list(tmp_path.rglob("*.nb?")):
        file.unlink()
        file.mkdir()
    assert cached()(3) == 6


def test_damaged_machine_code_is_not_run(cached, tmp_path):
    assert cached()(2) == 4
    [file] = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for at in range(len(whole) // 10, len(whole) // 2, len(whole) // 10):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        doubled = cached()
        assert (doubled(3), sum(doubled.stats.cache_hits.values())) == (6, 0)


def test_code_for_other_types_is_not_run(cached, tmp_path):
    assert (cached()(2), cached()(0.25)) == (4, 0.5)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    shutil.copy(for_integers, for_floats)
    assert cached()(0.25) == 0.5
