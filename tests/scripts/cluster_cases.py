"""Runs over several wafers whose results must not depend on the ranks."""

import sys
from pathlib import Path

from apps.swe.options import parse
from apps.swe.run import run

flags = "--no-reference --steps 2 --nx 17 --ny 11 --cores 6x4 --set link_bytes_per_second=2e8"
for name, more in {
    "line": "--chips 2 --wrap long --engine cycle",
    "mesh": "--chips 4 --set topology=mesh --set dead_links=0-2 --engine cycle",
    "fast": "--chips 4",
}.items():
    run(parse([*f"{flags} {more}".split(), "--out", str(Path(sys.argv[1]) / name)]))
