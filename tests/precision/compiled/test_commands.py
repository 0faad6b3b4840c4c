"""`python -m precision` on compiled code, as users call it."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from precision.profiling.compiled import results
from support.compiled import EXAMPLES, printed_by, written
from support.processes import launch, one_message
from waferio.errors import WaferbenchError

needs_compilers = pytest.mark.usefixtures("compilers")

SOLVER = """\
#include <math.h>
#include <stdio.h>
#include <time.h>
int main(void) {
    clock_t start = clock();
    double x[64], root = 1, a;
    FILE *file = fopen("given.txt", "r+");
    if (fscanf(file, "%lf", &a) != 1) return 1;
    int passes = 0;
    while (fabs(root * root - a) > 1e-6)
        root = (root + a / root) / 2, passes++;
    for (int i = 0; i < 64; i++) x[i] = root + 1e-3 * sin(i * 0.1);
    file = fopen("x.tmp", "wb");
    fwrite(x, sizeof x, 1, file), fclose(file);
    rename("x.tmp", "x.bin"), remove("old.txt");
    printf("a = %g, %d passes, %f\\n", a, passes, (double)(clock() - start) / CLOCKS_PER_SEC);
    printf("root %.15g\\nresidual %g\\n", root, root - a / root * (1 + 1e-16));
}
"""


def command(*words, **how):
    return launch("-m", "precision", *words, **how)


@pytest.fixture
def wrappers_on_path(compilers, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def solver(wrappers_on_path):
    written(solver_c=SOLVER, given_txt="2", old_txt="kept", x_bin="kept")
    printed_by("precision-cc", "-O3", "solver.c", "-lm", "-o", "solver")
    yield "./solver"
    assert Path("x.bin").read_text() == Path("old.txt").read_text() == "kept"
    assert not Path("x.tmp").exists()


@pytest.mark.slow
def test_a_search_builds_once_and_its_policy_holds(solver):
    done = command("search", solver, "--tolerance=1e-5", "--result", "x.bin:f64", "--json")
    found = json.loads(done.stdout)
    assert found["formats"]["solver.c:11"] == "f32" and found["error"] < 1e-5 and found["gain"] >= 2
    command("profile", solver, "--policy", "policy.toml", "--out", "narrow")
    x = np.fromfile("narrow/files/x.bin")
    assert 0 < abs(x - 2**0.5 - 1e-3 * np.sin(np.arange(64) * 0.1)).max() < 1.5e-5
    assert sorted(path.name for path in Path("narrow/files").iterdir()) == ["x.bin"]


@pytest.mark.slow
def test_a_sweep_judges_printed_numbers_but_no_timing_and_ends_endless_trials(solver):
    done = command("sweep", solver, "--bits", "11", "24", "53", "--json")
    errors = json.loads(done.stdout)["errors"]["everything"]
    assert errors["53"] == 0 and errors["24"] > 0 and "'root [#]'" in done.stderr
    assert "passes" not in done.stderr


@pytest.mark.slow
def test_a_loop_that_f64_would_have_left_is_stopped_with_a_profile(solver):
    Path("given.txt").write_text("7")
    done = command("profile", solver, "--format=f16", "--out=stopped", status=2)
    assert "solver.c:10: this loop goes on" in one_message(done)
    assert json.loads(Path("stopped/profile.json").read_text())["lines"]


@pytest.mark.slow
@needs_compilers
def test_under_mpirun_the_ranks_of_a_source_file_are_merged():
    done = command("profile", EXAMPLES / "heat.c", "--flags=-DUSE_MPI", "--json", ranks=2)
    (line,) = (x for x in json.loads(done.stdout)["lines"] if x["function"] == "diffuse")
    assert line["operations"] == 7 * 32 * 32 * 50 and done.stderr.count("row ") == 8


@pytest.mark.slow
def test_a_cmake_project_with_a_shared_library_needs_no_change(wrappers_on_path, monkeypatch):
    project = """cmake_minimum_required(VERSION 3.20)
        project(mixed C Fortran)
        add_library(third SHARED third.f90)
        add_executable(main main.c)
        target_link_libraries(main third m)"""
    third = "real(8) function third(x) bind(c)\nreal(8), value :: x\nthird = x / 3\nend\n"
    main = '#include <stdio.h>\ndouble third(double);\nint main() { printf("%a", third(1) / 7); }'
    written(CMakeLists_txt=project, third_f90=third, main_c=main)
    monkeypatch.setenv("CC", "precision-cc"), monkeypatch.setenv("FC", "precision-fc")
    printed_by("cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Release")
    printed_by("cmake", "--build", "build")
    done = command("profile", "build/main", "--json")
    assert float.fromhex(done.stderr) == float(np.float16(1 / 3) / np.float16(7))
    assert not json.loads(done.stdout)["escapes"]


@pytest.mark.slow
@needs_compilers
def test_a_verdict_waits_until_an_escape_is_declared():
    written(
        j_c='#include <math.h>\n#include <stdio.h>\nint main() { printf("%g", jn(2, 1.1) / 3); }'
    )
    refusal = one_message(command("search", "j.c", "--tolerance=0.1", status=2))
    assert "j.c:3: jn ran in full precision" in refusal and "--wide jn" in refusal
    assert "bf16" in command("search", "j.c", "--tolerance=0.1", "--wide", "jn").stdout


def test_a_missing_or_too_new_compiler_is_one_line_that_says_what_to_install():
    written(a_c="int main() {}", clang_sh="#!/bin/sh\necho clang version 99.0.0")
    Path("clang.sh").chmod(0o755)
    for name, cause in (("./clang.sh", "is version 99"), ("absent", "none was found")):
        done = command("profile", "a.c", environment={"PRECISION_CLANG": name}, status=2)
        assert cause in one_message(done) and "apt install clang-19" in done.stderr


def test_an_executable_that_the_wrappers_did_not_build_is_refused():
    assert "CC=precision-cc" in one_message(command("profile", "/bin/true", status=2))


def test_printed_tables_are_read_by_column_in_any_spelling():
    text = "step 1: E=1.5D+00 x=-0x1p-1\n\nstep  20: E= .25E1 x=NaN\n0.1234-100-2.5"
    found = {re.sub(r"[ ']", "", name): x.tolist() for name, x in results.in_text(text, "").items()}
    assert np.isnan(found["step#:E=#x=[#]"].pop())
    assert found == {
        "step[#]:E=#x=#": [1, 20],
        "step#:E=[#]x=#": [1.5, 2.5],
        "step#:E=#x=[#]": [-0.5],
        "[#]#": [0.1234e-100],
        "#[#]": [-2.5],
    }


@pytest.mark.parametrize(
    "line",
    [
        "wall shear 1.5, Wall time: 0.3",
        "0.3 seconds, energy 1.5",
        "energy 1.5 elapsed 0.3 s",
        "time 0.3 time averaged flux 1.5",
        "12:30:01 cross section 1.5",
        "CPU time of the solver (s) = 0.3 norm = 1.5 at 2.5 GFLOP/s",
    ],
)
def test_a_timing_is_left_out_and_the_rest_of_its_line_is_not(line):
    found = results.in_text(line, "printed")
    assert [x.item() for name, x in found.items() if not results.is_timing(name)] == [1.5]


@pytest.mark.parametrize("order", "<>")
def test_fortrans_unformatted_records_are_read_without_their_lengths(order):
    from scipy.io import FortranFile

    with FortranFile("records", "w", f"{order}u4") as file:
        file.write_record(np.int32(3)), file.write_record(np.arange(3, dtype=f"{order}f8"))
    assert results.in_file(Path("records"), "x", "f64")["x"].tolist() == [0, 1, 2]
    with FortranFile("records", "w", f"{order}u4") as file:
        file.write_record(np.ones(1)), file.write_record(np.int32(30), np.ones(30))
    with pytest.raises(WaferbenchError, match="244 bytes"):
        results.in_file(Path("records"), "x", "f64")
