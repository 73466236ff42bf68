"""What the first release answered.

`answers.json.gz` was written by these same tests, run on commit 685fbf0. To pin one more behaviour, add a test and
run it with that commit's `src` in PYTHONPATH and PIN_RELEASE=1. An answer that is there is never replaced.
"""

import gzip
import json
import os
from pathlib import Path

import pytest
from released.comparison import differences
from released.programs import plain

FILE = Path(__file__).with_name("answers.json.gz")


@pytest.fixture(scope="session")
def answers():
    return json.loads(gzip.decompress(FILE.read_bytes()))


@pytest.fixture
def released(request, answers):
    """released(found) gives the release's answer in this test, and `found` in the same plain form."""

    def both(found):
        found, key = plain(found), request.node.name
        if os.environ.get("PIN_RELEASE") and key not in answers:
            answers[key] = found
            FILE.write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))
        return answers[key], found

    return both


@pytest.fixture
def as_released(released):
    """Assert that all of the release's answer is still there. Keys may have been added."""

    def check(found, tolerance, *, unless=None):
        old, new = released(found)
        faults = list(differences(old, new, "", tolerance, unless, new.get("record", new)))
        assert not faults, "\n".join(faults[:25])

    return check
