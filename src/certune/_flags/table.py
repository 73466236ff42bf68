"""The options that commands share. Each row is a flag, a key of a configuration file, and a Python keyword."""

from dataclasses import replace
from pathlib import Path

from certune._flags.flag import Flag, Flags
from certune._flags.forms import Columns, Form, Named, Pair, Starts, Switch, Tables, Words

COLUMN, COLUMNS, SHARE = Form("COL"), Columns("COL[,COL]"), Form("SHARE", float)

SEED = Flag("seed", Form("N", int), "Decides the split of the rows and of the draws.", usual="0")
DELTA = Flag("delta", Form("CHANCE", float), "The chance that a statement is wrong.", 0.05)

# For `Instances.from_files`.
GAPS = Flags(
    Flag("missing", Form("drop|fill|error"), "What to do with a missing value.", "drop"),
    Flag(
        "max-dropped",
        SHARE,
        "The largest share of rows that may be dropped.",
        0.2,
        note="--max-dropped has no effect with --missing error, which drops no row.",
        idle=lambda written: written.get("missing") == "error",
    ),
)
SAVED_GAPS = Flags(*(flag.as_saved() for flag in GAPS))
ROLES = Flags(
    Flag("instance", COLUMNS, "The columns that say which instance a row belongs to.", required=True),
    Flag("target", COLUMN, "The column to predict.", required=True),
    Flag("exclude", COLUMNS, "Columns that are not features, by name or by a pattern such as 'note*'."),
    Flag("unit", COLUMNS, "Instances that are not independent, to be counted as one draw."),
    Flag("weight", COLUMN, "A column of row weights."),
    Flag("trials", COLUMN, "Hierarchical: the number of trials whose successes the target counts."),
    Flag("cost-group", COLUMN, "SVM: the column whose values get a cost each.", usual="the class"),
    Flag("positive", Form("LABEL"), "The positive class, as a label or a comparison such as '>=15'."),
    Flag("validation", SHARE, "The share of each instance's rows that validate.", 0.3),
    Flag("folds", Form("K", int), "Cross-validate within each instance instead."),
    Flag("split", COLUMN, "A column that labels each row train or validation instead."),
    Flag("order", COLUMN, "Validate on the last rows by this column, not on random ones."),
    *GAPS,
    SEED,
)
FITTED_ROLES = Flags(
    *(
        replace(flag, default="fill") if flag.name == "missing" else replace(flag, required=False)
        for flag in ROLES
        if flag.name != "cost-group"
    )
)
READING = Flags(
    Flag("sheet", Form("NAME"), "The workbook's sheet, by name or by number from 1."),
    Flag("separator", Form("CHAR"), "The character between cells, or 'tab'."),
    Flag("decimal", Form("point|comma"), "The decimal mark, where 1,234 could be read both ways."),
    Flag("encoding", Form("NAME"), "A text file's encoding, such as cp1250."),
    Flag("header-line", Form("N", int), "The line or row that holds the column names, from 1."),
    Flag("date-order", Form("dmy|mdy|ymd"), "How to read dates such as 01/02/2024."),
    Flag("categorical", Words("COL[,COL]"), "Take these features as text, whatever they look like."),
    Flag("na-values", Words("WORD[,WORD]"), "What means missing, such as -999; '' keeps NA as a category."),
)

# For `tune`.
CLIP = Flag("clip", Form("H", float), "Clip losses here.", usual="the pilot's 99th percentile")
HOLDOUT = Flag("holdout", SHARE, "The share of draws that are held out.", 0.3)
PILOT = Flag("pilot", Form("DRAWS", int), "How many tuning draws fix the scales, the ranges and H.", 200)
BASELINE = Flag(
    "baseline", COLUMNS, "A column of your own predictions, to certify a gain over.", fills="baselines"
)
FITTING = Flags(
    BASELINE, CLIP, replace(HOLDOUT, default=None, usual="0.3, or 0 with few draws"), DELTA, PILOT, SEED
)
TUNING = Flags(
    Flag(
        "bounds",
        Named("[NAME=]LOW,HIGH", each=Pair("", float), or_one=True),
        "The range to search: one for all, or one for each name.",
        usual="from the pilot",
    ),
    CLIP,
    Flag(
        "loss",
        Form("absolute|relative"),
        "relative divides a squared error by the instance's variance.",
        "absolute",
    ),
    HOLDOUT,
    DELTA,
    Flag("prove", Form("SECONDS", float), "Prove that no other alpha in the box does much better."),
    Flag(
        "size-limits",
        Pair("TRAIN,VALIDATION", int),
        "SVM: the most rows that the uniform statement covers.",
        usual="the pilot's",
    ),
    BASELINE,
    PILOT,
    SEED,
)
CONFIGURING = Flags(
    Flag(
        "evaluations", Form("N", int), "The most runs, held-out ones included.", usual="by the space's size"
    ),
    Flag("seconds", Form("SECONDS", float), "About how long all the runs may take."),
    Flag("prove", Form("SECONDS", float), "In a finite space, prove that no other setting does much better."),
    Flag("start", Starts("RESULT|JSON"), 'Start from a saved result, or from values such as {"step": 0.1}.'),
    replace(CLIP, usual="the end of loss-range, or the tuning losses' 99th percentile"),
    HOLDOUT,
    DELTA,
    PILOT,
    replace(SEED, help="Decides the split of the instances, and the search."),
)

# These change no result.
DATA = Flag("DATA", Tables("DATA"), "Files or folders of one table, or - for standard input.", required=True)
RESULT = Flag("RESULT", Form("RESULT", Path), "A saved result.", required=True)
OUT = Flag("out", Form("DIR", Path), "Save the result here. A run that was killed goes on from here.")
FORCE = Flag(
    "force",
    Switch(),
    "Replace what is at --out.",
    False,
    note="--force has no effect without --out: nothing is saved.",
    idle=lambda written: written["force"] and "out" not in written,
)
JSON = Flag("json", Switch(), "Print the result as JSON.", False)
SHOWING = Flags(
    JSON, Flag("details", Switch(), "Also print every hyperparameter, loss and statement.", False)
)
QUIET = Flag("quiet", Switch(), "Show no progress.", False)
THREADS = Flag("threads", Form("N", int), "How many threads to use.", usual="all cores")
SCHEDULER = Flag("scheduler", Form("ADDRESS"), "Work on the Dask cluster with this scheduler.")
