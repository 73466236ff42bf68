"""Learn across many related problems, with a certificate for the next one."""

import lazy_loader

from certune import _forks  # noqa: F401  (it notes which process this is)

# The stub beside this file lists the names. Each is imported on first use, so `certune --help` waits for none.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
