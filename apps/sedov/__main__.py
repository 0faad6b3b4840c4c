"""`python -m apps.sedov`"""

from apps.sedov.options import Options
from apps.sedov.run import run

if __name__ == "__main__":
    run(Options.from_args())
