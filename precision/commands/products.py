"""`python -m precision products`"""

import json as json_format
import math
import sys
from dataclasses import asdict
from pathlib import Path

from precision.commands.outputs import picture_file
from precision.products import comparison
from precision.products.comparison import Point, Values
from waferio.array_files import open_array
from waferio.errors import WaferbenchError
from waferio.readers.selection import Header
from waferio.tables import print_table

SCHEMA = 1
MAX_PHI = 50


def products(
    a: Path | None = None,
    b: Path | None = None,
    phi: float | None = None,
    size: int | None = None,
    seed: int = 0,
    fill: float | None = None,
    header: Header = None,
    out: Path = Path("products.png"),
    force: bool = False,
    json: bool = False,
) -> None:
    """Draw the error of every method against the number of products that it takes.

    Args:
        a: The left factor: FILE, or FILE:NAME. Without it, matrices of the phi family are made.
        b: The right factor.
        phi: The spread of that family's exponents: (U - 1/2) exp(phi N). By default 1.
        size: Its rows and columns. By default 256.
        seed: Seeds it.
        fill: A value for the points of a file that are missing or not finite.
        header: Whether a text table's first row names its columns.
        out: The picture: .png, .svg or .pdf.
        force: Overwrite the picture.
        json: Print the points as JSON, and not as a table.
    """
    from precision.products.chart import draw  # Matplotlib: only its users pay for it.

    if not (a or b):
        title, factors = _of_the_family(
            1.0 if phi is None else phi, 256 if size is None else size, seed
        )
    elif a and b and phi is None and size is None:
        title, factors = f"{a.name} times {b.name}", _from_files(a, b, fill, header)
    else:
        raise WaferbenchError("Give both --a and --b, or else --phi and --size alone.")
    with picture_file(out, force) as picture:
        points = list(comparison.compare(*factors))
        draw(points, title, *picture)
    if json:
        rows = list(map(_plain, points))
        print(json_format.dumps({"schema": SCHEMA, "picture": str(out), "points": rows}, indent=2))
        return
    headings = ("method", "unit", "count", "products", "mean error", "largest error / |A||B|")
    print_table(headings, list(map(_row, points)))
    print(f"The picture is {out}")


def _of_the_family(phi: float, size: int, seed: int) -> tuple[str, tuple[Values, Values]]:
    if not (0 <= phi <= MAX_PHI and size >= 1 and seed >= 0):
        raise WaferbenchError(
            f"--phi {phi:g} --size {size} --seed {seed} is out of range. Give a phi from 0 to "
            f"{MAX_PHI}, a size from 1, and a seed from 0."
        )
    return f"phi = {phi:g}, n = {size}", comparison.phi_matrices(size, phi, seed)


def _from_files(a: Path, b: Path, fill: float | None, header: Header) -> tuple[Values, Values]:
    left, right = (open_array(spec, fill, header=header) for spec in (a, b))
    print(left.store, right.store, sep="\n", file=sys.stderr)
    comparison.require_size(left.shape, right.shape)
    return left.read(), right.read()


def _plain(point: Point) -> dict[str, object]:
    """Strict JSON has null for an error that is not finite."""
    items = asdict(point).items()
    return {k: None if isinstance(x, float) and not math.isfinite(x) else x for k, x in items}


def _row(point: Point) -> tuple[object, ...]:
    count = point.count or ("default" if point.method.startswith("ozaki") else "")
    errors = (point.mean_error, point.largest_error)
    shown = (f"{each:.1e}" if math.isfinite(each) else "out of range" for each in errors)
    return point.method, point.unit, count, point.products, *shown
