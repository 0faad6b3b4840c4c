"""`python -m emu run`, as users call it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import emu
from support import ROOT, kernel_versions
from support.processes import launch, one_message

EXAMPLES = ROOT / "examples" / "numpy"
NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"
SMOOTHING = """\
import numpy as np
u = np.random.rand(16, 16) * np.hanning(16)
for step in range(20):
    u[1:-1] = 0.5 * (u[2:] + u[:-2])
"""


def run(source, *flags, **how):
    Path("script.py").write_text(source)
    return launch("-m", "emu", "run", "script.py", *flags, **how)


def summary_of(source, *flags, **how):
    return json.loads(run(source, "--json", *flags, **how).stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "machine"),
    [
        pytest.param(path, machine, id=f"{path.stem}-{machine}")
        for path in sorted(EXAMPLES.glob("*.py"))
        for machine in ("wse3", "wormhole", "groq")
    ],
)
def test_an_example_prints_numpys_numbers_with_no_fall_back(path, machine):
    done = launch("-m", "emu", "run", path, "--machine", machine, "--json", "--no-reference")
    summary = json.loads(done.stdout)
    assert summary["fallbacks"] == [] and "Unrolled" not in summary["remarks"]
    assert sum(line["cycles"] for line in summary["lines"]) == summary["cycles"] > 0
    found, expected = (re.findall(NUMBER, text) for text in (done.stderr, launch(path).stdout))
    assert list(map(float, found)) == pytest.approx(list(map(float, expected)), rel=2e-3)


@pytest.mark.parametrize(
    "machine", ["wse3", *(pytest.param(x, marks=pytest.mark.slow) for x in ("wormhole", "groq"))]
)
@pytest.mark.parametrize(
    ("name", "sizes"), [("jacobi", (256, 200)), ("heat", (256, 200)), ("cavity", (128, 20, 20))]
)
def test_a_script_takes_the_cycles_of_its_kernel_version(name, sizes, machine):
    device = emu.Device(machine, estimate=True)
    for array in getattr(kernel_versions, name)(device, *sizes):
        device.write(array, print)
    flags = "--machine", machine, "--estimate", "--json", "--", *sizes
    summary = json.loads(launch("-m", "emu", "run", EXAMPLES / f"{name}.py", *flags).stdout)
    assert 0.9 < summary["cycles"] / device.report().cycles <= 1.1


def test_set_up_and_output_are_not_timed_and_files_land_once():
    Path("steps.py").write_text("import numpy as np\ndef relax(u):\n    u += np.roll(u, 1, 0)\n")
    Path("log.txt").write_text("old\n")
    source = """\
import sys, numpy as np
from steps import relax
u = np.zeros((8, 8))
for i in range(8):
    u[i] = np.sin(i * np.linspace(0, 1, 8))
for step in range(int(sys.argv[1])):
    relax(u)
np.save("u.npy", u / 2)
print(np.abs(u).mean(), file=open("log.txt", "a"))
"""
    summary = summary_of(source, "--out", "run", "--", "5")
    assert [(Path(x["file"]).name, x["line"]) for x in summary["lines"]] == [("steps.py", 3)]
    assert summary["flops"] == 5 * 64 and summary["fallbacks"] == []
    assert len(Path("log.txt").read_text().splitlines()) == 2
    saved = np.load("u.npy")
    launch("script.py", "5")
    exact = np.load("u.npy")
    assert summary["error"] == pytest.approx(abs(saved - exact).max() / abs(exact).max())
    assert 0 < summary["error"] < 1e-6
    again = launch("-m", "emu", "run", "--config", "run/run.toml", "--json")
    assert json.loads(again.stdout)["cycles"] == summary["cycles"]
    launch("-m", "emu", "report", "run")
    assert "steps.py:3" in Path("run/report.html").read_text()


def test_ranks_change_nothing_and_one_of_them_prints():
    source = SMOOTHING + "np.savetxt(open('u.txt', 'a'), u)\nprint('Sum', u.sum())\n"
    alone, together = (run(source, "--json", "--format=f16", ranks=n) for n in (1, 3))
    assert alone.stderr == together.stderr and together.stderr.count("Sum") == 1
    first, second = np.split(np.loadtxt("u.txt"), 2)
    np.testing.assert_array_equal(first, second, strict=True)
    for key in ("cycles", "error", "lines"):
        assert json.loads(alone.stdout)[key] == json.loads(together.stdout)[key]


def test_a_fall_back_has_its_line_and_pays_for_its_transfers():
    falling = SMOOTHING + "    u /= np.linalg.svd(u)[1][0]\nprint(u.sum())\n"
    plain, summary = summary_of(SMOOTHING + "print(u.sum())\n"), summary_of(falling)
    assert [(own["line"], "svd" in own["what"]) for own in summary["fallbacks"]] == [(5, True)]
    assert summary["transfer_seconds"] > 5 * plain["transfer_seconds"]


def test_an_exception_has_the_scripts_own_traceback():
    source = SMOOTHING + "def total(a):\n    return a + a[:3]\ntotal(u)\n"
    ours = run(source, status=1).stderr
    assert ours == launch(Path("script.py").absolute(), status=1).stderr


def test_a_script_that_does_not_fit_names_its_arrays():
    source = "import numpy as np\nfield = np.ones((900, 900))\nfor _ in range(9):\n    field *= 2\n"
    message = one_message(run(source, "--cores", "2x2", "--estimate", status=2))
    assert "f32[900x900] from script.py:2, for `field`" in message


def test_an_estimate_has_the_runs_time_and_writes_nothing():
    source = SMOOTHING + "    print(float(u.max()))\nnp.save('u', u)\nassert u.max() < 1\n"
    estimate = summary_of(source, "--estimate")
    assert not Path("u.npy").exists() and "script.py:7" in estimate["remarks"]["Estimate"]
    real = summary_of(source)
    assert (estimate["cycles"], estimate["cores"]) == (real["cycles"], real["cores"])


@pytest.mark.parametrize(
    ("more", "flags", "status", "message"),
    [
        ("    if u.max() < 0.1: break\n", ["--estimate"], 2, "script.py:5: the script's path"),
        ("    u *= 9\nprint(u)\n", ["--format=f16"], 3, "script.py:5"),
        ("", ["--timed", "9-3"], 2, "lines such as"),
        ("    u +\n", [], 2, "not valid Python"),
    ],
)
def test_an_expected_failure_is_one_message(more, flags, status, message):
    assert message in one_message(run(SMOOTHING + more, *flags, status=status))


@pytest.mark.slow
def test_a_loop_that_cannot_converge_in_the_format_is_stopped():
    source = "import numpy as np\nu = np.ones(4)\nwhile u.max() < 1.01:\n    u += 4e-4\n"
    assert "does not converge" in one_message(run(source, "--format=f16", status=2))


@pytest.mark.slow
def test_other_libraries_read_plot_and_save_without_a_fall_back():
    source = """\
import json, h5py, netCDF4, numpy as np
import matplotlib.pyplot as plt
from numba import njit, prange
with h5py.File("in.h5", "w") as file:
    file["u"] = np.eye(12)
u = h5py.File("in.h5")["u"][:]
@njit(cache=True)
def smooth(u):
    for i in prange(1, 11):
        u[i] = 0.5 * (u[i - 1] + u[i + 1])
smooth(u)
plt.contourf(u); plt.plot(u[3]); plt.imshow(u.T); plt.savefig("u.png")
with netCDF4.Dataset("u.nc", "w") as file:
    file.createDimension("x", 12)
    file.createVariable("u", "f8", ("x", "x"))[:] = u
print(json.dumps({"peak": u.max()}))
"""
    done = run(source, "--json")
    summary = json.loads(done.stdout)
    assert summary["fallbacks"] == [] and summary["lines"][0]["line"] == 10
    assert '{"peak": 1.0}' in done.stderr and Path("u.png").exists()


def test_an_array_that_a_library_holds_is_written_in_place():
    source = """\
import numpy as np, scipy.sparse
matrix = scipy.sparse.csr_array(np.eye(40))
values = matrix.data
for _ in range(3):
    values *= 2
print(matrix.sum())
"""
    done = run(source, "--json")
    assert done.stderr == "320.0\n" and json.loads(done.stdout)["fallbacks"][0]["line"] == 5


@pytest.mark.slow
def test_a_script_is_a_target_of_comparisons_sweeps_and_slurm():
    own = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--steps', type=int)\n"
    Path("script.py").write_text(own + SMOOTHING.replace("20", "p.parse_args().steps"))
    flags = "--tolerance=1e-5", "--machines=wse3", "--formats=f32,f16", "--json"
    done = launch("-m", "jobs", "compare", "script.py", *flags, "--", "--steps", "5")
    best, narrow = json.loads(done.stdout)["points"]
    assert 0 < best["error"] < 1e-5 < narrow["error"] and narrow["options"]["format"] == "f16"
    Path("sweep.toml").write_text('run = "script.py"\n[vary]\nsteps = [10, 20]\n')
    few, many = json.loads(launch("-m", "jobs", "sweep", "sweep.toml", "--json").stdout)["points"]
    assert many["flops"] == 2 * few["flops"] > 0
    job = launch("-m", "jobs", "slurm", "script.py", "--", "--machine", "groq", "--steps=3").stdout
    assert re.search(r"-m emu run \S+script.py --machine groq --argument=--steps=3 ", job)


@pytest.mark.parametrize(
    "output", ["for name, x in dict(x=x, u=u).items():\n    np.save(name, x)", "print(u, x[3] * 1)"]
)
def test_one_wrong_result_among_right_ones_shows_in_the_error(output):
    start = "import numpy as np\nu, x = np.ones(8), np.linspace(0.1, 0.8, 8)\n"
    chaos = "for _ in range(80):\n    u *= 0.99\n    x = 4 * x * (1 - x)\n"
    assert summary_of(f"{start}{chaos}{output}\n")["error"] > 0.01


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("z = np.ones(9, complex)\nr = z.view(float)\n@r *= 2\nprint(z.sum())", "(72+0j)"),
        ("a = np.ones((3, 2), order='F')\nf = a.ravel('F')\n@f *= 2\nprint(a.sum())", "48.0"),
        ("a = np.ones(30)\nm = np.ma.array(a)\n@a *= 2\nprint(m.sum())", "240.0"),
        ("n = np.arange(3)\n@n += 20000\nprint((n * n).sum())", "10800360005"),
        ("a = np.ones(2)\n@a *= 2\nprint('#' * (a > 1).sum(), [0] * a.argmax())", "## []"),
        ("import logging\nlogging.basicConfig(format='%(msg)s')\nlogging.error('x')", "x"),
    ],
)
def test_a_script_behaves_as_under_python(source, expected):
    source = "import numpy as np\n" + source.replace("@", "for _ in range(3): ")
    assert run(source, "--json", "--machine=host").stderr == f"{expected}\n"


def test_arrays_in_a_librarys_container_compute_on_the_device():
    np.savez("state.npz", u=np.ones(64))
    source = "import numpy as np\ns = dict(np.load('state.npz'))\nfor _ in range(9): s['u'] *= 2\n"
    summary = summary_of(source, "--estimate")
    assert (summary["flops"], summary["fallbacks"]) == (9 * 64, [])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gram_schmidt", "adi"])
def test_an_estimate_knows_the_passes_of_nested_loops(name):
    flags = "-m", "emu", "run", EXAMPLES / f"{name}.py", "--json", "--cores=4x4"
    real, estimate = (
        json.loads(launch(*flags, x).stdout) for x in ("--no-reference", "--estimate")
    )
    assert estimate["flops"] == real["flops"]
    assert estimate["cycles"] == pytest.approx(real["cycles"], rel=0.1)


@pytest.mark.slow
def test_passes_that_wait_for_the_device_share_their_code():
    source = """\
import numpy as np
a = np.random.default_rng(0).random((24, 24))
for k in range(23):
    p = k + int(np.argmax(abs(a[k:, k])))
    a[[k, p]] = a[[p, k]]
    a[k + 1 :, k:] -= np.outer(a[k + 1 :, k] / a[k, k], a[k, k:])
np.save("upper", np.triu(a))
"""
    summary = summary_of(source, "--machine=wse3")
    assert summary["error"] < 1e-4 and summary["fallbacks"] == []


def test_the_cores_suit_work_that_comes_after_the_first_value():
    more = "print(u.sum())\nv = np.ones((64, 64))\nfor _ in range(9): v = v * v + 0.1\n"
    summary = summary_of(SMOOTHING + more + "print(v.sum())\n", "--no-reference")
    assert min(summary["cores"]) > 16


def test_all_of_a_function_that_is_given_arrays_is_timed_and_no_more():
    source = """\
import numpy as np
def kernel(a):
    a = a * 2
    for _ in range(5):
        a = a * a
    return a + 1
print(kernel(np.ones(64) / 3).sum())
"""
    summary = summary_of(source, "--estimate")
    assert summary["flops"] == 7 * 64 and {own["line"] for own in summary["lines"]} == {3, 5, 6}


def test_pythons_min_and_max_need_no_values():
    more = "    u *= min(0.9, max(u[3]), max(u[0, 0], 0.5))\nnp.save('u', u)\n"
    assert summary_of(SMOOTHING + more, "--estimate")["cycles"] > 0
    run(SMOOTHING + more, "--machine=host")
    found = np.load("u.npy")
    launch("-c", "import numpy; numpy.random.seed(0)\n" + SMOOTHING + more)
    np.testing.assert_array_equal(found, np.load("u.npy"))


def test_faults_that_a_script_catches_are_raised_as_in_numpy():
    catching = """\
for attempt in (lambda: u[u > 9].max(), lambda: u / 0, lambda: (u * 1e99).astype("f4")):
    try:
        with np.errstate(divide="raise", over="raise"):
            attempt()
    except (ValueError, FloatingPointError) as error:
        print("caught", type(error).__name__)
"""
    printed = run(SMOOTHING + catching, "--machine=host").stdout
    assert "caught ValueError" in printed and printed.count("caught FloatingPointError") == 2


def test_a_fault_in_a_loop_can_be_suppressed():
    quiet = "    with suppress(ValueError):\n        u += u[u > 9].max()\nprint(u.max() < 9)\n"
    done = run("from contextlib import suppress\n" + SMOOTHING + quiet, "--machine=host")
    assert done.stdout.startswith("True")


def test_the_maximum_of_no_points_in_a_loop_ends_the_run_with_its_line():
    done = run(SMOOTHING + "    u += u[u > 9].max()\nprint(u)", "--machine=host", status=1)
    assert "emu/" not in done.stderr
    assert "has no identity (" in done.stderr and "script.py:5" in done.stderr


def test_the_work_of_other_processes_is_listed():
    pooled = "import multiprocessing as mp\nwith mp.Pool(1) as pool:\n    pool.map(abs, [1])\n"
    (fallback,) = summary_of(SMOOTHING + pooled, "--machine=host")["fallbacks"]
    assert fallback["line"] == 7 and "Other processes" in fallback["what"]


def test_a_scripts_own_help_leaves_no_run_folder():
    done = run("import argparse\nargparse.ArgumentParser().parse_args()\n" + SMOOTHING, "--", "-h")
    assert done.stdout.startswith("usage") and not Path("runs").exists()


@pytest.mark.slow
def test_a_small_solve_takes_no_more_code_than_a_larger_one():
    def code_bytes(size):
        script = f"import numpy as np\nprint(np.linalg.inv(np.eye({size}) + 0.1))\n"
        return summary_of(script, "--machine=wse3", "--estimate")["memory"]["code_bytes"]

    assert code_bytes(8) < 1.25 * code_bytes(16)
