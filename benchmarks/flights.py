"""The whole command on the flights table and on its first 6,000 rows, on the first run and on later ones."""

import gzip
import itertools
import os
import tempfile
from pathlib import Path

from measuring import in_a_process

TABLE = Path(__file__).parents[1] / "examples/flights.csv.gz"
ROLES = "--instance date,origin,shift --target arr_delay --quiet"
GROUPS = (
    "--group departure=dep_delay --group route=distance,dest_lat,dest_lon --group airline=carrier "
    "--group time=dep_hour,arr_hour --group weather=temp,humid,wind_speed,precip,visib"
)
MODELS = ("ridge", "group-lasso", "elastic-net", "svm --positive >=15")
COMMANDS = {
    **{each.split()[0]: f"tune {ROLES} {GROUPS} --model {each}" for each in MODELS},
    "fit": f"fit {ROLES}",
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, gzip.open(TABLE, "rt") as lines:
        (small := Path(folder, "small.csv")).write_text("".join(itertools.islice(lines, 6000)))
        for name, command in COMMANDS.items():
            environment = {**os.environ, "NUMBA_CACHE_DIR": str(Path(folder, name))}
            first, *later, whole = (
                in_a_process("-m", "certune", *command.split(), table, environment=environment)
                for table in (small, small, small, small, TABLE)
            )
            best = min(each.processor for each in later)
            print(
                f"{name}: 6,000 rows {best:.2f} processor s, and {first.processor - best:.1f} more at first; "
                f"the whole table {whole.processor:.1f} s and {whole.memory:.2f} GB",
                flush=True,
            )
    for command in ("--help", "plan --model ridge --hyperparameters 8 --features 40 --epsilon 0.1"):
        best = min(in_a_process("-m", "certune", *command.split()).processor for _ in range(3))
        print(f"{command.split()[0]}: {best:.2f} s")
