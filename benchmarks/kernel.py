"""The ridge kernel as a share of this machine's measured FMA peak and memory bandwidth."""

import numba
import numpy as np
from measuring import drawn, objective, timed

from certune._solvers import lanes
from certune._solvers.lane_algebra import triangle
from certune._solvers.lanes import load, splat, total
from certune._solvers.ridge import kernels


@numba.njit
def multiply_add(rounds, x):
    """Twelve independent chains keep every FMA unit busy."""
    a, b, c, d, e, f = splat(1.0), splat(2.0), splat(3.0), splat(4.0), splat(5.0), splat(6.0)
    g, h, i, j, k, m = splat(7.0), splat(8.0), splat(9.0), splat(10.0), splat(11.0), splat(12.0)
    for _ in range(rounds):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    return total(a + b + c + d + e + f + g + h + i + j + k + m)


@numba.njit
def read(array):
    even = odd = splat(0.0)
    for k in range(0, len(array) // 8, 2):
        even, odd = even + load(array, k), odd + load(array, k + 1)
    return total(even + odd)


def measure(count, peak, bandwidth):
    workload = drawn("ridge", 0, N=count)
    found, alpha, width = objective("ridge", workload), np.ones(8), workload.A.shape[2]
    states = [batch.state.solver for batch in found.mean.batches]
    blocks = max(len(state.train) for state in states)
    work = (
        np.ones((1, len(alpha), lanes.WIDTH)),
        lanes.empty(triangle(width)),
        lanes.empty(2, width),
        lanes.empty(blocks, width),
        lanes.empty(blocks, 10),
    )
    seconds, _ = timed(
        lambda: [kernels.solve(each.train, each.validation, *each.entries, *work) for each in states],
        30,
    )
    whole, _ = timed(lambda: found(alpha), 30)
    # One Cholesky, two solves and two symmetric products, on two packed triangles.
    rate, traffic = (
        count * (width**3 / 3 + 8 * width**2) / seconds,
        count * 16 * triangle(width + 1) / seconds,
    )
    print(
        f"{count:,} instances: {1e3 * seconds:.2f} ms in the kernel, of {1e3 * whole:.2f} ms; "
        f"{rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the peak; "
        f"{traffic / 1e9:.1f} GB/s, {traffic / bandwidth:.0%} of the bandwidth"
    )


if __name__ == "__main__":
    peak = 2 * 8 * 12 * 10**7 / timed(lambda: multiply_add(10**7, 0.5), 5)[0]
    large = np.ones(2**27)
    bandwidth = large.nbytes / timed(lambda: read(large), 5)[0]
    print(f"one core: {peak / 1e9:.0f} GFLOP/s at its peak, and {bandwidth / 1e9:.1f} GB/s from memory")
    for count in (200, 20_000):
        measure(count, peak, bandwidth)
