"""Reading QUBO, Ising and max-cut problems."""

from waferio.quadratic.portfolio import read_portfolio
from waferio.quadratic.reading import read_terms
from waferio.quadratic.terms import MAX_TERMS, MAX_VARIABLES, InputFormat, Kind, Terms
from waferio.quadratic.triangles import from_whole

__all__ = [
    "MAX_TERMS",
    "MAX_VARIABLES",
    "InputFormat",
    "Kind",
    "Terms",
    "from_whole",
    "read_portfolio",
    "read_terms",
]
