"""Reading QUBO, Ising and max-cut problems."""

from waferio.quadratic.portfolio import read_portfolio
from waferio.quadratic.reading import read_terms
from waferio.quadratic.terms import MAX_VARIABLES, InputFormat, Kind, Terms

__all__ = ["MAX_VARIABLES", "InputFormat", "Kind", "Terms", "read_portfolio", "read_terms"]
