"""`python -m apps.qubo`"""

from apps.qubo.options import Options
from apps.qubo.run import run

if __name__ == "__main__":
    run(Options.from_args())
