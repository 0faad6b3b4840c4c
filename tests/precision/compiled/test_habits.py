"""Programs and builds with the habits of real codes. A `blamed` line has a cancellation."""

import gzip
import json
import os
import sys
from pathlib import Path

import pytest

from precision.profiling.compiled import toolchain
from support.compiled import Built, line_with, printed_by, written
from support.processes import launch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("compilers")]

FIELDS = """\
module fields
  type field
    real(8), allocatable :: v(:)
  end type
contains
  subroutine work(n)
    real(8) :: automatic(n)
    call random_number(automatic)
  end subroutine
  subroutine nudge(v)
    real(8) :: v(2)
    v = v + 1d-4
  end subroutine
end module
"""

MODERN = """\
use fields
type(field) :: a, b
real(8), allocatable :: joined(:), cloned(:)
call work(3000000)
a%v = [(1 + 1d-4 * i, i = 1, 4)]
b = a
joined = [a%v(3:), a%v(:2)]
allocate(cloned, source=a%v)
print *, b%v(2) - 1 ! blamed
print *, joined(3) - 1 ! blamed
print *, cloned(2) - 1 ! blamed
print *, minval(a%v, a%v > 0) - 1 ! blamed
joined = 1
call nudge(joined(::2))
print *, joined(3) - 1 ! blamed
joined = unpack(cloned, cloned > 0, 0d0)
print *, joined(1) - 1 ! blamed
call execute_command_line('mkdir -p out/first')
open(7, file='out/first/v.txt')
write(7, *) a%v
end
"""

STRUCTURES = """\
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
typedef struct { float x, y, z; } Point;
typedef struct { float x, y; } Pair;
__attribute__((noinline)) Point moved(Point p, Pair by) { p.x += by.x, p.y += by.y; return p; }
__attribute__((noinline)) Pair swapped(Pair p) { return (Pair){p.y, p.x}; }
void now(double *t) { struct timeval v; gettimeofday(&v, 0); *t = v.tv_sec + 1e-6 * v.tv_usec; }
int main(int count, char **words) {
    double start, end;
    float small;
    char name[] = "draftXXXXXX";
    MPI_Init(&count, &words), now(&start), mkdir("out", 0777);
    if (chdir("out") || !freopen("../given.txt", "r", stdin)) return 1;
    if (scanf("%f", &small) != 1 || chdir("..") || mkstemp(name) < 0 || rmdir("empty")) return 1;
    Point p = moved((Point){1, 1, 1}, (Pair){small, 2 * small});
    printf("%g\\n", p.y - 1); // blamed
    printf("%g\\n", swapped((Pair){p.x, 2}).y - 1); // blamed
    now(&end);
    printf("%g\\n", end - start);
    MPI_Abort(MPI_COMM_WORLD, 3);
}
"""

TEMPLATES = """\
#include <numeric>
int main(int count, char **) {
    double terms[] = {0, -1};
    #pragma omp task shared(terms)
    terms[0] = 1 + 1e-4 * count;
    #pragma omp taskwait
    #pragma omp simd reduction(+ : terms[1])
    for (int i = 1; i < count; i++) terms[1] += i;
    return std::accumulate(terms, terms + 2, 0.0) > 1; // blamed
}
"""


def assert_blamed(profile, source):
    wanted = {n for n, text in enumerate(source.splitlines(), 1) if text.endswith("blamed")}
    assert {line.line for line in profile.lines if line.cancellations} == wanted


def test_shadows_follow_fortrans_copies_in_a_folder_where_gfortran_has_built():
    written(fields_f90=FIELDS, modern_f90=MODERN)
    Path("fields.mod").write_bytes(gzip.compress(b"GFORTRAN module version '15'"))
    Path("build").mkdir()
    program = Built(Path("build").absolute(), [Path("modern.f90"), Path("fields.f90")], ["-J."])
    assert_blamed(program.run("f16")[1], MODERN)
    assert {own.stem for own in Path().iterdir()} == {"build", "fields", "modern"}
    assert gzip.decompress(Path("fields.mod").read_bytes())


def test_structures_of_floats_timers_and_folders_in_a_program_that_aborts(tmp_path):
    written(given_txt="1e-4"), Path("empty").mkdir()
    program = Built.of_text(tmp_path, "structures.c", STRUCTURES)
    profile = program.run("f16", ranks=2, fails=True)[1]
    assert_blamed(profile, STRUCTURES)
    assert not any(line.overflows for line in profile.lines)
    assert Path("empty").is_dir() and not [*Path().glob("out"), *Path().glob("draft*")]


def test_the_standard_librarys_arithmetic_counts_on_the_line_that_calls_it(tmp_path, capfd):
    profile = Built.of_text(tmp_path, "templates.cpp", TEMPLATES).run("f16")[1]
    assert_blamed(profile, TEMPLATES)
    assert line_with(profile, "accumulate").operations == 2
    assert {line.function for line in profile.lines} == {"main"} and not capfd.readouterr().err


def test_a_build_with_gccs_flags_links_fortran_from_c_and_judges_a_whole_result(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shown = "subroutine show(x) bind(c)\nreal(8), value :: x\nprint '(f12.6)', x / 49 * 49\nend\n"
    written(show_f90=shown, main_c="void show(double);\nint main() { show(2049); }")
    printed_by("precision-fc", "-c", "show.f90", "-fno-align-commons", "-mavx2", "-Wall")
    printed_by("precision-cc", "-c", "main.c", "-fipa-pta", "-Wlogical-op", "-Werror")
    printed_by("precision-cc", "main.o", "show.o", "-lgfortran", "-o", "mixed")
    done = launch("-m", "precision", "sweep", "./mixed", "--bits", "8", "--json")
    assert json.loads(done.stdout)["errors"]["everything"]["8"] > 1e-4


def test_another_compilers_main_and_work_on_common_blocks_are_escapes_and_flush_is_none(tmp_path):
    written(
        work_f="      subroutine work\n      common /c/ x\n      x = 1 + iargc()\n"
        "      call step\n      call flush(6)\n      end\n",
        plain_c="extern float c_;\nvoid work_(void);\nvoid step_(void) { c_ /= 3; }\n"
        "int main(void) { work_(); }",
    )
    printed_by(toolchain.compiler(toolchain.Language.C), "-c", "plain.c")
    profile = Built(tmp_path, [Path("work.f")], ["plain.o"]).run("f16")[1]
    assert {escape.function for escape in profile.escapes} == {"main", "step"}
