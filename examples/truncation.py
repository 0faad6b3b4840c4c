"""RAPTOR's experiment on an adaptive mesh: the error in density against the significand.

python examples/truncation.py CELLS PICTURE

There are as many levels as blocks of 8 x 8 allow, up to the paper's six. Each line is a cut-off.
"""

import contextlib
import io
import sys
import tempfile

import netCDF4
from matplotlib.figure import Figure

from apps.sedov.options import Options
from apps.sedov.run import run

BITS = (5, 8, 11, 16, 24, 32)
CUTOFFS = (0, 1, 2, 3)


def solve(**flags):
    """The summary's result, and the last density on the finest grid."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        result = run(Options(machine="host", reference=False, out=folder, **flags)).result
        with netCDF4.Dataset(f"{folder}/fields.nc") as file:
            return result, file["density"][-1]


cells, picture = int(sys.argv[1]), sys.argv[2]
levels = min(6, max(CUTOFFS[-1], (cells // 8).bit_length()))
cells = max(cells + -cells % 2**levels, 2 ** (levels + 1))  # Whole blocks on every level.
print(f"{cells} x {cells} cells on {levels} levels; errors at {BITS} bits")
figure = Figure(figsize=(10, 4), layout="constrained")
for axes, case in zip(figure.subplots(1, 2, sharey=True), ("sedov", "sod"), strict=True):
    problem = {"case": case, "nx": cells, "ny": cells, "levels": levels}
    _, reference = solve(**problem)
    for cutoff in CUTOFFS:
        runs = [solve(**problem, cutoff=cutoff, format=f"e11m{bits - 1}") for bits in BITS]
        errors = [abs(density - reference).mean() for _, density in runs]
        share = runs[-1][0]["reduced_share"]
        print(f"{case:<5} cut-off {cutoff}, {share:4.0%} reduced:", *(f"{x:.0e}" for x in errors))
        print("  mean cells:", *(f"{result['cells']['mean'] / cells**2:.0%}" for result, _ in runs))
        axes.semilogy(BITS, errors, marker="o", label=f"cut-off {cutoff}: {share:.0%} reduced")
    axes.set(title=case, xlabel="Bits of the significand", ylabel="L1 error in density")
    axes.legend()
figure.savefig(picture)
