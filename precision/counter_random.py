"""Random bits as a pure function of (seed, launch, node, position).

No state is carried, so a point gets the same bits whichever rank or core computes it. Each
level of the key is hashed with the finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

STRIDE = 0x9E3779B97F4A7C15
MIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
FINAL_SHIFT = 31
CHANCE_BITS = 32  # Stochastic rounding resolves probabilities to 2^-32.

_MASK = (1 << 64) - 1


def _derive(key: int, counter: Any) -> Any:
    """Hash a counter, which is an int or a uint64 array, under a key."""
    state = ((key + STRIDE & _MASK) + counter * STRIDE) & _MASK
    for shift, multiplier in MIX_ROUNDS:
        state = ((state ^ (state >> shift)) * multiplier) & _MASK
    return state ^ (state >> FINAL_SHIFT)


@lru_cache(maxsize=16)
def seed_key(seed: int) -> int:
    return int(_derive(0, seed))


def launch_key(seed: int, launch: int) -> int:
    """The key of a run's `launch`-th operation, counted through all loops."""
    return int(_derive(seed_key(seed), launch))


def random_bits(key: int, node: int, positions: NDArray[Any]) -> NDArray[np.uint64]:
    """64 bits for each position (a flat index into the global array)."""
    with np.errstate(over="ignore"):
        return np.asarray(_derive(_derive(key, node), positions.astype(np.uint64)))


def fractions(bits: NDArray[np.uint64], digits: int) -> NDArray[np.float64]:
    """The leading `digits` bits, as numbers in [0, 1)."""
    return np.asarray((bits >> (64 - digits)) * 2.0**-digits, np.float64)
