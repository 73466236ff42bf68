"""Whole runs of ridge on many instances of 30 rows, with 10 columns in 5 groups: python benchmarks/scale.py [CASE ...].

The cases are ratio, optuna, million, predict, csv and cluster, and hierarchical, which runs `certune fit` instead.
Files go to the folder DATA, or to a temporary one.
"""

import os
import resource
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import in_a_process, timed

IN_A_FILE = 25_000
GROUPS = {name: f"{name}*" for name in "abcde"}
FLAGS = ["--instance", "id", "--target", "y", "--quiet", *(f"--group={k}={v}" for k, v in GROUPS.items())]


def tables(count, rows=30, columns=10):
    import polars as pl

    size = IN_A_FILE * (30 // rows)
    for file in range(-(-count // size)):
        rng, own = np.random.default_rng(file), min(size, count - file * size)
        x = rng.standard_normal((own, rows, columns))
        slopes = np.repeat([2, 0.7, 0.3, 0.1, 0], 2)[:columns] * rng.standard_normal((own, columns))
        y = np.einsum("krd,kd->kr", x, slopes) + rng.standard_normal((own, rows))
        features = {f"{'abcde'[k // 2]}{k % 2}": x[..., k].ravel() for k in range(columns)}
        yield pl.DataFrame({"id": np.repeat(np.arange(own) + file * size, rows), **features, "y": y.ravel()})


def write(path, *sizes):
    import polars as pl

    path, parts = Path(path), tables(*map(int, sizes))
    if path.suffix == ".parquet":
        pl.concat(parts).write_parquet(path)
    elif path.suffix == ".csv":
        with path.open("wb") as file:
            for place, part in enumerate(parts):
                part.write_csv(file, include_header=place == 0)
    else:
        path.mkdir()
        for place, part in enumerate(parts):
            part.write_parquet(path / f"{place:03}.parquet")


def spent(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def against_reading(file):
    import polars as pl
    from sklearn.linear_model import RidgeCV

    import certune as ct

    def tune(data):
        return ct.tune(ct.Ridge(GROUPS), data, threads=1)

    few = pl.read_parquet(file, n_rows=30 * 1000)
    tune(ct.Instances.from_frame(few, instance="id", target="y"))
    reading = tuning = np.inf
    for _ in range(5):  # in turns, since the machine's speed drifts; reads in a row reuse their memory
        reading = min(reading, *(spent(lambda: pl.read_parquet(file)) for _ in range(3)))
        tuning = min(tuning, spent(lambda: tune(ct.Instances.from_files(file, instance="id", target="y"))))
    print(f"tune {tuning:.2f} s, read_parquet {reading:.2f} s: {tuning / reading:.1f} times")
    each, values = few.to_numpy().reshape(-1, 30, 12), np.geomspace(1e-3, 1e3, 30)
    loop = spent(lambda: [RidgeCV(values).fit(own[:, 1:-1], own[:, -1]) for own in each])
    print(f"RidgeCV on each instance: {100 * loop:.0f} s, from the first 1,000")


def against_optuna(file):
    """Ridge's penalties by hand, from the file on. Both answers are judged on instances that Optuna has not seen."""
    import peers
    import polars as pl

    import certune as ct

    def objective(instances):
        cells = pl.read_parquet(file).drop("id").to_numpy().reshape(-1, 30, 11)[instances]
        cells = cells - cells[:, :21].mean(axis=1, keepdims=True)
        sides = [(own[..., :-1], own[..., -1]) for own in (cells[:, :21], cells[:, 21:])]
        return partial(peers.NumpyRidge((*sides[0], *sides[1], np.arange(10) // 2)), gradient=False)

    def tune():
        return ct.tune(ct.Ridge(GROUPS), ct.Instances.from_files(file, instance="id", target="y"), threads=1)

    seconds, result = timed(tune, 2)
    judge = objective(slice(70_000, None))
    ours = judge(np.array(list(result.alpha.values())))
    for name, (theirs, alpha) in peers.optuna_searches(partial(objective, slice(70_000)), 5, 0).items():
        print(
            f"Optuna {name}: {theirs:.1f} s against {seconds:.2f}, loss {judge(np.array(alpha)) / ours - 1:+.2%}"
        )


def copy(folder, out, carry, times):
    """What predict cannot avoid: reading its files, and writing as many rows and columns."""
    import polars as pl

    def work():
        for turn in range(int(times)):
            for file in sorted(Path(folder).iterdir()):
                rows = pl.read_parquet(file)
                if turn == 0:
                    rows.select(pl.all() if carry == "True" else "id", prediction="y").write_parquet(out)

    print(f"{spent(work):.1f}")


def save_fitted(result, folder, out):
    import certune as ct

    ct.load(result).fit(ct.Instances.from_files(folder, instance="id", target="y")).save(out)


def on_a_cluster(folder):
    from distributed import Client, LocalCluster

    import certune as ct

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        data, start = ct.Instances.from_files(folder, instance="id", target="y"), time.perf_counter()
        groups = {name: own for name, own in GROUPS.items() if f"{name}0" in data.columns}
        result = ct.tune(ct.Ridge(groups), data, client=client)
        workers = client.run(
            lambda: (time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        )
        tasks = {
            name: prefix.state_counts["memory"] for name, prefix in cluster.scheduler.task_prefixes.items()
        }
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, memory = np.sum(list(workers.values()), axis=0)
    count = result.instances.tuning + result.instances.held_out
    passes = sum(
        len(move["losses"]) for move in result.tuning.moves if move["instances"] == result.instances.tuning
    )
    print(
        f"{count:,} instances, {tasks['of']} shards, {passes} evaluations in {tasks['on_each']} tasks; "
        f"workers {seconds:.0f} s and {memory * 1024 / 1e9:.2f} GB; driver and scheduler {time.process_time():.0f} s "
        f"and {own * 1024 / 1e9:.2f} GB; {time.perf_counter() - start:.0f} s in all"
    )


def step(function, *arguments, **variables):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    return in_a_process(
        __file__, f"-{function.__name__}", *arguments, environment=os.environ | variables
    ).output.strip()


def made(name, *sizes):
    if not (path := DATA / name).exists():
        step(write, path, *sizes)
    return path


def command(label, *arguments):
    done = in_a_process("-m", "certune", *arguments)
    print(
        f"{label}: {done.processor:.1f} processor s, {done.seconds:.1f} s, {done.memory:.2f} GB", flush=True
    )
    return done


def ratio():
    print(step(against_reading, made("100k.parquet", 100_000), POLARS_MAX_THREADS="1"))


def optuna():
    print(
        step(against_optuna, made("100k.parquet", 100_000), POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1")
    )


def million():
    print(command("tune", "tune", made("million", 10**6), *FLAGS, "--out", DATA / "result", "--force").output)


def hierarchical():
    flags = *FLAGS[:5], "--shared", "linear", "--out", DATA / "hierarchical", "--force"
    command("fit", "fit", made("million", 10**6), *flags)
    shutil.rmtree(DATA / "hierarchical")


def predict():
    folder, out = made("million", 10**6), DATA / "out.parquet"
    if not (DATA / "result").exists():
        million()
    step(save_fitted, DATA / "result", folder, DATA / "model")
    for label, source, carry, times in (
        ("predict", [DATA / "model"], True, 1),
        ("predict --train", [DATA / "result", "--train", folder], False, 2),
    ):
        done = command(label, "predict", *source, "--on", folder, "--out", out, "--force", "--quiet")
        files = float(step(copy, folder, out, carry, times))
        print(f"  reading and writing: {files:.1f} s, so {done.processor / files:.1f} times")
    shutil.rmtree(DATA / "model")


def csv():
    file = made("400k.csv", 400_000)
    command(f"tune on {file.stat().st_size / 1e9:.1f} GB of CSV", "tune", file, *FLAGS)


def cluster():
    """It needs 35 GB of disk and 12 GB of memory. The thin instances show how the driver's costs grow."""
    for sizes in (("10m", 10**7), ("thin-10m", 10**7, 4, 2), ("thin-30m", 3 * 10**7, 4, 2)):
        print(f"{sizes[0]}: {step(on_a_cluster, made(*sizes))}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("-"):
        globals()[sys.argv[1][1:]](*sys.argv[2:])
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        DATA = Path(os.environ.get("DATA", scratch))
        for case in sys.argv[1:] or (
            "ratio",
            "optuna",
            "million",
            "hierarchical",
            "predict",
            "csv",
            "cluster",
        ):
            globals()[case]()
