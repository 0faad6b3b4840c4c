"""Draw the first and last vorticity of a shallow-water run: FIELDS.nc PICTURE.png

It needs xarray and matplotlib, which `make setup` installs.
"""

import sys

import xarray

fields = xarray.open_dataset(sys.argv[1]).isel(time=[0, -1])
dx, dy = (float(fields[axis][1]) for axis in "xy")
vorticity = (fields.v - fields.v.roll(x=1)) / dx - (fields.u - fields.u.roll(y=1)) / dy
vorticity.attrs = {"long_name": "vorticity", "units": "s-1"}
vorticity.plot(col="time", size=4.5).fig.savefig(sys.argv[2], dpi=120)
