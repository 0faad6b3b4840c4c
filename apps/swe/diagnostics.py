"""Mass, energy and enstrophy, in f64 on the host."""

import numpy as np

from apps.swe.basin import Basin
from apps.swe.scheme import Level

SERIES = {
    "mass": {"long_name": "domain mean of p", "units": "m2 s-2"},
    "energy": {
        "long_name": "domain mean of kinetic energy and potential energy above the resting depth",
        "units": "m4 s-4",
    },
    "enstrophy": {"long_name": "domain mean of potential enstrophy", "units": "m-2"},
}


def shares_of_means(fields: Level, basin: Basin) -> dict[str, float]:
    """What a slab adds to each mean. It has one more row at each end."""
    u, v, p = (each[1:-1] for each in fields)
    u_south, v_north, p_south = fields.u[:-2], fields.v[2:], fields.p[:-2]
    kinetic = 0.25 * (np.roll(u, -1, axis=1) ** 2 + u**2 + v_north**2 + v**2)
    vorticity = (v - np.roll(v, 1, axis=1)) / basin.dx - (u - u_south) / basin.dy
    corner = (p + p_south + np.roll(p + p_south, 1, axis=1)) / 4
    with np.errstate(all="ignore"):  # A run on its way to blowing up still gets its record.
        densities = {
            "mass": p,
            "energy": 0.5 * (p - basin.rest_pressure) ** 2 + p * kinetic,
            "enstrophy": 0.5 * vorticity**2 / corner,
        }
        return {name: float(each.sum()) / (basin.nx * basin.ny) for name, each in densities.items()}
