"""A family is one file, and so is a kind of term. Each then works through every interface."""

import os
import subprocess
import sys
from pathlib import Path

import certune

GAMMA = """
import numpy as np
from certune._design.families import tweedie

class Gamma(tweedie.Tweedie):
    def admits(self, target):
        return False

    def deviance(self, score, target):
        return 2 * (target / self.mean(score) - 1 - np.log(np.maximum(target, 1e-300)) + score)

    def variance(self, mean, dispersion):
        return mean * mean

    def derivatives(self, score, target, dispersion):
        return 1 - target / self.mean(score), target / self.mean(score)

FAMILY = Gamma()
"""
SINE = """
import numpy as np
from certune._design.term import Term

class Sine(Term, frozen=True, kw_only=True, tag="sine"):
    bend = "sine"

    @classmethod
    def proposed(cls, column):
        return cls(source=column.name) if column.name == "angle" else None

    def features(self, values):
        return np.sin(values)[:, None]
"""
USES = """
import numpy as np, polars as pl
import certune as ct
from certune import _cli
from certune._data import parquet_shards, reading
from certune.estimators import HierarchicalRegressor

rng, roles = np.random.default_rng(0), {"instance": "store", "target": "y"}
store, angle = np.arange(150).repeat(16), rng.uniform(0, 60, 2400)
truth = np.exp(rng.normal(0, 0.2, 150)[store] + 0.4 * np.sin(angle))
table = pl.DataFrame({"store": store, "angle": angle, "y": truth * rng.gamma(100, 0.01, 2400)})
table.write_parquet("t.parquet")
try:
    _cli.main("fit t.parquet --instance store --target y --family gamma --shared linear --out model".split())
except SystemExit as stop:
    assert not stop.code
options, ridge = {"family": "gamma", "shared": "linear"}, ct.tune(ct.Ridge(), ct.Instances.from_frame(table, **roles))
estimator = HierarchicalRegressor("store", **options).fit(table.drop("y"), table["y"])
models = [ct.load("model"), ct.fit(table, **roles, **options), estimator, ridge.fit(table)]
reading._MOST_CELLS_READ_WHOLE, parquet_shards.CELLS_IN_A_SHARD = 0, 2000
for model in (*models, ct.fit("t.parquet", **roles, **options)):
    print(np.abs(model.predict(table.drop("y")) - truth).mean())
one = table.head(16)
print(np.abs(ridge.estimator().fit(one, one["y"]).predict(one) - truth[:16]).mean())
"""


def linked(source, copy, added):
    """The package with more files. Links leave the compiled kernels in use."""
    copy.mkdir()
    for each in source.iterdir():
        if inner := {path[1:]: text for path, text in added.items() if path[0] == each.name}:
            linked(each, copy / each.name, inner)
        else:
            (copy / each.name).symlink_to(each)
    for name, text in ((path[0], text) for path, text in added.items() if len(path) == 1):
        (copy / name).write_text(text)


def test_a_new_family_and_a_new_term_need_nothing_else(tmp_path):
    added = {("_design", "families", "gamma.py"): GAMMA, ("_design", "terms", "sine.py"): SINE}
    linked(Path(certune.__file__).parent, tmp_path / "certune", added)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", USES], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Hierarchical model (gamma" in done.stdout
    assert max(map(float, done.stdout.split()[-6:])) < 0.08  # without the sine it is 0.27
