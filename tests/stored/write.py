"""Adds what a release stores, and its answers: PYTHONPATH=tests python -m stored.write format-N

A folder is named after the newest format of the release that wrote it. Users hold the like of every file that is
there, so none is ever replaced.
"""

import json
import logging
import sys
import tempfile
from pathlib import Path

import polars as pl
from stored import asking
from stored.asking import GROUPS, HERE, OWN, ROWS, arrays, targets

import certune as ct


def table(**roles):
    return ct.Instances.from_frame(ROWS["tuning"], **{"instance": "store", "target": "sales", **roles})


def tuned(model, data, **options):
    return ct.tune(model, data, **{"holdout": 0.5, "threads": 1, **options})


def fitted(model, data, few=ROWS["few"], **options):
    return tuned(model, data, **options).fit(few)


def hierarchical(columns, **options):
    return ct.Hierarchical({each: each for each in columns.split()}, **{"shared": "linear", **options})


def watching(models, by=None):
    models.monitor(ROWS["sooner"], by)
    return models.update(ROWS["sooner"])


def interrupted():
    def stop(record):
        if "pooled model" in record.getMessage():
            raise KeyboardInterrupt

    logger = logging.getLogger("certune")
    logger.setLevel(logging.INFO)
    logger.addFilter(stop)
    try:
        return tuned(ct.Ridge(GROUPS), table())
    except ct.Interrupted as stopped:
        return stopped.result
    finally:
        logger.removeFilter(stop)


def by_command(name, folder):
    with tempfile.TemporaryDirectory() as scratch:
        if name == "configure":
            given = [asking.SOLVER, asking.files("tuning", Path(scratch, "inputs")), "--evaluations", 400]
        else:
            rows = ROWS["tuning"].filter(pl.col("store") < 40)["store", "day", "price", "shelf", "sales"]
            rows.write_csv(file := Path(scratch, "sales.csv"), separator=";", null_value="?")
            given = [file, "--instance=store", "--target=sales", "--order=day", "--na-values=?"]
            given += ["--separator=;", "--categorical=shelf", "--shared=linear"]
        asking.command(name, *given, "--threads", 1, "--out", folder, "--quiet")
    (folder / "report.html").unlink()


PENALTIES = {
    "smooth": ct.Penalty.difference("noise*"),
    "pair": ct.Penalty([[1, 2], [0, 1]], ["noise0", "noise1"]),
}
GAPS = {"price": "price", "rain": "rain", "shelf": "shelf"}
OTHERS = ROWS["tuning"].filter(pl.col("store") >= 50)

MAKE = {
    "ridge-penalties": lambda: fitted(
        ct.Ridge(
            {"region": "kind"},
            penalties=PENALTIES,
            fixed={"pair": 3},
            unpenalized="price",
            same_scale="noise*",
        ),
        table(folds=3, unit="role", weight="visits"),
        loss="relative",
    ),
    "ridge-plain": lambda: fitted(
        ct.Ridge({"price": "price", "region": "kind"}, intercept=False, scale=False),
        table(instance=["store", "opened"], split="part"),
        bounds={"price": (0.1, 50), "region": (0.01, 9)},
        clip=90,
        prove=60,
        pilot=20,
    ),
    "ridge-named": lambda: watching(
        fitted([ct.Ridge(GROUPS), ct.Ridge(GROUPS, shrink_to="pooled")], table(order="day", folds=2))
    ),
    "ridge-arrays": lambda: fitted(ct.Ridge([0, 0, 1, 1]), arrays("tuning"), arrays("few")),
    "ridge-sparse": lambda: fitted(
        ct.Ridge([0] * 4 + [1] * 140), arrays("tuning", True), arrays("few", True)
    ),
    "ridge-targets": lambda: fitted(ct.Ridge(), targets("tuning", independent=True), targets("few")),
    "ridge-baselines": lambda: fitted(ct.Ridge(GAPS), table(missing="fill"), baselines="forecast"),
    "group-lasso": lambda: fitted(ct.GroupLasso(GROUPS, shrink_to="pooled"), table(weight="visits")),
    "svm-costs": lambda: fitted(
        ct.CostSensitiveSVM(lam=2, features=["price", "discount", "promo"], fixed={"bulk": 5}),
        table(target="liked", cost_group="kind"),
        size_limits=(30, 12),
    ),
    "svm-gaps": lambda: fitted(ct.CostSensitiveSVM(features=[*GAPS]), table(positive=">=10", missing="fill")),
    "own-model": lambda: fitted(OWN["own-model"], table(), bounds=(0.1, 50)),
    "no-holdout": lambda: tuned(ct.ElasticNet(GAPS), table(missing="fill"), holdout=0),
    "interrupted": interrupted,
    "earlier-fitted": lambda: ct.load(HERE / "format-1/ridge").fit(ROWS["few"]),
    "earlier-recertified": lambda: ct.load(HERE / "format-1/recertified").certify(OTHERS),
    "hierarchical-blocks": lambda: watching(
        fitted(
            hierarchical("price rain shelf promo country clerk town size", traits="region", splines="rain"),
            table(order="week", weight="visits", missing="fill"),
        )
    ),
    "hierarchical-correlated": lambda: (
        tuned(
            hierarchical(
                "price discount kind",
                traits=["size", "noise0"],
                offset="days",
                shared="trees",
                correlated=True,
            ),
            table(unit="chain"),
            baselines="forecast",
        )
        .certify(
            OTHERS.with_columns(pl.col("store") + 200, pl.col("sales") + 0.5, chain="x" + pl.col("chain"))
        )
        .fit(ROWS["few"])
    ),
    "hierarchical-counts": lambda: fitted(
        hierarchical("price last clerk size", family="poisson", offset="days", splines=["price", "size"]),
        table(target="sold", missing="fill", folds=2),
    ).update(ROWS["sooner"]),
    # The three columns of 20 levels and the next three fill the dense features, so all later ones are wide.
    "hierarchical-many": lambda: fitted(
        hierarchical("aisle brand colour price discount rain promo last", family="poisson", splines="rain"),
        table(target="sold", missing="fill"),
        ROWS["few"].filter(pl.col("store") < 2),
    ),
    "hierarchical-wide-trees": lambda: fitted(
        hierarchical("price discount clerk town", shared="trees"), table()
    ),
    "hierarchical-labels": lambda: fitted(
        hierarchical("price promo", family="binomial", correlated=False), table(target="liked", positive="no")
    ),
    "hierarchical-arrays": lambda: fitted(ct.Hierarchical(shared="linear"), arrays("tuning"), arrays("few")),
    "function-failures": lambda: tuned(
        OWN["function-failures"], asking.objects("tuning"), evaluations=600, pilot=20
    ),
    "convex": lambda: tuned(OWN["convex"], [*asking.objects("tuning").values()][:30]),
}


def write_answers(folder):
    answers = {}
    for key, ask in asking.questions(folder.name, asking.path_in(folder)).items():
        try:
            answers[key] = asking.plain(ask())
        except Exception as error:  # not every model has every answer
            print(f"{folder.name} has no {key!r}: {error!r}")
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(each)}" for key, each in answers.items())
    folder.with_suffix(".answers.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    release = HERE / sys.argv[1]
    for name, make in MAKE.items():
        if not (release / name).exists():
            make().save(release / name / ("sales.json" if name == "ridge-named" else ""))
    for name in ("fit", "configure"):
        if not (release / name).exists():
            by_command(name, release / name)
    for folder in HERE.glob("format-*/*"):
        if folder.is_dir() and not folder.with_suffix(".answers.json").exists():
            write_answers(folder)
