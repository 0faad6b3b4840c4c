"""`python -m apps.fft`"""

from apps.fft.options import Options
from apps.fft.run import run

if __name__ == "__main__":
    run(Options.from_args())
