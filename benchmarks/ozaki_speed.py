"""Ozaki's schemes on one core, at their default accuracy, beside DGEMM."""

import numpy as np
from threadpoolctl import threadpool_limits

import precision
from benchmarks.measure import best_of, verdict, wall_seconds
from precision.products.comparison import phi_matrices
from precision.products.matmul import multiply
from precision.products.methods import Method

SIZE = 1024
ROUNDS = 9


def main() -> None:
    for method, phi in (("ozaki2", 0.1), ("ozaki2", 0.5), ("ozaki2", 1.0), ("ozaki1", 0.5)):
        with threadpool_limits(1):
            print(
                f"  {method}, phi = {phi:3}: {_beside_dgemm(method, *phi_matrices(SIZE, phi, 0))}"
            )


def _beside_dgemm(method: str, a: np.ndarray, b: np.ndarray) -> str:
    unit = precision.MatrixUnit("int8")
    exact, _, _ = multiply(a, b, Method("ozaki2", unit, bits=100))
    result, products, _ = multiply(a, b, Method(method, unit))
    ours, peers = (np.mean(abs(each / exact - 1)) for each in (result, a @ b))
    assert ours <= peers
    rivals = {
        "ours": lambda: wall_seconds(lambda: precision.matmul(a, b, method)),
        "peer": lambda: wall_seconds(lambda: a @ b),
    }
    times = best_of(rivals, ROUNDS)
    ratio = times["ours"] / times["peer"]
    shown = verdict(ratio, at_most=12) if method == "ozaki2" else f"{ratio:5.2f}x"
    return (
        f"{products} products, error {ours:.0e} (DGEMM {peers:.0e}, in "
        f"{1e3 * times['peer']:.0f} ms)  {shown}"
    )
