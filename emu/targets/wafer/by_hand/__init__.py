"""Core programs written by hand, in the spirit of CSL. `Device.layout` is the way in."""
