"""A discrete-event simulator of kernels on a system's networks on chip, DRAM and Ethernet."""
