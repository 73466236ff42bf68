"""Programs that follow the manual of the release 22dd455 keep running. The pages in manual/ are never to be edited.

They hold that manual's code, and short programs for what it shows only as signatures and tables.
"""

import gzip
import os
import re
import shlex
import sys
from itertools import islice
from pathlib import Path

import pytest

FLIGHTS = Path(__file__).parents[2] / "examples/flights.csv.gz"
PAGES = sorted(Path(__file__).with_name("manual").glob("*.md"))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::UserWarning")  # the data is too small for some statements
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_manuals_programs_run(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for a solver's python3
    Path("examples").mkdir()
    with gzip.open(FLIGHTS) as whole:
        Path("examples", FLIGHTS.name).write_bytes(gzip.compress(b"".join(islice(whole, 5000)), 1))
    names, blocks = {}, BLOCK.findall(page.read_text(encoding="utf-8"))
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for line in code.splitlines():
                outcome = run(*shlex.split(line)[1:])
                assert outcome.status == 0, f"{line}\n{outcome.err}"
        else:  # a file, which its first line names
            name, _, content = code.partition("\n")
            Path(name.removeprefix("# ")).write_text(content, encoding="utf-8")
