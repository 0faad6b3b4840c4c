"""The cycle engine: each worker computes in its own memory, and every packet is simulated."""
