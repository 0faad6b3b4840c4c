"""RAPTOR's experiment: the error in density against the significand, at each cut-off.

python examples/truncation.py CELLS PICTURE
"""

import contextlib
import io
import sys
import tempfile

from matplotlib.figure import Figure

from apps.sedov.options import Options
from apps.sedov.run import run

BITS = (5, 8, 11, 16, 24, 32)
CUTOFFS = (0, 1, 2, 3)


def result(case, cells, bits, cutoff):
    flags = {"machine": "host", "case": case, "nx": cells, "ny": cells, "cutoff": cutoff}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return run(Options(**flags, format=f"e11m{bits - 1}", out=folder)).result


cells, picture = int(sys.argv[1]), sys.argv[2]
figure = Figure(figsize=(10, 4), layout="constrained")
for axes, case in zip(figure.subplots(1, 2, sharey=True), ("sedov", "sod"), strict=True):
    for cutoff in CUTOFFS:
        results = [result(case, cells, bits, cutoff) for bits in BITS]
        errors, share = [each["l1_error"] for each in results], results[-1]["reduced_share"]
        print(f"{case:<5} cut-off {cutoff}, {share:4.0%} reduced:", *(f"{x:.0e}" for x in errors))
        axes.semilogy(BITS, errors, marker="o", label=f"cut-off {cutoff}: {share:.0%} reduced")
    axes.set(title=case, xlabel="Bits of the significand", ylabel="L1 error in density")
    axes.legend()
figure.savefig(picture)
