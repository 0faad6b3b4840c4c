"""`python -m apps.gemm`"""

from apps.gemm.options import Options
from apps.gemm.run import run

if __name__ == "__main__":
    run(Options.from_args())
