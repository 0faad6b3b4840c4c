"""Print a digest of each compiled path's results, as compiled for a given processor or this one."""

import contextlib
import hashlib
import io
import json
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

import precision
from precision.simd.jit import host_target
from waferio.outputs import read_outputs

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.applications import application
from support.swe import swe

SWE = "--nx 37 --ny 9 --steps 3 --case vortices --no-reference --machine host"
RUNS = [
    *(("swe", f"{SWE} --form scaled --format {x}") for x in ("f64", "f16", "bf16", "e8m30")),
    ("swe", f"{SWE} --form scaled --format f16 --rounding stochastic"),
    ("swe", f"{SWE} --format f32x2"),
    ("stencil", "--shape 300x270 --steps 9 --machine host --format f32 --no-reference"),
    ("fft", "--shape 12x35 --machine host --format f16 --no-reference"),
    ("fft", "--shape 12x35 --machine host --no-reference"),
    ("gemm", "--shape 9x70x37 --machine host --format f16 --no-reference"),
    ("gemm", "--shape 9x70x37 --machine host --method ozaki2 --no-reference"),
    ("gemm", "--shape 9x200x37 --machine groq --format f16 --no-reference"),
    ("gemm", "--shape 9x70x37 --machine wormhole --cores 1x1 --format bf16 --no-reference"),
    ("xtx", "--shape 50x7 --machine host --format bf16 --no-reference"),
    ("qubo", "--size 20 --agents 8 --steps 20 --rounds 1 --machine host --format f16"),
    ("sedov", "--nx 12 --ny 8 --machine host --format f16 --case sod --no-reference"),
]


def digest(*arrays):
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()[:12]


def results(number, app, flags):
    folder = f"{host_target().cpu}-{number}"
    with contextlib.redirect_stdout(io.StringIO()):
        swe(f"{flags} --out {folder}") if app == "swe" else application(
            app, f"{flags} --out {folder}"
        )
    return digest(*(each.values for each in read_outputs(Path(folder))))


if sys.argv[1:]:
    features = llvm.FeatureMap(dict.fromkeys(sys.argv[2:], True))
    own = llvm.get_host_cpu_name, llvm.get_host_cpu_features
    llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: sys.argv[1], lambda: features
    assert host_target().vector_bytes == 32 and not host_target().has_f16
    llvm.get_host_cpu_name, llvm.get_host_cpu_features = own

x = np.random.default_rng(0).normal(size=(33, 64)) * 2.0 ** np.arange(-32, 32)
found = {f"{app} {flags}": results(n, app, flags) for n, (app, flags) in enumerate(RUNS)}
found |= {name: digest(precision.round(x, name)) for name in ("f16", "e4m3fn", "bfp8", "mxfp4")}
found["ozaki2"] = digest(precision.matmul(x, x.T))
found["profile"] = digest(precision.profile(lambda a: np.exp(a / 9) * a - a, x[:, 25:35]).result)
print(json.dumps(found))
