"""Speed and memory, each beside its peer in one run. `make bench` runs them all."""
