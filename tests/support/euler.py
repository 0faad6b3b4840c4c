"""The exact solution of Sod's tube, and the fields that `apps.sedov` writes."""

import netCDF4
import numpy as np
import pytest
from scipy.optimize import brentq

GAMMA = 1.4


def last(folder, name):
    with netCDF4.Dataset(f"{folder}/fields.nc") as file:
        return np.asarray(file[name][-1])


def exact_sod(x, time):
    """Density, velocity and pressure: a fan, a contact and a shock (Toro, chapter 4)."""
    sound, power = np.sqrt(GAMMA), (GAMMA - 1) / (2 * GAMMA)
    ratio = (GAMMA - 1) / (GAMMA + 1)

    def behind_fan(p):
        return 2 * sound / (GAMMA - 1) * (1 - p**power)

    def behind_shock(p):
        return (p - 0.1) * np.sqrt((1 - ratio) / (0.125 * (p + ratio * 0.1)))

    p = brentq(lambda p: behind_fan(p) - behind_shock(p), 0.1, 1)
    assert p == pytest.approx(0.30313, abs=1e-5)  # Toro's table.
    u, shocked = behind_fan(p), 0.125 * (p / 0.1 + ratio) / (ratio * p / 0.1 + 1)
    speed = (x - 0.5) / time
    fan_u = np.clip(2 / (GAMMA + 1) * (sound + speed), 0, u)
    fan_p = (1 - (GAMMA - 1) / 2 * fan_u / sound) ** (1 / power)
    regions = [speed < u, speed < u * shocked / (shocked - 0.125)]
    states = ([fan_p ** (1 / GAMMA), shocked], 0.125), ([fan_u, u], 0), ([fan_p, p], 0.1)
    return [np.select(regions, *each) for each in states]
