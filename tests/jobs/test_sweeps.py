import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

import emu
from emu.report.pages import write_report
from jobs.freshness import named_files
from jobs.sweep import sweep
from jobs.sweep_files import as_flags, read_sweep, ready_sweeps
from jobs.trials import fewest
from support.applications import application, saved
from support.processes import launch
from waferio.hdf5_links import linked_files
from waferio.studies import Point, Study
from waferio.study_tables import write_study

FFT = 'run = "fft"\n[options]\ncores = [2, 2]\nshape = "32x32"\n[vary]\n'
SCRIPT = """
import emu
device = emu.Device.from_args()
if device.options.seed == 1:
    raise KeyError("mine")
x = device.random((16, 16)) + 1000
total = device.sum(x * x).item()
"""


def rows(folder):
    with Path(folder, "table.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_sweep_records_what_does_not_fit_and_redoes_nothing():
    Path("s.toml").write_text(FFT + "set.sram_bytes = [6000, 49152]")
    sweep("s.toml")
    small, large = rows("runs/s")
    direct = application("fft", "--cores 2x2 --shape 32x32")
    assert (small["status"], small["cycles"]) == ("does not fit", "") and "6,000" in small[
        "message"
    ]
    assert (int(large["cycles"]), float(large["error"])) == (direct.cycles, direct.error)

    logs = {each: each.stat().st_mtime_ns for each in Path("runs/s").rglob("log.txt")}
    Path("s.toml").write_text(FFT + "set.sram_bytes = [6000, 40000, 49152]")
    sweep("s.toml")
    assert len(logs) == 2 and all(each.stat().st_mtime_ns == time for each, time in logs.items())
    with xarray.open_dataset("runs/s/table.nc") as table:
        assert table.seconds.sel({"set.sram_bytes": 49152}) == direct.seconds
        assert table.cycles.isnull().values.tolist() == [True, False, False]
        assert table.joules.units == "J"


@pytest.mark.slow
def test_a_scripts_failure_is_recorded_and_an_edit_runs_it_again():
    Path("mine.py").write_text(SCRIPT)
    Path("s.toml").write_text('run = "mine.py"\n[vary]\nseed = [0, 1]')
    with pytest.raises(SystemExit, match="1 of the points failed"):
        sweep("s.toml")
    assert [(x["status"], x["message"]) for x in rows("runs/s")] == [
        ("done", ""),
        ("failed", "KeyError: 'mine'"),
    ]
    Path("mine.py").write_text(SCRIPT + "\n")
    with pytest.raises(SystemExit):
        sweep("s.toml", collect=True)
    assert rows("runs/s")[0]["status"] == "done"
    sweep("s.toml", array=True)
    assert {each["status"] for each in rows("runs/s")} == {"not run"}


READER = """
import glob, os, emu, h5py, numpy as np
from helpers import factor
device = emu.Device.from_args()
with h5py.File("data.h5") as file:
    scale = factor + file["x"][()] + len(glob.glob("parts/*")) + os.path.exists("extra")
np.save("result.npy", [device.options.seed])
device.finish({"total": device.sum(device.full((4, 4), float(scale)))})
"""


def rewrite(name, old, new):
    """An edit that keeps the file's size and time."""
    status = Path(name).stat()
    Path(name).write_bytes(Path(name).read_bytes().replace(old, new))
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.slow
def test_a_sweep_notices_all_that_a_script_reads_and_keeps_what_it_writes(monkeypatch):
    Path("parts").mkdir()
    Path("mine.py").write_text(READER)
    Path("helpers.py").write_text("factor = 1")
    Path("result.npy").write_text("the real run's")
    with h5py.File("data.h5", "w") as file:
        file["x"] = 0.25
    Path("s.toml").write_text('run = "mine.py"\n[options]\nmachine = "host"\n[vary]\nseed = [3, 4]')
    changes = {
        1.25: lambda: None,
        2.25: lambda: rewrite("helpers.py", b"1", b"2"),
        2.5: lambda: rewrite("data.h5", np.float64(0.25).tobytes(), np.float64(0.5).tobytes()),
        3.5: Path("parts/new").touch,
        4.5: Path("extra").touch,
    }
    for scale, change in changes.items():
        change()
        sweep("s.toml")
        assert [float(row["result.total"]) for row in rows("runs/s")] == [16 * scale] * 2
    kept = [np.load(f"runs/s/{row['folder']}/script-files/result.npy") for row in rows("runs/s")]
    assert kept == [3, 4] and Path("result.npy").read_text() == "the real run's"

    Path("unrelated.txt").touch()
    sweep("s.toml", array=True)
    assert {row["status"] for row in rows("runs/s")} == {"done"}
    monkeypatch.setattr("jobs.freshness.own_digest", lambda: "another version")
    sweep("s.toml", array=True)
    assert {row["status"] for row in rows("runs/s")} == {"not run"}


INDIRECT = """
import ctypes, os, emu, h5py
device = emu.Device.from_args()
total = h5py.File("top.h5")["t"][()] + float(os.getenv("AMPLITUDE", 0)) + ctypes.CDLL("./k.so").k()
device.finish({"total": device.full((1,), float(total)).item()})
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_sweep_notices_links_libraries_and_variables(monkeypatch):
    def store(value):
        with h5py.File("data.h5", "w") as file:
            file["x"] = value

    def build(name, code, *more):
        command = ["cc", "-shared", "-fPIC", "-o", name, "-xc", "-", "-xnone", *more]
        subprocess.run(command, input=code, text=True, check=True)

    store(1)
    with h5py.File("top.h5", "w") as file:
        file["t"] = h5py.ExternalLink("data.h5", "x")
    build("inner.so", "int inner() { return 0; }")
    build("k.so", "int inner(); int k() { return inner(); }", "./inner.so")
    Path("mine.py").write_text(INDIRECT)
    Path("s.toml").write_text('run = "mine.py"\n[options]\nmachine = "host"')
    changes = {
        1: lambda: None,
        2: lambda: store(2),
        12: lambda: build("inner.so", "int inner() { return 10; }"),
        4333: lambda: monkeypatch.setenv("AMPLITUDE", "4321.0"),
    }
    for total, change in changes.items():
        change()
        sweep("s.toml")
        assert float(rows("runs/s")[0]["result.total"]) == total
    assert "4321.0" not in Path("runs/s", rows("runs/s")[0]["folder"], "outcome.json").read_text()
    monkeypatch.setenv("UNREAD", "1")
    sweep("s.toml", array=True)
    assert rows("runs/s")[0]["status"] == "done"


def test_hdf5_files_are_followed_to_all_that_they_draw_on():
    Path("sub").mkdir()
    layout = h5py.VirtualLayout((2,), "f8")
    layout[:] = h5py.VirtualSource("part.h5", "x", (2,))
    with h5py.File("top.h5", "w") as top, h5py.File("sub/next.h5", "w") as following:
        top["group/link"] = h5py.ExternalLink("sub/next.h5", "/")
        following["back"] = h5py.ExternalLink("../top.h5", "/")
        following.create_virtual_dataset("virtual", layout)
        following.create_dataset("raw", (2,), "f8", external=[("x.raw", 0, 16)])
    wanted = {Path(name).absolute() for name in ("sub/next.h5", "sub/part.h5", "x.raw")}
    assert wanted <= linked_files(Path("top.h5"))


NEWTON = """
import numpy as np, emu
device = emu.Device.from_args()
x = device.array(np.linspace(1, 2, 16))
residual = emu.kernel(lambda y, x: abs(y * y - x))
is_close = lambda y: device.max(residual(y, x)) < 1e-6
np.mean(device.repeat(8, lambda step, y: (y + x / y) / 2, x, until=is_close))
"""


@pytest.mark.slow
def test_a_point_that_did_not_converge_wins_nothing(capsys):
    Path("mine.py").write_text(NEWTON)
    Path("s.toml").write_text('run = "mine.py"\n[vary]\nformat = ["f16", "f32"]')
    sweep("s.toml")
    found = [(row["unconverged"], row["fallbacks"], row["pareto"]) for row in rows("runs/s")]
    assert found == [("mine.py:7", "mine.py:7", "0"), ("", "mine.py:7", "1")]
    printed = capsys.readouterr().out
    (fastest,) = (line for line in printed.splitlines() if line.startswith("Fastest"))
    assert fastest.endswith("(f32; untimed work on the host at mine.py:7)")
    for text in (printed, write_report([Path("runs/s")]).read_text()):
        assert "did not converge at mine.py:7" in text


@pytest.mark.slow
def test_a_sweep_on_two_ranks_notices_the_files_of_a_config_file():
    np.save("in.npy", np.ones((4, 4)))
    Path("k.py").write_text("import emu\n@emu.kernel\ndef step(t):\n    return t * 2")
    Path("c.toml").write_text('kernel = "k.py:step"\ninput = ["t=in.npy"]\nmachine = "host"')
    Path("mine.py").write_text(
        "import runpy, sys  # from_args\nsys.argv.append('--config=c.toml')\n"
        "runpy.run_module('apps.stencil', run_name='__main__')"
    )
    Path("s.toml").write_text('run = "mine.py"\nranks = 2\n[vary]\nsteps = [1]')
    changes = {
        2: lambda: None,
        3: lambda: rewrite("k.py", b"2", b"3"),
        -3: lambda: np.save("in.npy", -np.ones((4, 4))),
    }
    for value, change in changes.items():
        change()
        sweep("s.toml")
        assert (saved(f"runs/s/{rows('runs/s')[0]['folder']}") == value).all()


@pytest.mark.parametrize("flag", ["t=a,b.npy", "t=a,b.npy:x", "a,b.npy:f", "=,k=c.npy"])
def test_files_are_found_in_any_spelling(flag):
    for name in ("a,b.npy", "c.npy"):
        Path(name).touch()
    found = {path.name for path in named_files([f"--input={flag}"], Path.cwd())}
    assert found == {"c.npy" if "c.npy" in flag else "a,b.npy"}


@pytest.mark.parametrize("name", ["table.csv", "report.html", "run.toml", "study.json"])
def test_a_sweep_refuses_an_occupied_folder_unless_forced(name):
    Path("s.toml").write_text(FFT + "seed = [1]")
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    other = Study(title="s", points=[Point(options={}, status="done", folder="x")], source="o.toml")
    Path("mine", name).write_text(text := other.model_dump_json())
    with pytest.raises(emu.WaferbenchError, match=f"already holds {name}.*--force"):
        sweep("s.toml", out=Path("mine"), array=True)
    assert Path("mine", name).read_text() == text
    sweep("s.toml", out=Path("mine"), array=True, force=True)
    assert rows("mine")[0]["seed"] == "1" and Path("mine/notes.txt").exists()
    assert not Path("mine/report.html").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('run = "fft"\n[vray]', "Did you mean 'vary'"),
        ('run = "ftt"', "Did you mean 'fft'"),
        (FFT + "fromat = ['f16']", "Did you mean 'format'"),
        (FFT + "sram_byte = [1]", "Did you mean 'set.sram_bytes'"),
        (FFT + "machine = ['wse4']", "Unknown machine"),
        (FFT + "seed = 3", "needs a list"),
        (FFT + "shape = ['8']", "both under"),
        (FFT + f"seed = {list(range(101))}\nblock = {list(range(100))}", "10,100 points"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(text, message):
    Path("s.toml").write_text(text)
    with pytest.raises(emu.WaferbenchError, match=message):
        sweep("s.toml")
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ready_sweeps())
def test_a_ready_sweep_is_read(name):
    orders = [tuple(each.order.arguments) for each in read_sweep(name).points]
    assert len(set(orders)) == len(orders) >= 10


def test_options_as_flags():
    settings = {"no_reference": True, "estimate": False, "shape": [4, 8], "cut": ["a", "b"]}
    expected = "--cut=a --cut=b --no-estimate --no-reference --shape=4,8"
    assert " ".join(as_flags(settings)) == expected


def test_text_stays_text_in_the_tables():
    texts = ["=1+1", "@x", " -y", 'a,"b"\nc', "<script>"]
    points = [Point(options={"status": x, "n": -1}, status="done", folder=x) for x in texts]
    write_study(Path(), Study(title="t", points=points, dimensions={"status": texts}))
    assert [each["option.status"] for each in rows(".")] == ["'=1+1", "'@x", "' -y", *texts[3:]]
    assert rows(".")[0]["n"] == "-1"
    with xarray.open_dataset("table.nc") as table:
        assert table["option.status"].values.tolist() == texts


@given(st.lists(st.tuples(*[st.integers(1, 4)] * 3), min_size=1, max_size=12))
def test_the_pareto_front_by_its_definition(costs):
    points = [
        Point(options={}, status="done", folder="", seconds=a, joules=b, error=c)
        for a, b, c in costs
    ]
    beaten = [any(x != y and all(map(int.__le__, y, x)) for y in costs) for x in costs]
    assert Study(title="", points=points).pareto() == [not each for each in beaten]


@given(st.integers(2, 70), st.integers(2, 64))
def test_the_search_for_the_fewest_chips(needed, most):
    assert fewest(lambda chips: chips >= needed, most) == (needed if needed <= most else None)


def compared(*arguments):
    return json.loads(launch("-m", "jobs", "compare", "--json", *arguments).stdout)


@pytest.mark.slow
def test_a_comparison_of_a_script_shares_one_reference():
    Path("mine.py").write_text(SCRIPT)
    study = compared("mine.py", "--tolerance=1e-5", "--machines=wse2", "--formats=bf16,f16,f32")
    found = {x["options"]["format"]: x for x in study["points"]}
    assert next(iter(found)) == "f32" and 0 < found["f32"]["error"] < 1e-5 < found["bf16"]["error"]
    assert found["f16"]["status"] == "non-finite" and "only single numbers" in study["notes"][0]
    orders = [each.read_text() for each in Path("runs").rglob("order.json")]
    assert sum("--machine=host" in each for each in orders) == 1


@pytest.mark.slow
def test_a_large_problem_gets_more_chips_and_a_stand_in():
    Path("small.toml").write_text(
        'based_on = "wse2"\nname = "small"\n[parameters]\n'
        'fabric_columns = { value = 11, unit = "cores", status = "assumed", source = "" }\n'
        'fabric_rows = { value = 6, unit = "cores", status = "assumed", source = "" }'
    )
    flags = ["--shape=512x512", "--steps=4"]
    chosen = ["--machines=small.toml", "--formats=f32", "--most-flops=2e6"]
    study = compared("stencil", "--tolerance=1e-5", *chosen, "--", *flags)
    (point,), flags = study["points"], " ".join([*flags, "--machine=small.toml --estimate"])
    assert "stand-in run (--shape=256x256)" in study["notes"][0]
    assert point["cycles"] == application("stencil", f"{flags} --chips {point['chips']}").cycles
    with pytest.raises(emu.DoesNotFitError):
        application("stencil", f"{flags} --chips {point['chips'] - 1}")
    own = application("stencil", "--shape=256x256 --steps=4 --machine=host --format=f32")
    assert point["error"] == pytest.approx(own.error)
