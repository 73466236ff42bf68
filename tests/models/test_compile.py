import logging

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
