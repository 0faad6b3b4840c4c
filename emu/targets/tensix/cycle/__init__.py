"""The cycle engine: each worker computes in its own memory, and the networks play every packet."""
