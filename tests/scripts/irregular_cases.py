"""Indexing, sorts and sparse products, each held to NumPy. They are left in operations.npz."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.irregular_cases import CASES, ROOMY, assert_close, run

results = {}
for name in CASES:
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        wafer = {"machine": "wse3", "cores": (3, 5), "set": ROOMY}
        engine = "cycle" if seed == 0 else "fast"
        for label, options in (
            ("host", {"machine": "host"}),
            ("wafer", {**wafer, "engine": engine}),
        ):
            found, expected, device = run(name, seed, **options)
            assert_close(found, expected)
            results[f"{name} {seed} {label}"] = found
            results[f"{name} {seed} {label} cycles"] = device.report().cycles or 0

if device.is_root:
    np.savez("operations.npz", **results)
