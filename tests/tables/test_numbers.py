import pytest


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e3", "+2", ".5", "3.", " 4 "], [1000, 2, 0.5, 3, 4]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,5", "2", "1,234", "1,5E-1"], [1.5, 2, 1.234, 0.15]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "12"], [1234.5, 1234, 12]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1 234,5", "1\u202f000", "2\u00a0000"], [1234.5, 1000, 2000]),
        (["1'234.5", "1’000"], [1234.5, 1000]),
        (["12,34,567.5"], [1234567.5]),
        (["−1.5", "(2.5)", "3.5-", "－１２．５"], [-1.5, -2.5, -3.5, -12.5]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "$ (6)", "7"], [1200.5, -3, -4, -5, -6, 7]),
        (["12,50 €", "-3 €"], [12.5, -3]),
        (["12.5%", "-7 %", "0"], [0.125, -0.07, 0]),
        (["TRUE", "false", "NA"], [1, 0, None]),
    ],
)
@pytest.mark.parametrize("role", ["numbers", "features"])
def test_spellings(column, role, cells, expected):
    assert column(role, cells) == expected


@pytest.mark.parametrize("other", ["1.5", "1,5"])
def test_missing_values(column, other):
    missing = ["", " ", "NA", "n/a", "NaN", "-nan", "NULL", "None", "#N/A", "#DIV/0!", "-", ".", "?", "\\N"]
    assert column("numbers", [other, *missing]) == [1.5] + [None] * len(missing)


def test_more_missing_values(column):
    cells = ["1", "-999", "-999.0", "unknown", "NA"]
    assert column("numbers", cells, na_values=["-999", "-999.0", "unknown"]) == [1, None, None, None, None]


@pytest.mark.parametrize(
    ("cells", "phrases"),
    [
        (["1", "2", "about 3"], ["'about 3'", "line 4", "not a number", "`na_values`"]),
        (["kg", "1", "2"], ["'kg'", "line 2", "units"]),
        (["1", "-inf"], ["'-inf'", "line 3", "infinite"]),
        (["1,5", "Infinity"], ["'Infinity'", "infinite"]),
        (["1", "1e999"], ["'1e999'", "too large"]),
        (["1", "2", "10²"], ["'10²'", "not a number"]),
        (["1", "2", "1_000"], ["'1_000'"]),
        (["1", "2", "1 2"], ["'1 2'"]),
        (["1", "2", "--3"], ["'--3'"]),
        (["1", "2", "3$4"], ["'3$4'"]),
        (["1", "2", "true"], ["'true'"]),
        (["1,234", "12"], ["'1,234'", "1.234 or 1234", "decimal='point' or decimal='comma'"]),
        (["1.234", "987"], ["'1.234'", "decimal='point' or decimal='comma'"]),
        (["1.5", "2.5", "3,5"], ["'3,5'", "line 4", "'1.5'"]),
        (["1.234", "2.345", "3.456", "4,5"], ["'1.234'", "decimal='point' or decimal='comma'"]),
        (["$1", "€2"], ["'€2'", "one unit"]),
        (["5%", "0.5"], ["'5%'", "percent"]),
    ],
)
@pytest.mark.parametrize("role", ["numbers", "features"])
def test_faults_name_column_row_and_value(column, refused, role, cells, phrases):
    refused(lambda: column(role, cells), "Column 'x'", *phrases)


def test_the_decimal_flag(column, refused):
    assert column("numbers", ["1,234", "1.234"], decimal="comma") == [1.234, 1234]
    assert column("numbers", ["1,234", "1.234"], decimal=".") == [1234, 1.234]
    refused(lambda: column("numbers", ["1.5"], decimal=","), "'1.5'", "decimal='comma'")


def test_other_columns_settle_the_decimal_mark(table, refused):
    def first(content):
        return table(content).load(numbers=["x"]).item()

    assert first("x;y\n1.234;2,5\n") == 1234
    assert first("x;y\n1.234;2.5\n") == 1.234
    assert first('x,y\n"1,234",2.5\n') == 1234
    refused(lambda: first("x;y\n1.234;2\n"), "decimal='point' or decimal='comma'")
    refused(lambda: first("x;month\n1,234;2024.01\n"), "decimal='point' or decimal='comma'")
    refused(lambda: first("x;month\n1.234;2024.01\n987;2024.02\n"), "decimal='point' or decimal='comma'")
    # In a comma-separated file, 2,5 is as likely a list as a number.
    refused(lambda: first('x,y\n1.234,"2,5"\n'), "decimal='point' or decimal='comma'")


def test_the_whole_column_decides(column):
    assert column("numbers", ["1.234"] * 3000 + ["1.234,5"], separator=";")[0] == 1234
    assert column("features", ["1"] * 3000 + ["0.5"])[-1] == 0.5


def test_decimals_keep_every_digit(column, refused):
    digits = "0.1234567890123456789012345678901234567890"
    cells = [digits + "1", "1.50e2", "-1E-25", "+007.0", "-0.0", ".5", "NA", "nan", "100", "1e400"]
    expected = [
        digits + "1",
        "150",
        "-0." + "0" * 24 + "1",
        "7",
        "0",
        "0.5",
        None,
        None,
        "100",
        "1" + "0" * 400,
    ]
    assert column("decimals", cells) == expected
    assert column("decimals", ["1.234,50", "(0,1)"]) == ["1234.5", "-0.1"]
    assert column("decimals", ["12.5%"]) == ["0.125"]
    refused(lambda: column("decimals", ["1", "1e99999999999"]), "line 3", "exponent")
    refused(lambda: column("decimals", ["inf"]), "infinite")
    refused(lambda: column("decimals", ["1/3"]), "'1/3'", "not a number")
