"""The whole command on the flights table, cold and compiled, and the time to start."""

import gzip
import itertools
import json
import os
import tempfile
from pathlib import Path

from measuring import in_a_process

TABLE = Path(__file__).parents[1] / "examples/flights.csv.gz"
FLAGS = (
    "--instance date,origin,shift --target arr_delay --group departure=dep_delay "
    "--group route=distance,dest_lat,dest_lon --group airline=carrier --group time=dep_hour,arr_hour "
    "--group weather=temp,humid,wind_speed,precip,visib --json --quiet"
)


def quickest(*arguments):
    return min(in_a_process("-m", "certune", *arguments)[0] for _ in range(5))


if __name__ == "__main__":
    for model in ("ridge", "ridge --shrink-to pooled", "group-lasso", "svm --positive >=15"):
        command = "-m", "certune", "tune", TABLE, *FLAGS.split(), "--model", *model.split()
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            cold, (seconds, memory, output) = (
                in_a_process(*command, environment=environment) for _ in range(2)
            )
        losses = {
            name: round(each["unclipped_loss"], 4) for name, each in json.loads(output)["held_out"].items()
        }
        print(
            f"{model}: {seconds:.1f} s and {memory:.2f} GB; at first {cold[0]:.1f} s and {cold[1]:.2f} GB; {losses}",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as folder, gzip.open(TABLE, "rt") as lines:
        (small := Path(folder, "small.csv")).write_text("".join(itertools.islice(lines, 6000)))
        plan = "plan --model ridge --hyperparameters 8 --features 40 --epsilon 0.1"
        print(f"--help: {quickest('--help'):.2f} s; plan: {quickest(*plan.split()):.2f} s; ", end="")
        print(f"tune on 6,000 rows: {quickest('tune', small, *FLAGS.split()):.2f} s")
