"""Block-structured adaptive mesh refinement, with the tree and the regridding on the device."""
