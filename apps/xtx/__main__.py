"""`python -m apps.xtx`"""

from apps.xtx.options import Options
from apps.xtx.run import run

if __name__ == "__main__":
    run(Options.from_args())
