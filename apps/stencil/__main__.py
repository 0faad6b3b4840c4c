"""`python -m apps.stencil`"""

from apps.stencil.options import parse
from apps.stencil.run import run

if __name__ == "__main__":
    run(parse())
