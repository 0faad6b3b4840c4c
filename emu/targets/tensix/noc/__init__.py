"""The time of kernels on a system: its networks, DRAM and Ethernet, by pieces of packets."""
