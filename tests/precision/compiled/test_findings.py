"""What a profile of compiled code says of each line."""

import re

import numpy as np
import pytest

import precision
from precision import Policy
from precision.profiling.compiled.toolchain import HEADERS
from support.compiled import Built, line_with, printed_by

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("compilers")]

PLANTED_C = """\
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
static double wall(void) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}
int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    double start = wall(), *b = malloc(n * sizeof *b), *root = malloc(n * sizeof *b), total = 0;
    double *small = malloc(n * sizeof *b), *big = malloc(n * sizeof *b);
    for (int i = 0; i < n; i++) b[i] = 20 + i % 100;
    for (int i = 0; i < n; i++) small[i] = sqrt(b[i] * b[i] - 4);
    memcpy(root, small, n * sizeof *b);
    for (int i = 0; i < n; i++) small[i] = (root[i] - b[i]) / 2;
    b[n - 7] = 300;
    for (int i = 0; i < n; i++) big[i] = b[i] * b[i];
    for (int i = 0; i < n; i++) total += b[i] / 128;
    printf("%g %g %g in %g s\\n", small[n / 2], big[n - 7], total, wall() - start);
}
"""
PLANTED_FORTRAN = """\
program planted
  implicit none
  real, allocatable :: b(:), root(:), small(:), big(:)
  integer :: i, n
  character(9) :: word
  call get_command_argument(1, word)
  read (word, *) n
  b = [(20 + mod(i, 100), i = 0, n - 1)]
  small = sqrt(b * b - 4)
  root = cshift(cshift(small, 3), -3)
  small = (root - b) / 2
  b(n - 6) = 300
  big = b * b
  print *, small(n / 2), big(n - 6), sum(b / 128)
end program
"""


@pytest.fixture(scope="module", params=["planted.c", "planted.f90"])
def planted(request, compilers, tmp_path_factory):
    text = PLANTED_C if request.param.endswith(".c") else PLANTED_FORTRAN
    return Built.of_text(tmp_path_factory.mktemp("planted"), request.param, text)


@pytest.mark.parametrize("n", [1000, 1_000_000])
def test_a_cancellation_and_a_single_overflow_are_blamed_on_their_lines(planted, n):
    profile = planted.run("f16", n)[1]
    overflowing, *others = profile.lines
    assert re.search(r"big(\[i\])? = ", overflowing.text) and overflowing.overflows == 1
    assert not any(line.overflows for line in others) and not profile.escapes
    cancelling = line_with(profile, ") / 2")
    assert cancelling.cancellations == pytest.approx(n, rel=0.01) and cancelling.operations == 2 * n
    assert cancelling.local_error > 0.3 > 100 * line_with(profile, "sqrt").local_error


def test_the_measures_are_those_of_the_same_code_in_numpy(planted):
    def roots(b):
        root = np.sqrt(b * b - 4)
        return (root - b) / 2

    expected = precision.profile(roots, 20.0 + np.arange(1000) % 100, format="f16")
    found = planted.run("f16", 1000)[1]
    for text in ("sqrt", ") / 2"):
        ours, theirs = line_with(found, text), line_with(expected, text)
        assert (ours.operations, ours.exponents) == (theirs.operations, theirs.exponents)
        assert (ours.cancellations, ours.absorptions) == (theirs.cancellations, theirs.absorptions)
        errors = ("local_error", "largest_local_error", "inherited_error", "error")
        for name in errors:
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=0.02, abs=1e-7)


def test_a_running_sum_is_charged_for_all_its_passes(planted):
    line = line_with(planted.run("f16", 20_000)[1], "/ 128")
    assert line.absorptions > 10_000 and line.local_error > 0.3
    assert line.growth[0][1] < 0.1 < line.growth[-1][1]


STEPPING = """\
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int n = 1000, steps = atoi(argv[1]);
    double *u = calloc(n, sizeof *u), *v = calloc(n, sizeof *v), *w = calloc(n, sizeof *w);
    for (int i = 0; i < n; i++) u[i] = 1 + i / 1000.0;
    for (int step = 0; step < steps; step++) {
        v[500] = step == 3500 ? 300 : 3, w[400] = step == 3500 ? 1.0001 : 0;
        for (int i = 0; i < n; i++) {
            u[i] += 1e-4;
            v[i] = v[i] * v[i] * 0.25;
            w[i] = w[i] - 1;
        }
    }
    printf("%a\\n", u[n - 1]);
}
"""


def test_runs_of_a_loop_that_are_not_measured_carry_shadows_and_count_rare_events(tmp_path):
    program = Built.of_text(tmp_path, "stepping.c", STEPPING)
    printed, profile = program.run("f16", 5000)
    assert printed == program.run("f16", 5000, shadows=False)[0]
    absorbing, start = line_with(profile, "+= 1e-4"), 1 + np.arange(1000) / 1000
    gained = 1e-4 * np.arange(1, 5001)[:, None]
    assert absorbing.operations == 5_000_000 == pytest.approx(absorbing.absorptions, rel=1e-6)
    assert absorbing.local_error == pytest.approx((gained / (start + gained)).mean(), rel=0.1)
    assert line_with(profile, "* 0.25").overflows == line_with(profile, "- 1;").cancellations == 1


SCOPES = {
    "flux.c": "double flux(double x) { return x / 3; }\n",
    "main.c": """\
#include <precision.h>
#include <stdio.h>
double flux(double);
static double third(double x) { return x / 3; }
static void step(void) { printf("%a %a ", third(1), flux(1)); }
int main(void) {
    step();
    printf("%a ", flux(1));
    for (int i = 0; i < 2; i++) {
        precision_begin_if("far", i > 0);
        printf("%a ", third(1));
        precision_end();
    }
    double stored = third(1);
    printf("%a\\n", stored);
}
""",
}


@pytest.fixture(scope="module")
def scopes(compilers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scopes")
    for name, text in SCOPES.items():
        (folder / name).write_text(text)
    return Built(folder, [folder / name for name in SCOPES])


@pytest.mark.parametrize("shadows", [False, True])
@pytest.mark.parametrize(
    ("rules", "narrow"),
    [
        ({"functions": {"step": "f16"}}, {0, 1}),
        ({"functions": {"step": "f16", "flux": "f64"}}, {0}),
        ({"files": {"flux.c": "f16"}}, {1, 2}),
        ({"regions": {"far": "f16"}}, {4}),
        ({"lines": {"main.c:8": "f16"}}, {2}),
        ({"lines": {"main.c:99": {"storage": "f16", "text": "double stored = third(1);"}}}, {5}),
    ],
)
def test_scopes_nest_through_calls_and_the_innermost_wins(scopes, rules, narrow, shadows):
    printed, profile = scopes.run(Policy("f64", **rules), shadows=shadows)
    thirds = [float(np.float16(1 / 3)) if n in narrow else 1 / 3 for n in range(6)]
    assert list(map(float.fromhex, printed.split())) == thirds and not profile.notes


def test_a_rule_that_nothing_meets_is_reported(scopes):
    (note,) = scopes.run(Policy("f64", regions={"near": "f16"}))[1].notes
    assert "region near" in note


INTRINSICS = """\
program intrinsics
  use precision_regions
  implicit none
  real(8) :: a(3, 4), b(4, 2), v(4), s
  complex(8) :: z(4)
  integer :: i
  a = reshape([(1 / (i + 0.5d0), i = 1, 12)], [3, 4])
  b = reshape([(sin(i * 1d0), i = 1, 8)], [4, 2])
  v = b(:, 1)
  z = cmplx(v, b(:, 2), 8)
  i = command_argument_count() + 5
  call precision_begin("all")
  print *, sum(a), sum(a, 1), sum(a, 2, a > 0.1), product(v), product(b, 2), sum(a, mask=a > 0.2)
  print *, dot_product(v, b(:, 2)), norm2(a), norm2(a, 1), v(1)**i, v(2)**(-i), modulo(v(4), v(3))
  print *, matmul(a, b), matmul(a, v), matmul(v, b), matmul(transpose(b), b)
  s = abs(z(1) / z(2) + exp(z(3)) * log(z(4)) - sqrt(z(4)) + z(1)**i + sum(z) + dot_product(z, z))
  call precision_end()
  print *, s, maxval(spread(v, 1, 2)), sum(cshift([1, 2, 3], i))
end program
"""


def test_fortrans_intrinsics_compute_in_the_format_on_their_own_lines(compilers, tmp_path):
    program = Built.of_text(tmp_path, "intrinsics.f90", INTRINSICS)
    printed_by(compilers["FORTRAN"], HEADERS / "precision_regions.f90", "intrinsics.f90", "-o", "n")
    native = np.array(printed_by("./n").split(), float)
    wide = np.array(program.run("f64")[0].split(), float)
    np.testing.assert_allclose(wide, native, 1e-13)
    printed, profile = program.run(Policy("f64", regions={"all": "f16"}))
    narrow = np.array(printed.split(), float)[:-2]
    assert np.array_equal(narrow, narrow.astype(np.float16)) and not profile.escapes
    np.testing.assert_allclose(narrow, native[:-2], 0.02, 2e-3)
    assert line_with(profile, "matmul").operations == 2 * (24 + 12 + 8 + 16)
    assert line_with(profile, "matmul").regions == ("all",)


THREADS = {
    "threads.c": """\
#include <stdio.h>
static double total(int n) {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(3)
    for (int i = 0; i < n; i++)
        sum += 1.0 / (i + 3);
    return sum;
}
int main(void) { printf("%.17g\\n", total(900)); }
""",
    "threads.f90": """\
function total(n)
  real(8) :: total, sum
  sum = 0
  !$omp parallel do reduction(+:sum) num_threads(3)
  do i = 0, n - 1
    sum = sum + 1d0 / (i + 3)
  end do
  total = sum
end function
real(8) :: total
print *, total(900)
end
""",
}


@pytest.mark.parametrize("name", THREADS)
def test_threads_take_their_callers_scope_and_are_merged(name, tmp_path):
    program = Built.of_text(tmp_path, name, THREADS[name])
    printed, profile = program.run(Policy("f64", functions={"main": "f16", "total": "f16"}))
    line = line_with(profile, "/ (i + 3)")
    assert (line.operations, line.formats, line.function) == (1800, ("f16",), "total")
    assert float(printed) == np.float16(printed) == pytest.approx(5.88, rel=0.1)


ESCAPING = """\
#include <math.h>
#include <mpi.h>
#include <stdio.h>
double foreign(double); void halve(double *);
static double twice(double x) { return 2 * x; }
double (*volatile pointers[])(double) = {twice, sin};
int main(void) {
    MPI_Init(NULL, NULL);
    double x = foreign(0.1), sum, most;
    for (int i = 0; i < 2; i++) x = pointers[i](x);
    MPI_Allreduce(&x, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&x, &most, 1, MPI_DOUBLE,
                  MPI_MAX, MPI_COMM_WORLD);
    printf("%Lg\\n", (long double)sum * most);
    MPI_Finalize();
    void (*volatile scale)(double *) = halve;
    scale(&x);
}
"""


def test_work_that_we_did_not_build_is_listed_for_all_ranks(compilers, tmp_path):
    (tmp_path / "foreign.c").write_text(
        "double foreign(double x) { return x * x; } void halve(double *x) { *x /= 2; }"
    )
    printed_by(compilers["C"], "-shared", "-fPIC", "foreign.c", "-o", "libforeign.so")
    flags = [f"-L{tmp_path}", f"-Wl,-rpath,{tmp_path}", "-lforeign"]
    profile = Built.of_text(tmp_path, "main.c", ESCAPING, flags).run("f16", ranks=2)[1]
    assert {(x.line, x.function, x.calls) for x in profile.escapes} == {
        (9, "foreign", 2),
        (10, "a function behind a pointer", 2),
        (11, "MPI_Allreduce", 2),
        (14, "arithmetic on long double", 2),
        (17, "a function behind a pointer", 2),
    }
    assert line_with(profile, "2 * x").operations == 2
