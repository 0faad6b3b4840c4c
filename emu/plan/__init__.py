"""Placement, and each distributed algorithm, written once for all machines."""
