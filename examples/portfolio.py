"""Pick K assets that minimise risk less return, x'Cx - m'x, as a QUBO with a penalty.

    python examples/portfolio.py [--assets FILE] [--pick K]

FILE is an OR-Library portfolio. Without it, the market is a random one of three factors.
"""

from pathlib import Path

import numpy as np
from pydantic import Field

import emu
from apps import qubo
from waferio.quadratic import read_portfolio


class Options(emu.Options):
    assets: Path | None = Field(None, description="An OR-Library portfolio file.")
    pick: int = Field(5, ge=1, description="How many assets to hold.")


options = Options.from_args()
if options.assets:
    means, covariance = read_portfolio(options.assets)
else:
    random = np.random.default_rng(0)
    exposures = random.normal(0.01, 0.01, (24, 3))
    means = random.normal(0.004, 0.002, 24)
    covariance = exposures @ exposures.T + np.diag(random.uniform(0.02, 0.04, 24) ** 2)
if options.pick > len(means):
    raise emu.WaferbenchError(f"There are {len(means)} assets. Give a --pick of no more.")

# The penalty, p (sum x - K)^2, outweighs what one asset more or less can gain.
objective = covariance - np.diag(means)
penalty = np.abs(means).max() + (2 * options.pick + 1) * np.abs(covariance).max()
matrix = objective + penalty * (1 - 2 * options.pick * np.eye(len(means)))

device = emu.Device.from_options(options)
solution = qubo.solve(device, matrix)
if solution is not None:
    held = solution.bits
    device.finish({"assets": np.flatnonzero(held) + 1, "value": held @ objective @ held})
