"""No verdict rests on work that was not followed, and ordinary scripts still get theirs."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

import precision
from precision.commands.scripts import Commands, Judging
from precision.profiling.verdicts import NoVerdictError
from support.processes import launch, one_message

PRELUDE = "import functools, math, time, numpy as np, precision; x = np.linspace(1, 2, 20) / 3\n"
LIBRARY = """\
import numpy as np
class Clock:
    def __init__(self): self.total = 0.0
    def run(self, steps):
        for _ in range(steps): self.total += 0.001
def table(n): return np.cumsum(np.full(n, 0.1))
def relax(u): u *= 0.9
def log(u): pass
"""


@pytest.fixture(autouse=True)
def installed_library(monkeypatch):
    Path("site-packages").mkdir()
    Path("site-packages/theirs.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    yield
    sys.modules.pop("theirs", None)


@pytest.fixture
def run(capsys):
    """Run a command on a script whose own lines start at 2, and give its JSON."""

    def run_command(command, source, **options):
        Path("mine.py").write_text(PRELUDE + source)
        if command == "search":
            options = {"tolerance": 1e-2, "force": True} | options
        getattr(Commands([]), command)("mine.py", json=True, **options)
        return json.loads(capsys.readouterr().out)

    return run_command


UNFOLLOWED = {
    "a solve": "import scipy.linalg\ny = scipy.linalg.solve(np.eye(20) * 3, x)",
    "a solve of lists": "pass\ny = np.linalg.solve([[1, 2], [3, 5]], [1, 2])",
    "a printed solve": "pass\nprint(np.linalg.solve(np.diag(x), x)[0])",
    "a partial": "import scipy.fft\ny = functools.partial(scipy.fft.dct, type=2)(x)",
    "a map": "import scipy.fft\ny = list(map(scipy.fft.dct, [x]))",
    "a callback": "import scipy.integrate as i\ny = i.quad(lambda t: t * t, 0, 1)[0]",
    "a vectorized function": "pass\ny = np.vectorize(lambda n: n / 3)(np.arange(4))",
    "a sparse product": "import scipy.sparse as s; m = s.diags(x).tocsr()\ny = (m @ m).toarray()",
    "a masked array": "m = np.ma.masked_invalid(x)\nm *= m",
    "a matrix": "pass\ny = np.asarray(np.matrix(np.diag(x)).I)",
    "boxed floats": "boxed = np.array([0.1, 0.2], object)\ny = (boxed * boxed).astype(float)",
    "a subclass": "f = x.view(type('F', (np.ndarray,), {}))\ny = np.asarray(f * f)",
    "an installed function": "import theirs\ny = theirs.table(20) * x",
    "an installed update": "import theirs\ntheirs.relax(x)",
    "an installed object": "import theirs\nc = theirs.Clock(); c.run(99)\ny = x * c.total",
    "a running sum": "t = 0.0\nfor _ in range(50): t += 0.01\ny = x * t",
    "a sum in a list": "t = [0.0]\nfor _ in range(50): t[0] += 0.01\ny = x * t[0]",
    "a built-in sum": "pass\ny = x * sum(1 / k for k in range(1, 50))",
    "a printed sum": "pass\nprint(sum(1 / k for k in range(1, 500)))",
    "a recurrence": "t = 1.0\nfor _ in range(50): t = math.cos(t)\ny = x * t",
    "an unused sum": "t = 0.0\nfor _ in range(50): t += 0.01",
    "a C function": "import ctypes; libc = ctypes.CDLL(None)\n"
    "libc.memset(ctypes.c_void_p(x.ctypes.data), 0, 8)",
    "a thread": "from concurrent.futures import ThreadPoolExecutor as Pool\n"
    "with Pool(1) as pool: y = pool.submit(np.sqrt, x).result()",
}
SLOW_IMPORTS = {
    "a plotted transform": "import matplotlib.figure as m; axes = m.Figure().subplots()\n"
    "def main(u): print(u.sum()); axes.plot(np.fft.fft(u).real)\nmain(x)",
    "pandas": "import pandas as pd; s = pd.Series(x)\ny = s.rolling(3).mean()",
    "xarray": "import xarray as xr; a = xr.DataArray(x)\ny = np.exp(a).values",
    "numba": "import numba; f = numba.njit(lambda u: u * u)\ny = f(x)",
}


def cases(quick, slow):
    marked = [pytest.param(x, id=name, marks=pytest.mark.slow) for name, x in slow.items()]
    return pytest.mark.parametrize(
        "source", [*(pytest.param(x, id=name) for name, x in quick.items()), *marked]
    )


@cases(UNFOLLOWED, SLOW_IMPORTS)
def test_a_search_names_the_line_that_it_did_not_follow(run, source):
    with pytest.raises(NoVerdictError, match=r"mine\.py:3: .* or put it under"):
        run("search", source)
    assert not Path("policy.toml").exists()


@pytest.mark.parametrize("command", ["sweep", "digits"])
def test_sweeps_and_digits_are_withheld_too(run, command):
    with pytest.raises(NoVerdictError, match=r"mine\.py:3"):
        run(command, UNFOLLOWED["a solve"])


ORDINARY = {
    "set-up": "n = 50; dt = 0.1 / n; r = dt / math.sqrt(2) ** 2\n"
    "for k in range(n): x = x + dt * r * np.sin(x + k * dt)",
    "a printed clock": "t = 0.0\nfor _ in range(20): x = x * 0.99; t += 0.1; print(f'{t:.1f}')\n"
    "print('done at', t, x.mean())",
    "a clock in a function": "def main(u):\n t = 0.0\n for _ in range(20): u = u * 0.99; t += 0.1\n"
    " print(t); np.save('u.npy', u)\nmain(x)",
    "timing": "start = time.perf_counter(); y = x * x\n"
    "print(f'{y.sum():.3f} in {time.perf_counter() - start:.6f} s', time.time())",
    "other timings": "import datetime, timeit; now = datetime.datetime.now; start = now()\n"
    "print(timeit.timeit(lambda: 1, number=9), np.median([time.time(), time.time()]))\n"
    "y = x * x; print((now() - start).total_seconds(), now())",
    "timings in a function": "from datetime import datetime\ndef main(u):\n"
    " day, tick = datetime.now(), time.perf_counter_ns(); print((u * u).sum(), np.median(u))\n"
    " print((datetime.now() - day).total_seconds(), (time.perf_counter_ns() - tick) / 1e9)\n"
    "main(x)",
    "a logged residual": "def main(u):\n y = u * 0.1; print(y.sum()); log = open('log', 'w')\n"
    " log.write(f'{abs(y / 0.1 - u).max()}'); log.close()\nmain(x)",
    "counts and lists": "y = x * np.mean(x > 0.5) * np.sqrt([2.0]); d = {'n': 0}; d['n'] += 1",
    "an exact result": "def double(u): return 2 * u\nx = np.arange(4.0); y = double(x)",
    "a residual": "y = x * 3; print(abs(y / 3 - x).max(), round(y[0], 2), np.round(y, 3))",
    "files": "np.savetxt('x.txt', x); y = np.loadtxt('x.txt') * 2",
    "a logger": "import theirs\ntheirs.log(x); y = x * x",
    "seeded noise": "rng = np.random.default_rng(0); y = rng.permutation(x) + rng.normal(size=20)",
    "a declared solve": "with precision.region('wide', 'f64'): y = np.linalg.solve(np.diag(x), x)",
}
PLOTTING = {
    "a histogram": "import matplotlib.figure as m\naxes = m.Figure().subplots(); y = x * x\n"
    "counts, edges, _ = axes.hist(y); limits = axes.set_xlim(0, y.max())",
    "plotting": "import matplotlib.figure as m\naxes = m.Figure().subplots(); axes.hist(x)\n"
    "axes.plot(abs(np.fft.rfft(x))); y = x * x; axes.figure.savefig('x.png')",
    "netCDF": "import netCDF4; t = 0.0\nwith netCDF4.Dataset('x.nc', 'w') as file:\n"
    " file.createDimension('t', 20); times = file.createVariable('t', 'f8', ('t',))\n"
    " for k in range(20): x = x * 0.99; t += 0.1; times[k] = t",
    "a table": "import pandas as pd\ny = pd.DataFrame({'x': x})['x'].to_numpy() * 2\n"
    "pd.DataFrame({'y': y}).to_csv('y.csv')",
}


@cases(ORDINARY, PLOTTING)
def test_an_ordinary_script_gets_its_verdict(run, source):
    found = run("search", source, formats=("f32", "f64"))
    assert set(found["formats"].values()) == {"f32"} and found["error"] < 1e-5


@pytest.mark.parametrize("name", ["set-up", "timing", "files", "seeded noise", "a residual"])
def test_set_up_timing_and_files_are_no_escapes(run, name):
    assert run("profile", ORDINARY[name] + "\nnp.dot(x[:0], x[:0])", mode="op")["escapes"] == []


def test_the_ways_out_lead_to_verdicts(run):
    narrow = {"formats": ("bf16", "f32")}
    found = run("search", UNFOLLOWED["a running sum"], judging=Judging(floats=True), **narrow)
    assert found["formats"]["mine.py:3"] == "f32"
    source = "import scipy.interpolate as i\ny = x * x; i.CubicSpline(x, y)(1.0); np.fft.fft(y)"
    found = run("search", source, judging=Judging(result=("y",)), **narrow)
    assert [escape["line"] for escape in found["escapes"]] == [3, 3, 3]


@pytest.mark.parametrize(
    "keeping",
    [
        "out = {'a': [VALUE]}",
        "class Out: pass\nout = Out(); out.a = VALUE",
        "print(f'{VALUE:.0f}')",
        "print('%d%% %.0f' % (5, VALUE))",
        "np.save('out.npy', VALUE)",
        "import h5py\nwith h5py.File('out.h5', 'w') as file: file['a'] = VALUE",
    ],
)
def test_a_result_is_judged_wherever_it_is_kept(run, keeping):
    source = keeping.replace("VALUE", "((x + 1e7) - 1e7).max()")
    assert "f64" in run("search", source, formats=("f32", "f64"))["formats"].values()


@pytest.mark.parametrize(
    "keeping",
    [
        "with open('out', 'w') as file: file.write(f'{y.max():.0f}')",
        "with open('out', 'w') as file: [print(v, file=file) for v in y]",
        "with open('out', 'w') as file: csv.writer(file).writerows(zip(x, y))",
        "with open('out', 'w') as file: json.dump({'y': y.tolist()}, file)",
        "with open('out', 'wb') as file: pickle.dump(y, file)",
        "y.tofile('out')",
        "logging.info('largest %.0f', y.max())",
        pytest.param("import pandas; pandas.Series(y).to_csv('out')", marks=pytest.mark.slow),
        pytest.param(
            "import matplotlib.figure as m; m.Figure().subplots().plot(y)", marks=pytest.mark.slow
        ),
    ],
)
def test_a_result_that_is_only_written_or_plotted_is_judged(run, keeping):
    source = "import csv, json, logging, pickle\ndef main():\n y = (x + 1e7) - 1e7\n"
    found = run("search", f"{source} print(x.sum())\n {keeping}\nmain()", formats=("f32", "f64"))
    assert found["formats"]["mine.py:4"] == "f64"


@pytest.mark.parametrize(
    "source",
    [
        "b = 1e4\nroot = math.sqrt(b * b - 4) - b\ny = x * root",
        "b = 1e4\nprint(math.sqrt(b * b - 4) - b)",
        "t = 1e7\nwhile t < 1e7 + 0.3: t += 0.02; x = x * 0.99",
        "pass\nfor k in range(15): x = x + np.sin(1e7 + k * 0.1)",
    ],
)
def test_a_little_work_on_pythons_floats_is_followed_if_it_matters(run, source):
    found = run("search", source, formats=("f32", "f64"))
    assert found["floats"] and found["formats"]["mine.py:3"] == "f64" and not found["escapes"]


def test_a_function_with_a_clock_and_a_forcing_gets_its_verdict():
    def forced(u):
        t = 0.0
        while t < 0.95:
            u, t = u + 0.1 * np.cos(t), t + 0.1
        return u

    found = precision.search(forced, np.ones(3), tolerance=1e-4, formats=["f16", "f32"])
    assert found.floats and "f32" in found.formats.values() and 0 < found.error < 1e-4


def test_a_printed_clock_alone_is_no_result(run):
    source = (
        "def main(u):\n t = 0.0\n for _ in range(20): u = u * 0.9; t += 0.1\n print(t)\nmain(x)"
    )
    with pytest.raises(NoVerdictError):
        run("search", source)


def test_a_guessed_result_that_most_of_the_work_misses_is_refused(run):
    source = "for k in range(9):\n print(((x + 1e7) - 1e7).max())"
    with pytest.raises(NoVerdictError, match=r"most of the arithmetic, as at mine\.py:3"):
        run("search", source)
    assert run("search", source, judging=Judging(result=("x",)))["error"] < 1e-2


def test_the_state_of_a_loop_is_judged_beside_what_a_function_makes_of_it(run):
    source = "def mass(u): return u.sum()\nfor _ in range(3): y = (x + 1e7) - 1e7; print(mass(x))"
    assert run("search", source, formats=("f32", "f64"))["formats"]["mine.py:3"] == "f64"


def test_a_text_that_the_script_executes_is_followed(run):
    lines = run("profile", "exec('y = np.full(3, 300.0) ** 2')")["lines"]
    assert lines[0]["overflows"] == 3


def test_a_result_that_does_not_respond_to_rounding_is_refused(run):
    with pytest.raises(NoVerdictError, match="does not respond to rounding"):
        run("search", "def main(u):\n u = u * u\n print('dt', 0.1 / 3)\nmain(x)")
    with pytest.raises(NoVerdictError, match="does not respond to rounding"):
        precision.search(lambda u: (u / 3).size, np.ones(3), tolerance=1)


@dataclass
class Answer:
    values: np.ndarray


def test_functions_are_held_to_the_same():
    x = np.linspace(1, 2, 5)
    with pytest.raises(NoVerdictError, match=r"scipy\.linalg\.solve"):
        precision.sweep(lambda u: scipy.linalg.solve(np.diag(u), u), x)
    found = precision.search(
        lambda u: Answer((u + 1e7) - 1e7), x, tolerance=1e-2, formats=["f32", "f64"]
    )
    assert set(found.formats.values()) == {"f64"}
    profile = precision.profile(lambda u: np.fft.fft(u * u), x)
    assert "%" not in str(profile)


def test_a_module_is_followed_as_it_is_imported_in_every_run(run):
    Path("tables.py").write_text("import numpy as np\ntable = np.full(3, 300.0) ** 2 / 1e4")
    for _ in range(2):
        worst = run("profile", "from tables import table")["lines"][0]
        assert (Path(worst["file"]).name, worst["overflows"]) == ("tables.py", 3)


def test_writes_through_other_array_types_reach_the_shadows(run):
    source = (
        "class Field(np.ndarray): pass\na, b, c = np.zeros((3, 20))\na.view(Field)[:] = x\n"
        "f = b.view(Field); f += x\nnp.ma.masked_array(c)[:] = x\ny = a * 3 + b * 3 + c * 3"
    )
    assert max(line["error"] for line in run("profile", source, format="f32")["lines"]) < 1e-6


@pytest.mark.slow
def test_numba_compiles_the_scripts_own_functions(run):
    source = (
        "import numba\n@numba.njit\ndef square(v): return v * v * x[0]\n"
        "@numba.njit('void(f8[:])')\ndef update(u):\n for n in range(20): u[n] += square(u[n])\n"
        "@numba.vectorize\ndef half(v): return v / 2\ny = x.copy(); update(y)\nz = half(y)"
    )
    assert [escape["line"] for escape in run("profile", source)["escapes"]] == [10, 11]


ON_A_DEVICE = "import emu; d = emu.Device('host', format='f32'); x = (d.array(x) / 3).gather()\n"


@pytest.mark.parametrize("start", ["", pytest.param(ON_A_DEVICE, marks=pytest.mark.slow)])
@pytest.mark.parametrize("command", ["profile", "search", "sweep", "digits"])
def test_trials_leave_the_files_of_the_real_run(run, command, start):
    files = {Path(name): b"the real run" for name in ("x.npy", "log.txt", "old.txt")}
    for path, content in files.items():
        path.write_bytes(content)
    source = (
        "import os; np.save('x.npy', x); os.remove('old.txt'); np.save('new.npy', x)\n"
        "with open('log.txt', 'a') as log: log.write('more')"
    )
    few = {"sweep": {"bits": (24,)}, "digits": {"samples": 2}}.get(command, {})
    run(command, start + source, **few)
    assert {path: path.read_bytes() for path in files} == files and not Path("new.npy").exists()


@pytest.mark.slow
def test_the_ranks_of_a_script_are_merged_and_one_that_fails_stops_all():
    start = PRELUDE + "from mpi4py import MPI; world = MPI.COMM_WORLD\n"
    Path("mine.py").write_text(
        start + "if world.rank: x = np.fft.ifft(x * 1e4 * 1e4)\nMPI.Finalize()"
    )
    arguments = "-m", "precision", "profile", "mine.py"
    profile = json.loads(launch(*arguments, "--json", ranks=2).stdout)
    found = [(line["line"], line["operations"], line["overflows"]) for line in profile["lines"]]
    assert found == [(3, 40, 20), (1, 40, 0)] and profile["escapes"][0]["line"] == 3
    Path("mine.py").write_text(start + "assert world.rank == 0\nworld.Barrier()")
    assert "failed on rank 1" in launch(*arguments, ranks=2, status=1).stderr


@pytest.mark.slow
def test_a_withheld_verdict_is_one_message_with_status_2():
    Path("mine.py").write_text(PRELUDE + UNFOLLOWED["a running sum"])
    done = launch("-m", "precision", "search", "mine.py", "--tolerance", "0.01", status=2)
    assert "--floats" in one_message(done)
