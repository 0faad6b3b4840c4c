"""A row of cores adds up its vectors as they stream east, written by hand as in CSL."""

import numpy as np

import emu

CORES, WORDS = 256, 446

device = emu.Device.from_args()
layout = device.layout((CORES, 1))

# A router passes each colour one way only, so neighbouring links take turns with two.
colours = [layout.colour("even"), layout.colour("odd")]
for parity, colour in enumerate(colours):
    layout.route(colour, "ramp", "east", at=(slice(parity, CORES - 1, 2), 0))
    layout.route(colour, "west", "ramp", at=(slice(parity + 1, CORES, 2), 0))

first = layout.program(at=(0, 0))
with first.task("main"):
    first.move(colours[0], first.array("mine", WORDS), background=True)

for parity in (0, 1):
    inner = layout.program(at=(slice(2 - parity, CORES - 1, 2), 0))
    mine = inner.array("mine", WORDS)
    with inner.task("main"):
        inner.add(colours[parity], colours[1 - parity], mine, background=True)

last = layout.program(at=(CORES - 1, 0))
mine, total = last.array("mine", WORDS), last.array("total", WORDS)
with last.task("main"):
    last.add(total, colours[CORES % 2], mine)

values = np.random.default_rng(0).random((1, CORES, WORDS))
layout.load("mine", values)
layout.launch("main")
error = abs(layout.read("total", at=(CORES - 1, 0)) / values.sum((0, 1)) - 1).max()
device.finish({"error": error})
