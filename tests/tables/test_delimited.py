"""Every ordinary way to save a CSV file gives what its clean twin gives."""

import bz2
import gzip
import io
import lzma
import sys
import unicodedata
import zipfile

import pytest

from certune._io import delimited

CLEAN = "store,price,sales\n007,1.5,1200\n7,-2.25,3400.5\nNA,,5\nZürich Süd,4,6\n"
EXPECTED = {
    "store": ["007", "7", "NA", "Zürich Süd"],
    "price": [1.5, -2.25, None, 4.0],
    "sales": [1200.0, 3400.5, 5.0, 6.0],
}
LINES = CLEAN.splitlines()


def each_line(change, lines=LINES):
    return "".join(change(line) + "\n" for line in lines)


def quoted(line):
    return ",".join(f'"{cell}"' for cell in line.split(","))


def indexed(header, row):
    return header + "\n" + "".join(row.format(at, line) + "\n" for at, line in enumerate(LINES[1:], 1))


def zipped(**members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in members.items():
            writer.writestr(name, content)
    return archive.getvalue()


TWINS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "store;price;sales\n007;1,5;1.200\n7;-2,25;3.400,5\nNA;;5\nZürich Süd;4;6\n",
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("3400.5", '"3,400.5"'),
    "lined up with spaces": 'store  price sales\n  007  1.5 1200 \n7 -2.25 3400.5\nNA NA 5\n"Zürich Süd" 4 6',
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "mark before a quote": each_line(quoted).encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "no-break space": CLEAN.replace(" ", "\u00a0"),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "title with a stray quote": 'The 5" report\n' + CLEAN,
    "export details": "Exported:,2024-01-31,\nSource:,till,\n" + CLEAN,
    "comments": "# made by a, b, c\n# on a Monday\n" + CLEAN,
    "group names above": "Ids,Values,\n" + CLEAN,
    "numpy header": "# " + CLEAN,
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n   \n", 2),
    "bare separators": CLEAN + ",,\n,,\n,,,,\n",
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator on rows": LINES[0] + "\n" + each_line(lambda line: line + ",", LINES[1:]),
    "trailing separator on header": CLEAN.replace("sales", "sales,"),
    "stray spaces": each_line(lambda line: " " + line.replace(",", " , ") + " "),
    "all quoted": each_line(quoted),
    "spaces around quotes": each_line(lambda line: quoted(line).replace(",", " , ")),
    "pandas index": indexed("," + LINES[0], "{},{}"),
    "pandas index read back": indexed("Unnamed: 0," + LINES[0], "{},{}"),
    "r write.csv": indexed('"",' + quoted(LINES[0]), '"{}",{}'),
    "r write.table": indexed(quoted(LINES[0]), '"{}",{}'),
    "unnamed remarks": LINES[0] + ",\n" + each_line(lambda line: line + ",check", LINES[1:]),
    "capitals": CLEAN.replace(LINES[0], LINES[0].upper()),
    "totals": CLEAN + "Total,3.25,4611.5\n",
    "joined files": CLEAN.replace("NA,", LINES[0] + "\nNA,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
    "zip": zipped(**{"t.csv": CLEAN, "__MACOSX/._t.csv": "x"}),
}


@pytest.mark.parametrize("wide_from", [0, 500], ids=["as a wide file", "as a narrow file"])
@pytest.mark.parametrize("name", TWINS)
def test_twin(table, monkeypatch, name, wide_from):
    monkeypatch.setattr(delimited, "_WIDE", wide_from)
    opened = table(TWINS[name])
    assert [column.lower() for column in opened.columns] == list(EXPECTED)
    loaded = opened.load(ids=["store"], features=["price"], numbers=["sales"])
    assert loaded.to_dict(as_series=False) == EXPECTED


FAULTS = {
    "empty": ("", "is empty"),
    "only blanks": (" \n\n,,\n", "is empty"),
    "only a header": ("a,b\n", "no rows"),
    "short row": ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3", "2 cells", "has 3"),
    "short first row": ("a,b,c\n4,5\n1,2,3\n6,7,8\n", "Line 2", "2 cells"),
    "all rows short": ("a,b,c\n4,5\n1,2\n", "Line 2", "2 cells"),
    "long row": ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3", "3 cells"),
    "long row of words": ("a,b\nx,y\nz,v,w\nx,y\n", "Line 3", "3 cells"),
    "long row ending empty": ("a,b\n1,2\n3,4,\n6,7\n", "Line 3", "3 cells"),
    "unquoted decimal commas": ("id,x\n1,2,5\n2,3,5\n3,4,5\n", "Line 2", "3 cells"),
    "row after a cell of two lines": ('a,b\n"x\ny",1\n2\n', "Line 4", "1 cell "),
    "unclosed quote": ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2", "quote"),
    "text after a quote": ('a,b\n1,2\n"x"y,2\n', "line 3", "quote"),
    "duplicate header": ("a,b,a \n1,2,3\n", "2 columns named 'a'", "line 1"),
    "unnamed column within": ("a,,c,d\n1,2,3,4\n", "Column 2", "no name"),
    "two separators": ("a;b,c\nx;y,z\n", "`separator`"),
    "wrong totals": ("s,k,x\na,u,1\nb,v,2\nc,u,3\nTotal,,2\n", "line 5", "'Total'"),
    "another script": ("город,x\nМосква,1\n".encode("cp1251"), "Line 1", "`encoding`"),
    "two encodings": ("a,x\nZürich,1\n".encode() + "Zürich,2\n".encode("cp1252"), "Line 3", "`encoding`"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "`encoding`"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], "Cannot unpack"),
    "zip of two": (zipped(a=CLEAN, b=CLEAN), "'a', 'b'"),
    "binary": (bytes(range(256)) * 4, "not a kind of table"),
    "web page": ("<!DOCTYPE html>\n<p>Not found, sorry</p>", "web page"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(table, refused, name):
    content, *phrases = FAULTS[name]
    refused(lambda: table(content), "t.csv", *phrases)


ZSTANDARD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


def test_zstandard(table, refused):
    packed = pytest.importorskip(ZSTANDARD).compress(CLEAN.encode())
    assert table(packed).load(ids=["store"])["store"].to_list() == EXPECTED["store"]
    refused(lambda: table(packed[:-5]), "Cannot unpack")
    refused(lambda: table(packed[:4] + b"\xff" * 20), "Cannot unpack")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["ÉÉ", "£5", "™", "½", "«»", "Coruña", "§§§ ### !!!"])
def test_short_text_that_is_no_prose(table, word, encoding):
    assert table(f"id;x\n{word};1.52\n".encode(encoding)).load(ids=["id"]).item() == word


def test_flags_settle_what_was_refused(table):
    assert table("a;b,c\nx;y,z\n", separator=";").columns == ["a", "b,c"]
    assert table("город,x\nМосква,1\n".encode("cp1251"), encoding="cp1251").columns == ["город", "x"]
    assert table('Made by,"me\nx,y\n1,2\n', header_line=2).columns == ["x", "y"]


def test_header_line_must_have_names(table, refused):
    refused(lambda: table("a,b\n1,2\n", header_line=10**9), "`header_line`")
    refused(lambda: table("\na,b\n1,2\n", header_line=1), "Line 1", "empty")


def test_a_missing_header_is_named_as_the_cause(table, refused):
    refused(lambda: table("1,2\n3,4\n").resolve("sales"), "'sales'", "line 1", "`header_line`")


def test_quotes_keep_separators_line_breaks_and_inch_marks(table):
    opened = table('name,x\n"a,b",1\n"two\nlines",2\n"say ""hi""",3\n5" pipe,4\n7" pipe,oops\n')
    assert opened.load(ids=["name"])["name"].to_list() == [
        "a,b",
        "two\nlines",
        'say "hi"',
        '5" pipe',
        '7" pipe',
    ]
    assert opened.place(4).startswith("line 7 of")


def test_other_separators_inside_quoted_cells_do_not_mislead(table):
    assert table('"a"|"b"\n"x"|"1;2\n3;4\n5;6"\n').columns == ["a", "b"]


def test_rows_are_counted_across_chunks(table, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 3)
    opened = table('a,b\n"x,\n,y,,",1\n\n"z",2\n')
    assert opened.load(ids=["a", "b"]).rows() == [("x,\n,y,,", "1"), ("z", "2")]
    assert opened.place(1).startswith("line 5 of")


def test_a_store_called_total_is_data(table):
    assert table("s,x\nShell,1\nEsso,2\nTotal,4\n").height == 3
    assert table("s,x\nTotal,1\nEsso,2\nTotal,3\n").height == 3


def test_what_is_left_out_or_assumed_is_noted(table):
    assert table(CLEAN).notes == []
    for name, phrase in {
        "title": "Took line 3",
        "totals": "totals at line 6",
        "windows-1252": "Windows-1252",
        "joined files": "line 4",
        "unnamed remarks": "column 4",
    }.items():
        (note,) = table(TWINS[name]).notes
        assert phrase in note


@pytest.mark.parametrize("header", ["x^2,y", "PAR1,y", "BZh1,y", "0,1", "#,y", "[kg],y", "^a$,*"])
def test_headers_that_resemble_something_else(table, header):
    opened = table(f"{header}\n0,1\n2,3\n")
    assert opened.columns == header.split(",")
    assert opened.load(numbers=opened.columns).rows() == [(0, 1), (2, 3)]


def test_one_column(table):
    assert table("first name\nAnn Lee\nBo\nCy\n").load(ids=["first name"]).height == 3


def test_a_cell_longer_than_the_csv_module_takes(table):
    assert table(f"a;b\n{'x' * 200_000};1\ny;2\n").load(numbers=["b"])["b"].to_list() == [1, 2]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_only_an_assumed_encoding_is_noted(table, encoding):
    content = CLEAN.encode(encoding, "ignore")
    assert len(table(content).notes) == (encoding == "cp1252")
    assert not table(content, encoding="cp1252").notes
