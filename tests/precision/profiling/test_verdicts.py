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
from waferio.errors import WaferbenchError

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
        getattr(Commands([]), command)(("mine.py",), json=True, **options)
        return json.loads(capsys.readouterr().out)

    return run_command


UNFOLLOWED = {
    "eigenvalues": "import scipy.linalg\ny = scipy.linalg.eigvalsh(np.diag(x))",
    "eigenvalues of lists": "pass\ny = np.linalg.eigvalsh([[1, 2], [2, 5]])",
    "a printed call": "pass\nprint(np.linalg.eigvalsh(np.diag(x))[0])",
    "a partial": "import scipy.fft\ny = functools.partial(scipy.fft.fht, dln=1, mu=0)(x)",
    "a map": "import scipy.linalg\ny = list(map(scipy.linalg.expm, [np.diag(x)]))",
    "a sparse power": "import scipy.sparse as s; m = s.diags(x).tocsr()\ny = (m**2).toarray()",
    "boxed floats": "boxed = np.array([0.1, 0.2], object)\ny = (boxed * boxed).astype(float)",
    "an installed function": "import theirs\ny = theirs.table(20) * x",
    "an installed update": "import theirs\ntheirs.relax(x)",
    "an installed object": "import theirs\nc = theirs.Clock(); c.run(99)\ny = x * c.total",
    "complex numbers": "z = 0j\nfor _ in range(50): z = z * z + 0.1j\ny = x * z",
    "a C function": "import ctypes; libc = ctypes.CDLL(None)\n"
    "libc.memset(ctypes.c_void_p(x.ctypes.data), 0, 8)",
    "a thread": "from concurrent.futures import ThreadPoolExecutor as Pool\n"
    "with Pool(1) as pool: y = pool.submit(np.sqrt, x).result()",
}
SLOW_IMPORTS = {
    "a plotted call": "import matplotlib.figure as m; axes = m.Figure().subplots()\n"
    "def main(u): print(u.sum()); axes.plot(np.linalg.eigvalsh(np.diag(u)))\nmain(x)",
    "pandas": "import pandas as pd; s = pd.Series(x)\ny = s.ewm(3).mean()",
    "xarray": "import xarray as xr; a = xr.DataArray(x)\ny = xr.apply_ufunc(np.i0, a)",
}
# Line 3 of each needs f64.
FOLLOWED = {
    "a solve": "import scipy.linalg as s\ny = s.solve([[1, 1], [1, 1 + 1e-7]], x[:2])",
    "a transform": "pass\ny = np.fft.irfft(np.fft.rfft(x + 1e7) * (np.arange(11) > 0))",
    "a callback": "import scipy.integrate as i\ny = i.quad(lambda t: t + 1e9 - 1e9, 0, 1)[0] * x",
    "a vectorized function": "pass\ny = np.vectorize(lambda v: v + 1e7 - 1e7)(x)",
    "a sparse product": "import scipy.sparse as s\ny = s.csr_array([[1.0, -1]]) @ (x[:2] + 1e7)",
    "a masked array": "m = np.ma.masked_invalid(x)\nm += 1e7; m -= 1e7",
    "a matrix": "m = np.matrix([[1, 1], [1, 1 + 1e-7]])\ny = m.I",
    "a subclass": "f = x.view(type('F', (np.ndarray,), {}))\ny = f + 1e7 - 1e7",
    "a running sum": "t = 1e7\nfor _ in range(50): t += 0.01\ny = x * (t - 1e7)",
    "a sum in a list": "t = [1e7]\nfor _ in range(50): t[0] += 0.01\ny = x * (t[0] - 1e7)",
    "a printed sum": "pass\nprint(sum((1 / k for k in range(1, 500)), 1e9) - 1e9)",
    "a recurrence": "t = 0.1\nfor _ in range(30): t = 4 * t * (1 - t)\ny = x * t",
}
FOLLOWED_SLOWLY = {
    "pandas": "import pandas as pd; s = pd.Series(x)\ny = (s + 1e7).rolling(3).mean() - 1e7",
    "xarray": "import xarray as xr; a = xr.Dataset({'x': ('n', x)})\ny = (a + 1e7).diff('n')",
    "numba": "import numba\nf = numba.njit(lambda u: u + 1e7 - 1e7)\ny = f(x)",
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


@cases(FOLLOWED, FOLLOWED_SLOWLY)
def test_a_search_keeps_wide_the_work_that_needs_it(run, source):
    formats = run("search", source, formats=("f32", "f64"))["formats"]
    assert formats["mine.py:3"] == "f64"


def test_a_named_package_is_followed_like_the_script(run):
    source = "import theirs\nc = theirs.Clock(); c.run(300)\ny = theirs.table(20) * c.total"
    found = run("search", source, judging=Judging(follow=("theirs",)))
    assert found["formats"]["theirs.py:5"] != "bf16" and not found["escapes"]
    import theirs

    profile = precision.profile(lambda: theirs.table(5000)[-1], follow="theirs")
    assert profile.result == np.cumsum(np.full(5000, 0.1, "f2"))[-1] and not profile.escapes
    for name, message in [("thiers", "No package"), ("numpy", "Leave it out"), ("a b", "No pack")]:
        with pytest.raises(WaferbenchError, match=message):
            run("profile", source, follow=(name,))


NAMED = """\
import h5py
class Model:
    def run(self):
        self.good = good = x * 3
        self.bad = bad = x + 1e7 - 1e7
        return {"good": good, "bad": bad}
def main():
    model = Model(); good = model.run()
    np.save("good.npy", model.good); np.savetxt("bad.csv", np.c_[x * 1e9, model.bad], delimiter=",")
    with h5py.File("both.h5", "w") as file: file.update(good)
    with open("bad.log", "w") as log:
        log.write(f"step 1 took {time.time()} s: max = {model.bad.max()}")
main()
"""


@pytest.mark.parametrize(
    ("name", "format"),
    [
        *((x, "f32") for x in ("run.good", "main.model.good", "good.npy", "both.h5:good")),
        *((x, "f64") for x in ("bad", "Model.run.bad[1:]", "main.good['bad']", "model")),
        *((x, "f64") for x in ("bad.csv", "both.h5", "bad.log")),
    ],
)
def test_a_result_may_be_a_local_an_attribute_or_a_file(run, name, format):
    found = run("search", NAMED, formats=("f32", "f64"), judging=Judging(result=(name,)))
    assert found["formats"]["mine.py:6"] == format


@pytest.mark.parametrize(("name", "message"), [("good", "main.good"), ("none.npy", "FILE:VAR")])
def test_a_result_that_is_missing_or_ambiguous_is_explained(run, name, message):
    with pytest.raises(WaferbenchError, match=message):
        run("search", NAMED, judging=Judging(result=(name,)))


def test_a_profile_follows_work_on_pythons_floats_but_no_clock_of_a_while_loop(run):
    source = (
        "total = t = 0.0; r = float(300)\nfor _ in range(6000): total += 0.0005\n"
        "y = x * (r * r / 1e4)\nwhile t < 3: t += 0.0005\nassert total == 2"
    )
    profile = run("profile", source, mode="shadow")
    lines = {line["line"]: line for line in profile["lines"]}
    assert lines[3]["absorptions"] > 1000 and lines[4]["overflows"]
    assert [escape["line"] for escape in profile["escapes"]] == [5]


@pytest.mark.parametrize("command", ["sweep", "digits"])
def test_sweeps_and_digits_are_withheld_too(run, command):
    with pytest.raises(NoVerdictError, match=r"mine\.py:3"):
        run(command, UNFOLLOWED["eigenvalues"])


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
    found = run(
        "search",
        "t = 0.0\nfor _ in range(50): t += 0.01\ny = x * t",
        judging=Judging(floats=True),
        **narrow,
    )
    assert found["formats"]["mine.py:3"] == "f32"
    source = "import scipy.interpolate as i\ny = x * x; i.CubicSpline(x, y)(1.0); np.roots(y)"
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
    with pytest.raises(NoVerdictError, match=r"scipy\.linalg\.expm"):
        precision.sweep(lambda u: scipy.linalg.expm(np.diag(u)), x)
    found = precision.search(
        lambda u: Answer((u + 1e7) - 1e7), x, tolerance=1e-2, formats=["f32", "f64"]
    )
    assert set(found.formats.values()) == {"f64"}
    profile = precision.profile(lambda u: np.roots(u * u), x)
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
def test_numba_functions_are_followed_or_else_compiled_in_a_wide_region(run):
    source = (
        "import numba\n@numba.njit\ndef square(v): return v * v * numba.float64(3)\n"
        "@numba.njit('void(f8[:])', parallel=False)\ndef update(u):\n"
        " for n in numba.prange(20): u[n] += square(u[n]) + np.zeros(1, numba.float64)[0]\n"
        "@numba.vectorize\ndef third(v): return v / 3\ny = x.copy(); update(y); z = third(y)\n"
        "with precision.region('wide', 'f64'): update(y); third(y)\n"
        "h = np.float16(np.asarray(x).tolist()[0]); assert z[0] == (h + h * h * 3) / 3"
    )
    profile = run("profile", source)
    counts = {line["line"]: line["operations"] for line in profile["lines"]}
    assert [counts[line] for line in (4, 7, 9)] == [40, 40, 20]
    assert [escape["line"] for escape in profile["escapes"]] == [11, 11]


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
    Path("mine.py").write_text(start + "if world.rank: x = np.i0(x * 1e4 * 1e4)\nMPI.Finalize()")
    arguments = "-m", "precision", "profile", "mine.py"
    profile = json.loads(launch(*arguments, "--json", ranks=2).stdout)
    found = [(line["line"], line["operations"], line["overflows"]) for line in profile["lines"]]
    assert found == [(3, 40, 20), (1, 40, 0)] and profile["escapes"][0]["line"] == 3
    Path("mine.py").write_text(start + "assert world.rank == 0\nworld.Barrier()")
    assert "failed on rank 1" in launch(*arguments, ranks=2, status=1).stderr


@pytest.mark.slow
def test_a_withheld_verdict_is_one_message_with_status_2():
    Path("mine.py").write_text(
        PRELUDE
        + "import sys; sys.path.append('site-packages')\n"
        + UNFOLLOWED["an installed function"]
    )
    done = launch("-m", "precision", "search", "mine.py", "--tolerance", "0.01", status=2)
    assert "--follow theirs" in one_message(done)


def test_an_unknown_result_of_a_script_without_globals_says_how_to_name_one(run):
    with pytest.raises(WaferbenchError, match=r"'u\.cvs'\. A local is named"):
        run("search", "print((x * x)[0]); del x", judging=Judging(result=("u.cvs",)))
