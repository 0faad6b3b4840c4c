"""From the tape to calls on a device: slices become stencils, and loops `device.repeat`."""
