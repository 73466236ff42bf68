import logging
import shutil
from pathlib import Path

import numba
from numba.experimental import jitclass

from certune import _compile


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
        numba.core.event.install_listener("numba:compile", _compile._Announcer()),
    ):
        assert Foreign(2.0).value == 2
        assert not caplog.text
        numba.jit(own)()
    assert "Compiling the solvers" in caplog.text


def test_a_change_to_a_routine_in_another_file_renames_the_cache(tmp_path, monkeypatch):
    package = shutil.copytree(
        Path(_compile.__file__).parent, tmp_path / "certune", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(_compile, "__file__", str(package / "_compile.py"))
    before = _compile._stamp.__wrapped__(package / "_linear/ridge")
    (package / "_linear/dense.py").write_text(
        (package / "_linear/dense.py").read_text(encoding="utf-8") + "#", encoding="utf-8"
    )
    assert _compile._stamp.__wrapped__(package / "_linear/ridge") != before
