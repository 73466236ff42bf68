"""A run's journal on disk."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from certune import _progress
from certune._atomic import atomic_path
from certune._errors import InputError
from certune._search.journal import Journal
from certune._version import __version__

_LARGE = 2**18  # bytes


def open_journal(path: Path, data: str, settings: Any) -> Journal:
    """The journal that `path` holds, or a new one that is kept there. `data` is the data's fingerprint."""
    identity = {"version": __version__, "data": data, "settings": _digest(settings)}

    due = 0.0

    def save(steps: list[Any]) -> None:
        nonlocal due
        if (start := time.monotonic()) < due:
            return
        with atomic_path(path) as temporary:
            temporary.write_text(
                json.dumps({**identity, "digest": _digest(steps), "steps": steps}), encoding="utf-8"
            )
        # A race has many short steps and a long journal, and must not spend its time on saving that.
        due = start + 20 * (time.monotonic() - start) * (path.stat().st_size > _LARGE)

    if not path.exists():
        save([])
        return Journal([], save)
    remedy = "Delete it to start again."
    try:
        saved = json.loads(path.read_bytes())
        changed = [name for name, value in identity.items() if saved[name] != value]
        if saved["digest"] != _digest(saved["steps"]):
            raise ValueError
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"The checkpoint {path} is damaged. {remedy}") from None
    if changed and saved["steps"]:
        raise InputError(
            f"The checkpoint {path} is of another run: the {' and '.join(changed)} changed. {remedy}"
        )
    if saved["steps"]:
        _progress.note(f"Resuming from {path}.")
    return Journal(saved["steps"], save)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
