"""What is known of the functions that a program calls and that we did not build."""

import ctypes
import re
from functools import cache

# Those of floats alone that give a float. Each is computed in its own type, and rounded once.
_MATHEMATICS = re.compile(
    r"(a?(?:sin|cos|tan)h?|atan2|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|cbrt|sqrt|hypot|erfc?|[jy][01]"
    r"|[lt]gamma|fmod|remainder|fabs|fma|fmin|fmax|fdim|copysign|floor|ceil|trunc|round|rint"
    r"|nearbyint)f?|llvm\.(\w+)\.f(?:32|64)"
)
_EXACT = re.compile(r"(?:l?l?r(?:ound|int)|frexp|ldexp|scalbl?n|modf|i?logb|nan|nextafter|fe\w+)f?")
CLOCKS = re.compile(
    r"P?MPI_Wtime|mpi_wtime_|omp_get_wtime_?|clock|clock_gettime|gettimeofday|getrusage|times"
    r"|timespec_get|difftime|_FortranA(?:CpuTime|SystemClock\w+|Etime)|.*6chrono.*"
    r"|(?i:(?:\w*[_\d]|_QM\w+P|get)?(?:wtime|wall_?time|wall_?clock|cpu_?time|mysecond)(?:_|E?v)?)"
)
# They end a process without its exit handlers.
ABRUPT_ENDS = re.compile(r"(?i:p?mpi_abort(?:_f08)?_*)|_[eE]xit|quick_exit")
_COMPUTING = re.compile(
    r"_FortranA(?:Cpp)?(?:(?:Sum|Product|DotProduct|Matmul\w*?)\w*(?:Real|Complex)\d+|Norm2\w+"
    r"|Bessel\w+|ErfcScaled\w+|[czq]+pow\w+)"
)
_REDUCTION = re.compile(r"p?mpi_i?(?:(?:all)?reduce\w*|(?:ex)?scan|r?accumulate)(?:_f08)?_*", re.I)
_NO_ARITHMETIC = re.compile(r"MPI_(?:MAX|MIN|L?OR|L?AND|INT|LONG|UNSIGNED|LOGICAL)", re.I)
_MOVING = re.compile(
    r"llvm\.|_Fortran|_QQ|CFI_|__kmpc|omp_|p?mpi_|nc_|nf(?:90)?_|_QMnetcdf|_QMmpi|h5|_QMh5|adios"
    r"|__cxa|_Unwind|__gxx|_Z(?:n[wa]|d[la]|N?K?S[a-z]|T)|__mul[sd]c3|gz"
    r"|(?:flush|iargc|getarg|getenv|getlog|getcwd|getpid|hostnm|fdate|access|sleep|signal)_$",
    re.I,
)
# Standard headers whose arithmetic makes inputs, which is set-up and stays as it is.
SET_UP_HEADERS = re.compile(r"/c\+\+/.*/(?:\w*random[.\w]*|chrono[.\w]*|hashtable\w*\.h)$")


@cache
def is_template(file: str) -> bool:
    """Whether it is a header of C++'s library whose operations count on the line that calls it."""
    return bool(re.search(r"/include/(?:[\w-]+/)?c\+\+/", file)) and not SET_UP_HEADERS.search(file)


def mathematical_name(symbol: str) -> str | None:
    """Such as sin, for `sinf` or `llvm.sin.f64`."""
    found = _MATHEMATICS.fullmatch(symbol)
    return found[1] or found[2] if found else None


def may_compute(symbol: str, statement: str) -> bool:
    """Whether a function might do arithmetic on the floats that a source `statement` gives it."""
    if _REDUCTION.fullmatch(symbol):
        return not _NO_ARITHMETIC.search(statement)
    if _COMPUTING.fullmatch(symbol):
        return True
    return not (_MOVING.match(symbol) or _EXACT.fullmatch(symbol) or hasattr(_libc(), symbol))


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL("libc.so.6")
