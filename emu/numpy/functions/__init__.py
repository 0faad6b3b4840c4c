"""NumPy's functions as instructions. Importing a module registers its own with `dispatch`."""

from emu.numpy.functions import (
    creation,
    elementwise,
    indexing,
    numerics,
    padding,
    products,
    rearranging,
    reductions,
    solvers,
    transforms,
    viewing,
)

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "numerics",
    "padding",
    "products",
    "rearranging",
    "reductions",
    "solvers",
    "transforms",
    "viewing",
]
