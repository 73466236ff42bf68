"""A Dask cluster across three network namespaces, with a worker cut off in mid-run: python benchmarks/network.py.

It needs Linux, root and iproute2. The namespaces are its own, are joined to no other network, and go when it ends.
Each command runs locally and then on the cluster, and the two results are compared.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from doors import FLAGS, grouped, weekly

HOSTS = [f"certune-{os.getpid()}-{at}" for at in range(3)]  # the first has the scheduler and the driver
SCHEDULER = "tcp://10.77.0.1:8786"
# Dask gives a silent worker five minutes by default.
ENVIRONMENT = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "15s", "OPENBLAS_NUM_THREADS": "1"}


def ip(host, words):
    subprocess.run(["ip", *(["-n", host] if host else []), *words.split()], check=True)


def wire(stack):
    for host in HOSTS:
        ip(None, f"netns add {host}")
        stack.callback(ip, None, f"netns delete {host}")
        ip(host, "link set lo up")
    for words in ("link add hub type bridge", "addr add 10.77.0.1/24 dev hub", "link set hub up"):
        ip(HOSTS[0], words)
    for at, host in enumerate(HOSTS[1:], 2):
        ip(HOSTS[0], f"link add port{at} type veth peer name wire netns {host}")
        ip(HOSTS[0], f"link set port{at} master hub up")
        ip(host, f"addr add 10.77.0.{at}/24 dev wire")
        ip(host, "link set wire up")


def start(stack, host, *words, **streams):
    call = ["ip", "netns", "exec", host, sys.executable, "-m", *map(str, words)]
    process = stack.enter_context(subprocess.Popen(call, env=ENVIRONMENT, text=True, **streams))
    stack.callback(process.kill)
    return process


def numbers(value):
    if isinstance(value, dict | list):
        return [
            each for part in (value.values() if isinstance(value, dict) else value) for each in numbers(part)
        ]
    return [value] if isinstance(value, float) else []


def compare(name, cue, *words):
    quiet, words = {"stderr": subprocess.DEVNULL}, ["certune", *words, "--json"]
    local = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True, check=True).stdout
    with ExitStack() as stack:
        wire(stack)
        hub = ["--host", "10.77.0.1", "--no-dashboard", "--dashboard-address", "10.77.0.1:0"]
        start(stack, HOSTS[0], "dask", "scheduler", *hub, **quiet)
        for at, host in enumerate(HOSTS[1:], 2):
            own = ["--host", f"10.77.0.{at}", "--nthreads", 1, "--no-nanny", "--no-dashboard"]
            start(stack, host, "dask", "worker", SCHEDULER, *own, **quiet)
        time.sleep(8)
        run = start(
            stack, HOSTS[0], *words, "--scheduler", SCHEDULER, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        said = next((line for line in run.stderr if line.startswith(cue)), None)
        time.sleep(0.5)
        if said is None or run.poll() is not None:
            sys.exit(f"{name} ended before the cut.")
        ip(HOSTS[0], "link set port3 down")
        cut = time.perf_counter()
        remote, errors = run.communicate(timeout=300)
        if run.returncode:
            sys.exit(f"{name} failed: {errors}")
        seconds = time.perf_counter() - cut
    one, other = (
        numbers([each[key] for key in ("alpha", "held_out", "certificate")])
        for each in map(json.loads, (local, remote))
    )
    apart = np.abs(np.subtract(one, other)).max()
    print(f"{name}: ended {seconds:.0f} s after the cut; {len(one)} numbers differ by {apart:.1g} at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        grouped(100_000).write_parquet("table.parquet")
        weekly(3000).write_parquet("series.parquet")
        shutil.copytree(Path(__file__).parents[1] / "examples/configure", "spec")
        subprocess.run([sys.executable, "spec/greedy.py", "--make", "knapsacks"], check=True)
        jobs = {
            "fit": ("Learning", "fit", "table.parquet", *FLAGS),
            "forecast": ("Tuning", "fit", "series.parquet", *FLAGS, "--horizon", 8),
            "configure": ("", "configure", "spec/knapsack.toml", "knapsacks", "--evaluations", 300),
        }
        for name in sys.argv[1:] or jobs:
            compare(name, *jobs[name])
