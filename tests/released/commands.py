"""Command lines written against the first release. Between them they use every flag that shapes a result."""

import io
import json
import shlex

import polars as pl
from released.programs import stores

TABLE = "stores.csv --instance store --target sales"
GROUPS = "--group price=price,discount --group 'noise=noise*'"
TUNING = {
    "defaults": "narrow.csv --instance store --target sales",
    "ridge": f"{TABLE} --group price=price --difference 'first=noise*' --second-difference 'second=noise*' "
    "--penalty own=matrix.csv --unpenalized kind --fixed second=2 --fixed own=1 --shrink-to pooled --order week "
    "--validation 0.4 --weight visits --unit chain --holdout 0.5 --delta 0.1 --seed 3 --loss relative --clip 2 "
    "--bounds price=0.1,9 --bounds first=1,20 --missing error --max-dropped 0.1",
    "lasso": f"stores.csv stores2.csv --instance chain,store --target sales --model group-lasso {GROUPS} "
    "--no-intercept --no-scale --split part --bounds 0.1,30",
    "svm": f"{TABLE} --model svm --features price,discount --group more=noise0 --positive '>=10' --lam 2 "
    "--cost-group kind --fixed bulk=9 --fixed fancy=9 --folds 2 --size-limits 20,12 --intercept --scale",
    "compare": f"{TABLE} --group price=price,discount --compare --shrink-to zero",
    "reading": "odd.txt --instance store --target sales --group all=price,visits --separator '|' --decimal comma "
    "--encoding cp1250 --header-line 2 --date-order dmy --categorical visits --na-values=-999,none",
    "config": "--config run.toml --seed 4",
}
CONFIG = """
data = ["stores.csv"]
instance = ["chain", "store"]
target = "sales"
shrink_to = "pooled"
max-dropped = 0.5
scale = false
seed = 9
bounds = [0.1, 50]
na-values = []
[group]
price = ["price", "discount"]
[difference]
smooth = "noise*"
[penalty]
own = "matrix.csv"
[fixed]
own = 1.5
"""


def write_files(folder):
    frame = stores()
    frame.write_csv(folder / "stores.csv")
    frame.select("store", "price", "kind", "sales").write_csv(folder / "narrow.csv")
    stores(30, seed=2, first=100).write_csv(folder / "stores2.csv")
    stores(2, seed=1, first=900).write_csv(folder / "new.csv")
    odd = "Prodej zboží\n" + frame.write_csv(separator="|", decimal_comma=True)
    (folder / "odd.txt").write_text(odd, encoding="cp1250")
    (folder / "matrix.csv").write_text("discount,noise0\n1,2\n0,1\n")
    (folder / "run.toml").write_text(CONFIG)


def output(run, line):
    outcome = run(*shlex.split(line))
    assert outcome.status == 0, outcome.err
    return outcome.out


def tune(run, name):
    return {"record": json.loads(output(run, f"tune {TUNING[name]} --threads 1 --json --quiet"))}


def afterwards(run, folder):
    output(run, f"tune {TABLE} {GROUPS} --out result")
    predict = "predict result --train new.csv --on new.csv"
    printed = output(run, predict)
    output(run, f"{predict} --training-only --out p.parquet --coefficients c.csv --threads 1 --force --quiet")
    record = output(
        run, "certify result stores2.csv --delta 0.2 --out again --threads 1 --force --json --quiet"
    )
    output(run, "report again --out page.html --force --quiet")
    return {
        "predictions": pl.read_csv(io.StringIO(printed)).to_dict(as_series=False),
        "training_scores": pl.read_parquet(folder / "p.parquet").to_dict(as_series=False),
        "coefficients": pl.read_csv(folder / "c.csv").to_dict(as_series=False),
        "record": json.loads(record),
        "files": {path.relative_to(folder).as_posix(): True for path in sorted(folder.rglob("*"))},
        "statuses": [
            run(*shlex.split(line)).status
            for line in (
                f"tune {TABLE} --out result",
                f"tune {TABLE} --lam 2",
                f"tune {TABLE} --model svm --compare",
                "tune stores.csv --instance store",
                "certify result stores.csv",
                "predict result --train new.csv",
                "report result --out page.html",
                "--version",
            )
        ],
    }
