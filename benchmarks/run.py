"""Run the speed benchmarks, each in a fresh process: python benchmarks/run.py [NAME ...]."""

import os
import subprocess
import sys
from pathlib import Path

ON_ONE_THREAD = ("evaluation", "search", "banded", "kernel", "threads")
ON_ALL_CORES = ("flights", "shapes", "scale")

if __name__ == "__main__":
    for name in sys.argv[1:] or (*ON_ONE_THREAD, *ON_ALL_CORES):
        if name not in (*ON_ONE_THREAD, *ON_ALL_CORES):
            sys.exit(
                f"There is no benchmark {name!r}. The choices are {', '.join(ON_ONE_THREAD + ON_ALL_CORES)}."
            )
        limits = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
        # A pinned BLAS kernel would slow the peers.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        environment |= limits if name in ON_ONE_THREAD else {}
        print(f"\n== {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], env=environment, check=True)
