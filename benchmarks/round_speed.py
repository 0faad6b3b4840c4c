"""`precision.round` on one core, beside ml_dtypes' conversion of the same f64 array."""

from functools import partial

import ml_dtypes
import numpy as np

import precision
from benchmarks.measure import best_of, verdict, wall_seconds

SIZE = 1 << 20
ROUNDS = 15
PEERS = {
    "bf16": ml_dtypes.bfloat16,
    "e4m3fn": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3": ml_dtypes.float8_e4m3,
    "e3m4": ml_dtypes.float8_e3m4,
}
# ml_dtypes lacks these, so they stand beside the quickest that it has.
OTHERS = ("f16", "tf32", "cb16", "e7m30", "e11m51", "f32x2", "int8", "bfp8", "mxfp4", "mxfp8")


def main() -> None:
    values = np.random.default_rng(0).standard_normal(SIZE)
    for format in (*PEERS, *OTHERS):
        kind = PEERS.get(format, ml_dtypes.bfloat16)
        if format in PEERS:
            np.testing.assert_array_equal(precision.round(values, format), values.astype(kind))
        rivals = {
            "ours": partial(wall_seconds, partial(precision.round, values, format)),
            "peer": partial(wall_seconds, partial(values.astype, kind)),
        }
        times = best_of(rivals, ROUNDS)
        ours, peer = (1e9 * times[each] / SIZE for each in ("ours", "peer"))
        print(
            f"  {format:>6} {ours:4.1f} ns a value; {kind.__name__:<13} {peer:4.1f}  "
            f"{verdict(peer / ours, at_least=3)}"
        )
