"""Rounded programs beside the same sources, compiled natively in the narrow type."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import precision
from precision.profiling.compiled.wrappers import mpi_flags
from support.compiled import EXAMPLES, Built, printed_by

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("compilers")]

STRICT = ("-O2", "-ffp-contract=off")


def assert_bits(program, natives):
    for format, expected in natives.items():
        for ranks, shadows in ((1, False), (2, False), (2, True)):
            printed = program.run(format, ranks=ranks, shadows=shadows)[0]
            assert sorted(printed.splitlines()) == sorted(expected.splitlines())
    assert len(set(natives.values())) == len(natives) and "nan" not in natives["f16"].lower()


@pytest.mark.parametrize("name", ["heat", "shallow_water"])
def test_c_has_the_bits_of_its_native_types(name, compilers, tmp_path):
    source, natives = EXAMPLES / f"{name}.c", {}
    for format, kind in {"f64": "double", "f32": "float", "f16": "_Float16"}.items():
        flags = (*STRICT, "-fexcess-precision=16", f"-DREAL={kind}")
        printed_by(compilers["C"], *flags, source, "-o", "native")
        natives[format] = printed_by("./native")
    assert_bits(Built(tmp_path, [source], ["-DUSE_MPI"]), natives)


def test_fortran_built_by_its_makefile_has_the_bits_of_its_native_kinds(compilers, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    natives = {"heat": {}, "shallow_water": {}}
    for format, kind in {"f64": 8, "f32": 4, "f16": 2}.items():
        shutil.copytree(EXAMPLES / "fortran", format)
        tools = f"CC={compilers['C']}", f"FC={compilers['FORTRAN']}", f"CPPFLAGS=-DREAL_KIND={kind}"
        # Optimised, flang would keep intermediate results of kind 2 in f32.
        printed_by("make", "-C", format, *tools, "FFLAGS=-O0 -ffp-contract=off")
        for name, by_format in natives.items():
            by_format[format] = printed_by(f"./{format}/{name}")
    shutil.copytree(EXAMPLES / "fortran", "ours")
    mpi = " ".join(mpi_flags())
    flags = f"CFLAGS=-O2 -DUSE_MPI {mpi}", f"LDLIBS={mpi}", "FFLAGS=-O3 -Wall -fbacktrace"
    printed_by("make", "-C", "ours", "CC=precision-cc", "FC=precision-fc", *flags)
    for name, by_format in natives.items():
        program = Built.__new__(Built)
        program.folder, program.path = Path.cwd(), Path("ours", name)
        assert_bits(program, by_format)
        assert printed_by(program.path) == by_format["f64"]  # By itself, it runs as it would have.


def test_cxx_has_the_bits_of_float_and_its_clock_is_left_alone(compilers, tmp_path):
    printed_by(compilers["CXX"], *STRICT, "-DREAL=float", EXAMPLES / "orbits.cpp", "-o", "native")
    program = Built(tmp_path, [EXAMPLES / "orbits.cpp"])
    printed, profile = program.run("f32")
    assert printed == printed_by("./native") == program.run("f32", shadows=False)[0]
    assert not profile.escapes and not any("taken" in line.text for line in profile.lines)
    assert 1e-7 < profile.lines[0].inherited_error < 1e-4  # Shadows pass through structs and calls.


OPERATIONS = """\
#include <math.h>
#include <stdio.h>
int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "r");
    for (double a, b; fscanf(file, "%la %la", &a, &b) == 2;) {
        printf("%a %a %a %a %a ", a + b, a - b, a * b, a / b, sqrt(a));
        printf("%a\\n", (double)((float)a * (float)b));
    }
}
"""


@pytest.fixture(scope="module")
def operations(compilers, tmp_path_factory):
    return Built.of_text(tmp_path_factory.mktemp("operations"), "operations.c", OPERATIONS)


@pytest.mark.parametrize("shadows", [False, True])
@pytest.mark.parametrize(
    ("format", "rounding"),
    [
        *((format, "nearest-even") for format in ("f16", "bf16", "e5m2", "e4m3fn", "e9m24")),
        *(("e11m40", "nearest-even"), ("f16", "toward-zero"), ("f32", "up"), ("f64", "down")),
    ],
)
def test_each_operation_is_rounded_as_a_kernel_rounds_it(operations, format, rounding, shadows):
    import emu

    random = np.random.default_rng(0)
    given = random.normal(size=(2, 2000)) * 2.0 ** random.integers(-30, 18, (2, 2000))
    given[:, :6] = [0.0, -0.0, np.inf, 65519.9, 65520, 2.0**-25], [-0.0, -0.0, 1, 1, 0, 2.0**-25]
    Path("given").write_text("".join(f"{a.hex()} {b.hex()}\n" for a, b in given.T.tolist()))
    printed = operations.run(precision.Policy(format, rounding), "given", shadows=shadows)[0]
    found = np.array([list(map(float.fromhex, row.split())) for row in printed.splitlines()]).T
    device = emu.Device("host", format=format, rounding=rounding, allow_non_finite=True)
    a, b = (device.array(precision.round(x, format, rounding)) for x in given)
    expected = [a + b, a - b, a * b, a / b, emu.kernel(lambda x: emu.sqrt(x))(a)]
    for ours, theirs in zip(found, expected, strict=False):
        theirs = theirs.gather().astype(float)
        np.testing.assert_array_equal(ours, theirs)
        assert np.array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]))
    assert np.array_equal(found[5], found[5].astype(np.float32), equal_nan=True)


def test_stochastic_rounding_follows_the_seed_and_has_no_bias(operations):
    Path("given").write_text(f"1 {(2.0**-12).hex()}\n" * 4000)
    policy = precision.Policy("f16", "stochastic")
    runs = [operations.run(policy, "given", seed=seed)[0] for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    sums = [float.fromhex(row.split()[0]) for row in runs[0].splitlines()]
    assert np.mean(sums) - 1 == pytest.approx(2.0**-12, rel=0.1)
