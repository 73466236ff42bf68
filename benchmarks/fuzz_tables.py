"""Fuzz the table reader: python benchmarks/fuzz_tables.py --seconds 300 --seed 0

A case either gives the right values or raises a one-line InputError. Anything else is a finding, printed
with the seed that repeats it (--target NAME --seed N --cases 1).
"""

import argparse
import csv
import faulthandler
import gzip
import io
import math
import random
import re
import sys
import time
import traceback
import zipfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from unittest.mock import patch

import polars as pl
import xlsxwriter

from certune import InputError
from certune._io import ReadOptions, frame_table, open_table

ROLES = ("ids", "numbers", "labels", "order", "features", "decimals")
TOKENS = [
    *'"",,;;\t|\n\n\r  .-+()%$€\'/:#{}[]\\=eETZQW0119\0\ufeff\u00a0\u2028\x1a\x85é１²−İ',
    *["NA", "nan", "inf", "true", "Total", "sep=;\n", "Unnamed: 0", "1,234", "1.234", "1e999", "9" * 30],
    *[
        "2024",
        "01",
        "13",
        "31",
        "Jan",
        "mai",
        "Mon",
        "10:30",
        "24:00",
        " PM",
        "+01:00",
        "0000",
        "null",
        '"a":',
    ],
]
SAMPLES = [
    'store,day,x,y\n007,2024-01-31,1.5,"1,200.5"\nNA,2024-02-01,-2,3\n'
    '"b, c",2024-02-02,,4\nTotal,,-0.5,1207.5\n',
    "Report;;\n\nstore;day;x\na;31.01.2024;1.234,5\nb;01.02.2024 10:30;(2,5)\nb;;7 %\n",
    '"x" "y"\n"1" 1.5 TRUE\n"2" NA FALSE\n',
    '{"s": "a", "x": 1.5e3, "d": "Jan 31, 2024"}\n{"x": null, "s": 7, "b": true}\n',
    '[{"s": "\\u00e9", "x": -0.0}, {"s": "b", "x": [1]}]',
]


def opened(content, **options):
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(content))):
        return open_table("-", ReadOptions(**options))


def soup(rng, most):
    return "".join(rng.choices(TOKENS, k=rng.randint(0, most)))


def mutated(rng, content):
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(content))
        end = start + rng.choice([0, 0, 1, 1, 2, 10, len(content)])
        new = rng.choice([soup(rng, 2).encode()] * 4 + [b"", rng.randbytes(1), content[start:end] * 2])
        content = content[:start] + new + content[end:]
    return content


def attempt(call):
    """The result, or None for a proper refusal."""
    try:
        return call()
    except InputError as error:
        message = str(error)
    assert len(message.splitlines()) == 1, message
    return None


def load_every_way(rng, table):
    for name in table.columns if table else ():
        for role in rng.sample(ROLES, 3):
            if (loaded := attempt(lambda role=role, name=name: table.load(**{role: [name]}))) is not None:
                assert loaded.shape == (table.height, 1)


def damaged_text(rng):
    """Mutated files, under any options, never crash."""
    content = mutated(rng, rng.choice(SAMPLES).encode() if rng.random() < 0.8 else soup(rng, 30).encode())
    if rng.random() < 0.1:
        packed = rng.choice(
            [gzip.compress(content, mtime=0), content.decode(errors="ignore").encode("utf-16")]
        )
        content = mutated(rng, packed) if rng.random() < 0.5 else packed
    choices = {
        "separator": list(",; \t|^]\\-."),
        "decimal": ".,",
        "header_line": [1, 2, 3],
        "encoding": ["utf-8", "utf-16", "latin-1", "shift_jis", "utf-7", "unicode_escape"],
        "date_order": ["dmy", "mdy", "ymd"],
        "na_values": [[], ["1.5"], ["nan", "a", "1", "1.0"]],
    }
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.15}
    with patch("certune._io.delimited._WIDE", rng.choice([0, 500])):
        load_every_way(rng, attempt(lambda: opened(content, **options)))


@cache
def workbook_members():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(
            [["s", "d", "x"], ["a", datetime(2024, 1, 31), 1.5], [7, "13/01/2024", True]]
        ):
            sheet.write_row(at, 0, row)
    with zipfile.ZipFile(content) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "docProps" not in name}


def damaged_workbook(rng):
    """Workbooks with mutated values or markup never crash."""
    members = dict(workbook_members())
    name = rng.choice(["xl/worksheets/sheet1.xml"] * 3 + ["xl/sharedStrings.xml", "xl/workbook.xml"])
    value = rng.choice(
        list(re.finditer(rb'(?<=>)[^<\n]+|(?<= [rts]=")[^"]+|(?<= name=")[^"]+', members[name]))
    )
    replaced = members[name][: value.start()] + mutated(rng, value[0]) + members[name][value.end() :]
    members[name] = replaced if rng.random() < 0.8 else mutated(rng, members[name])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    whole = content.getvalue() if rng.random() < 0.8 else mutated(rng, content.getvalue())
    load_every_way(rng, attempt(lambda: opened(whole)))


def written_by_csv(rng):
    """Whatever the csv module writes is read back cell for cell, with no flag."""
    width = rng.randint(2, 5)
    cells = [
        ["a" + soup(rng, 4).replace("\r", "") + "z" for _ in range(width)] for _ in range(rng.randint(1, 6))
    ]
    names = [f"c{at}" for at in range(width)]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=ending).writerows(
        [names, *cells]
    )
    with patch("certune._io.delimited._WIDE", rng.choice([0, 500])):
        table = opened(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    assert table.columns == names, (text.getvalue(), table.columns)
    expected = [tuple(cell.replace("\u00a0", " ") for cell in row) for row in cells]
    assert table.load(ids=names).rows() == expected, text.getvalue()


def spelt_numbers(rng):
    """Numbers in any one convention are read exactly. Without --decimal they may be refused instead."""
    mark, thousands = rng.choice([".", ".,", ". ", ".'", ",", ",.", ", "]).ljust(2, "_")
    places, symbol = rng.choice([0, 1, 2, 3, 3, 4]), rng.choice(["{}", "{}", "${}", "{} €"])
    negative = rng.choice(["-{}", "−{}", "({})", "{}-"])
    values = [
        Decimal(rng.randint(-(10**size), 10**size)).scaleb(-places) for size in rng.choices(range(1, 9), k=4)
    ]
    cells = []
    for value in values:
        digits = f"{abs(value):,f}".translate({44: thousands.strip("_"), 46: mark})
        cells.append((negative if value < 0 else "{}").format(symbol.format(digits)))
    content = "\n".join(["s;x", *(f"a;{cell}" for cell in cells)]).encode()
    unaided = attempt(lambda: opened(content).load(decimals=["x"]))
    for loaded in (opened(content, decimal=mark).load(decimals=["x"]), unaided):
        assert loaded is None or list(map(Decimal, loaded["x"])) == values, (cells, loaded["x"].to_list())


def number_soup(rng):
    """Plain and exact readings agree, and a cell's value does not depend on the path that read it."""
    cell = "".join(rng.choices([*"0011259..,,+-e ()%$", "000", "inf", "nan"], k=rng.randint(1, 6)))
    options = ReadOptions(decimal=rng.choice(".,"))

    def read(role, neighbour):
        table = frame_table(pl.DataFrame({"x": [cell, neighbour]}), options)
        return attempt(lambda: [table.load(**{role: ["x"]})["x"][0]])

    fast, slow, exact = read("numbers", "0"), read("numbers", "(0)"), read("decimals", "0")
    assert fast == slow, (cell, fast, slow)
    if fast and exact:
        assert fast == [None if exact[0] is None else float(exact[0])], (cell, fast, exact)
        assert fast[0] is None or math.isfinite(fast[0])


def spelt_dates(rng):
    """Dates in any one spelling are read exactly. Without --date-order they may be refused instead."""
    order, year, month = (
        rng.choice(["dmy", "mdy", "ymd"]),
        rng.choice(["%Y", "%y"]),
        rng.choice(["%m", "%b", "%B"]),
    )
    spelling = rng.choice("/-. ").join({"d": "%d", "m": month, "y": year}[field] for field in order)
    spelling += rng.choice(["", "", " %H:%M", "T%H:%M:%S", " %I:%M %p", " %H:%M:%S.%f+00:00"])
    start = datetime(rng.randint(1975, 2050), 1, 1)
    cells = [(start + timedelta(rng.uniform(0, 900))).strftime(spelling) for _ in range(rng.randint(1, 4))]
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    moments = [datetime.strptime(cell, spelling).replace(tzinfo=UTC) for cell in cells]
    expected = [(moment - epoch) // timedelta(microseconds=1) for moment in moments]
    frame = pl.DataFrame({"x": cells})
    unaided = attempt(lambda: frame_table(frame).load(order=["x"]))
    for loaded in (frame_table(frame, ReadOptions(date_order=order)).load(order=["x"]), unaided):
        assert loaded is None or loaded["x"].to_list() == expected, cells


def cell_soup(rng):
    """Any cells, in any role, never crash."""
    like = rng.choice(
        ["2024-01-31", "31 Jan 24 1:05 pm", "2024-W05", "31012024", "1.2024", "10:30Z", "1,234.5", ""]
    )
    cells = [mutated(rng, like.encode()).decode(errors="ignore") for _ in range(rng.randint(1, 2))]
    load_every_way(rng, frame_table(pl.DataFrame({"x": [*cells, rng.choice([like, None])]})))


TARGETS = {
    target.__name__: target
    for target in (
        damaged_text,
        damaged_workbook,
        written_by_csv,
        spelt_numbers,
        number_soup,
        spelt_dates,
        cell_soup,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--cases", type=int, default=sys.maxsize, help="the most cases for each target")
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed")
    parser.add_argument("--target", choices=TARGETS, action="append")
    parser.add_argument("--verbose", action="store_true", help="name each case, to find one that hangs")
    arguments = parser.parse_args()
    deadline, findings, cases = time.monotonic() + arguments.seconds, Counter(), 0
    for seed in range(arguments.seed, arguments.seed + arguments.cases):
        if time.monotonic() > deadline:
            break
        for name in arguments.target or TARGETS:
            cases += 1
            if arguments.verbose:
                print(f"{name} --seed {seed}", file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(20, exit=True)  # works inside compiled code too
            try:
                TARGETS[name](random.Random(seed))
            except (Exception, pl.exceptions.PanicException) as error:
                frames = traceback.extract_tb(error.__traceback__)
                frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
                findings[place := (name, frame.name, frame.lineno)] += 1
                if findings[place] <= 3:
                    print(f"{name} --seed {seed}: {frame.name}:{frame.lineno}: {error!r:.400}", flush=True)
    print(f"{cases:,} cases, {findings.total():,} findings in {len(findings)} places")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
