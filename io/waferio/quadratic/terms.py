"""A quadratic problem as its file gives it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["qubo", "ising", "maxcut"]
InputFormat = Literal["rudy", "orlib", "qbsolv", "coo", "mtx", "matrix"]

MAX_VARIABLES = 10**7
MAX_TERMS = 2 * 10**8


@dataclass(frozen=True, eq=False)
class Terms:
    """Terms (i, j, w), from 0 and in any order. Repeated pairs add up.

    qubo: the sum of w x_i x_j, with x in {0, 1}.
    ising: the sum of w s_i s_j, or of w s_i where i == j, with s in {-1, +1}.
    maxcut: the sum of w over the terms whose ends differ.
    """

    kind: Kind
    size: int  # Variables, isolated ones too.
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    weights: NDArray[np.float64]
    maximize: bool = False  # The file's own sense.
    labels: tuple[int, ...] | None = None  # Ascending; None where they are 0 to size - 1.
    format: str = ""
    notes: tuple[str, ...] = ()  # Sentences for the user.
