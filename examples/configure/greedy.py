"""A stand-in for an outside solver: the greedy knapsack algorithm, on a file that `--make` can write.

python3 examples/configure/greedy.py --make knapsacks
certune configure examples/configure/knapsack.toml knapsacks --evaluations 1000
"""

import argparse
import json
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("path", type=Path)
parser.add_argument("--rho", type=float, default=1.0)
parser.add_argument("--make", action="store_true", help="fill the folder PATH with made-up instances")
options = parser.parse_args()

if options.make:
    options.path.mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    for number in range(200):
        weights = [rng.uniform(1, 100) for _ in range(20)]
        items = [(weight**0.9 * rng.lognormvariate(0, 0.15), weight) for weight in weights]
        (options.path / f"{number}.json").write_text(json.dumps([rng.uniform(100, 250), items]))
else:
    capacity, items = json.loads(options.path.read_text())
    room, packed = capacity, 0.0
    for value, weight in sorted(items, key=lambda item: -item[0] / item[1] ** options.rho):
        if weight <= room:
            room, packed = room - weight, packed + value
    room, fractional = capacity, 0.0
    for value, weight in sorted(items, key=lambda item: -item[0] / item[1]):
        room, fractional = max(room - weight, 0), fractional + value * min(room / weight, 1)
    print(f"packed: {packed:.2f}\nmissed: {1 - packed / fractional}")
