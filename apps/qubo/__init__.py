"""QUBO, Ising and max-cut problems, by simulated bifurcation. `sampler` has the dimod sampler."""

from apps.qubo.solver import Solution, solve

__all__ = ["Solution", "solve"]
