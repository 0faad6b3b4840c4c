"""Write a kernel once, and run it on an emulated accelerator. These names are the public API."""

from emu.api.array import Array
from emu.api.chains import Chain, Partition
from emu.api.complex import Complex
from emu.api.device import Device
from emu.api.preflight import require_fit
from emu.api.sparse import Sparse
from emu.ir.sparsity import SparsePattern
from emu.options import TRANSIENT, Options
from emu.passes.transformations import IllegalScheduleError, Transformation
from emu.report.summary import Summary
from emu.report.text import with_prefix
from precision.kernel.functions import (
    arithmetic,
    bit_count,
    cast,
    cos,
    exp,
    floor,
    fma,
    index,
    log,
    maximum,
    minimum,
    random_bits,
    sin,
    sqrt,
    tanh,
    uniform,
    where,
)
from precision.kernel.trace import kernel
from precision.kernel.value import Value
from precision.profiling.findings import ErrorMap
from waferio.errors import (
    ChecksumError,
    ConflictError,
    DeadlockError,
    DoesNotFitError,
    IndexRangeError,
    NonFiniteError,
    StoppedError,
    WaferbenchError,
)

__all__ = [
    "TRANSIENT",
    "Array",
    "Chain",
    "ChecksumError",
    "Complex",
    "ConflictError",
    "DeadlockError",
    "Device",
    "DoesNotFitError",
    "ErrorMap",
    "IllegalScheduleError",
    "IndexRangeError",
    "NonFiniteError",
    "Options",
    "Partition",
    "Sparse",
    "SparsePattern",
    "StoppedError",
    "Summary",
    "Transformation",
    "Value",
    "WaferbenchError",
    "arithmetic",
    "bit_count",
    "cast",
    "cos",
    "exp",
    "floor",
    "fma",
    "index",
    "kernel",
    "log",
    "maximum",
    "minimum",
    "random_bits",
    "require_fit",
    "sin",
    "sqrt",
    "tanh",
    "uniform",
    "where",
    "with_prefix",
]
