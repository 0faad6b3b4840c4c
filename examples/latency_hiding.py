"""How large must a tile be to hide the long route round a periodic axis?

The EPCC talk's rule is that the work between two exchanges must outlast the route's latency. This
runs shallow water in the cycle engine, on a column of cores as tall as the wafer, with the talk's
ideal core: one operation a cycle, and nothing to pay for starting one.
"""

import emu
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.starts import make_start

CORES, STEPS = 994, 4
IDEAL = {
    "vector_start_cycles": 0,
    "descriptor_load_cycles": 0,
    "divide_cycles": 1,
    "rate_f32_add": 1,
}


def cycles_per_step(side, wrap):
    options = {"cores": (1, CORES), "wrap": wrap, "overlap": "on", "set": IDEAL}
    device = emu.Device("wse2", engine="cycle", estimate=True, **options)
    start = make_start(Options(nx=side, ny=side * CORES, case="vortices"), device.on_root)
    Model(device, start, "classic", 90.0).advance_to(STEPS)
    return device.report().cycles / STEPS


print("points  cycles a step  more with the long route")
for side in (2, 3, 4, 5, 6, 7):
    folded, long = cycles_per_step(side, "folded"), cycles_per_step(side, "long")
    print(f"{side * side:6}  {folded:13.0f}  {long - folded:24.0f}")
