"""`python -m apps.solve`"""

from apps.solve.options import Options
from apps.solve.run import run

if __name__ == "__main__":
    run(Options.from_args())
