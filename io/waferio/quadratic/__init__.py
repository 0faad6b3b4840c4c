"""Reading QUBO, Ising and max-cut problems."""

from waferio.quadratic.terms import MAX_TERMS, MAX_VARIABLES, InputFormat, Kind, Terms

__all__ = ["MAX_TERMS", "MAX_VARIABLES", "InputFormat", "Kind", "Terms"]
