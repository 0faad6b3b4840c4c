"""`python -m apps.swe`"""

from apps.swe.options import parse
from apps.swe.run import run

if __name__ == "__main__":
    run(parse())
