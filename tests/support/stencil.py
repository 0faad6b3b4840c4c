"""Running the stencil application in this process, and reading what it wrote."""

import itertools
import shlex
from pathlib import Path

from apps.stencil.options import parse
from apps.stencil.run import run
from support.applications import saved

KERNELS = """
import emu

def react(a, b, conductivity, step, rate=0.01):
    flux = conductivity * (a[0, 1] - a)
    return a + 0.1 * (flux - flux[0, -1]) - rate * b, b + 0.1 * (b[-1, 0] - b) + 0.001 * step

@emu.kernel
def far(t, radius=4):
    return 0.25 * (t[radius, 0] + t[-radius, 1] + t[0, radius] + t[-2, -radius])
"""

_numbers = itertools.count()


def stencil(flags):
    """The summary."""
    Path("kernels.py").write_text(KERNELS)
    return run(parse(shlex.split(flags)))


def result(flags, name="result"):
    folder = f"run-{next(_numbers)}"
    stencil(f"{flags} --no-reference --out {folder}")
    return saved(folder, name)
