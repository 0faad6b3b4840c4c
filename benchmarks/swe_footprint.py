"""The host memory of a large run, and the cost of estimating a whole wafer."""

import re

import emu
from apps.swe.options import parse
from apps.swe.run import run
from benchmarks.measure import run_app, verdict

SIZE = 4096


def main() -> None:
    flags = "--form classic --steps 4 --no-reference"
    for ranks in (1, 4, 8):
        tiny = run_app("swe", f"{flags} --nx 16 --ny 16", ranks)
        large = run_app("swe", f"{flags} --nx {SIZE} --ny {SIZE}", ranks)
        growth, share = large.peak_bytes - tiny.peak_bytes, 13 * 4 * SIZE**2 / ranks
        print(
            f"  {SIZE} x {SIZE} on {ranks}: a rank grows by {growth / 1e6:.0f} MB, of its share of "
            f"13 arrays {verdict(growth / share, at_most=1.5)}"
        )
    nx, ny = _largest_grid()
    estimate = run_app("swe", f"--form classic --estimate --nx {nx} --ny {ny}")
    print(
        f"  --estimate of {nx} x {ny} on {estimate.summary['cores']} cores: "
        f"{estimate.wall_seconds:.1f} s, {estimate.peak_bytes / 1e6:.0f} MB"
    )


def _largest_grid() -> list[str]:
    """As the refusal of a far larger one names it."""
    try:
        run(parse(["--form=classic", "--estimate", "--nx", "100000", "--ny", "100000"]))
    except emu.DoesNotFitError as refusal:
        return re.findall(r"n[xy] = (\d+)", str(refusal))
    raise AssertionError("100000 x 100000 points should not fit.")
