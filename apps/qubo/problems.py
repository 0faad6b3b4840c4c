"""Where the command's problem comes from: a file, or a size."""

import math
from dataclasses import replace

import numpy as np

import emu
from apps.common import on_root, require_kept
from apps.qubo.options import Options
from apps.qubo.solver import Search
from apps.qubo.tuning import Shape
from waferio.quadratic import MAX_VARIABLES, Terms, read_terms

DEFAULT_SIZE = 256

_MOST_NODES = 10_000  # Setting up takes about 130 bytes an edge.


def pose(options: Options) -> Terms | None:
    """None for a large complete graph that is only estimated."""
    size = options.size or DEFAULT_SIZE
    is_large = options.largest or size > DEFAULT_SIZE
    if options.file is not None:
        path, how = options.file, (options.input_format, options.problem, options.kind)
        require_kept(path, options)
        terms = on_root(lambda: read_terms(path, *how, **options.selection))
    elif is_large and options.estimate and options.storage != "sparse":
        return None
    else:
        terms = _complete_graph(size, options.seed)
    if options.maximize or options.minimize:
        return replace(terms, maximize=options.maximize)
    return terms


def largest_size(device: emu.Device, options: Options) -> int:
    """Of a complete graph that fits, to within a thousandth."""

    def fits(size: int) -> bool:
        shape = Shape.complete(size)
        return device.fits(lambda trial: Search(trial, shape, None, options).record_a_step())

    low, high = max(options.core_counts or (2,)), MAX_VARIABLES
    if fits(high):
        raise emu.WaferbenchError(
            f"Any problem fits {options.machine}, up to the limit of {high:,} variables. Give "
            "--largest a --machine with cores."
        )
    while high - low > max(1, low // 1000):
        middle = max(low + 1, math.isqrt(low * high))
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _complete_graph(size: int, seed: int) -> Terms:
    if size > _MOST_NODES:
        raise emu.WaferbenchError(
            f"A complete graph of {size:,} nodes takes too much memory. Give a --size of up to "
            f"{_MOST_NODES:,}, or --estimate a dense one."
        )
    rows, columns = np.triu_indices(size, 1)
    weights = np.random.default_rng(seed).choice([-1.0, 1.0], len(rows))
    return Terms("maxcut", size, rows, columns, weights, maximize=True)
