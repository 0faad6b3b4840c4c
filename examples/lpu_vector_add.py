"""The vector addition of Groq's talk at ISC 2020, scheduled by hand."""

import numpy as np

import emu

device = emu.Device("groq")
layout = device.layout((1, 1))
a, b, total = ([0, "west", slice, 0, 0] for slice in (1, 2, 3))
x, y = np.random.default_rng(0).integers(-128, 128, (2, layout.lanes))
layout.load(a, x)
layout.load(b, y)

layout.read(0, a, "S_0_eastward")
layout.read(0, b, "S_4_eastward")
layout.vxm(6, 0, "addsat", "int8", "SG4_0_eastward", "SG4_1_eastward", "SG4_0_westward")
layout.write(12, total, "S_0_westward")

print(layout.listing())
print(f"{layout.launch()} cycles")
assert (layout.fetch(total) == np.clip(x + y, -128, 127)).all()
print(device.report())
