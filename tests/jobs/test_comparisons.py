import json
from pathlib import Path

import pytest

from support.processes import launch, one_message

HEAD = """
import numpy as np, emu
open("log.txt", "a").write("began")
class Options(emu.Options):
    n: int = 16
    rounds: int = 1
options = Options.from_args()
device = emu.Device.from_options(options)
smooth = emu.kernel(lambda u: 0.5 * (u[-1, 0] + u[0, 1]))
u = smooth(device.random((options.n, options.n)))
"""
ONE = ["--tolerance=1e-2", "--machines=wse2", "--formats=f32"]
SIZES = ["--stand-in=--n 8 --rounds 1", "--", "--n=48", "--rounds=3", "--wrap=long"]


def compared(body, *arguments):
    Path("mine.py").write_text(HEAD + body)
    done = launch("-m", "jobs", "compare", "mine.py", "--json", *ONE, *arguments)
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "if not options.estimate:\n    assert u.gather().min() > 0",
        "for _ in range(options.rounds):\n    u = smooth(u)\n"
        "    if not device.options.estimate:\n        u.gather(), device.sum(u).item()",
        "u.gather()\nif options.rounds > 2 and not options.estimate:\n    u.gather()",
        "for k in range(options.rounds):\n    u = smooth(u)\n"
        "    if k == 2 and not options.estimate:\n        u.gather()\n"
        "device.write([u], lambda rows, slab: None)",
        "device.finish({'total': device.sum(u)})",
    ],
)
def test_a_stand_in_changes_neither_time_nor_transfers(body):
    (point,) = compared(body, *SIZES)["points"]
    assert not Path("log.txt").exists()
    real = json.loads(launch("mine.py", *SIZES[2:], "--json").stdout)
    assert real["transfer_seconds"] > 0 and point["error"] < 1e-5
    assert all(point[key] == real[key] for key in ("cycles", "transfer_seconds"))


@pytest.mark.slow
def test_a_script_that_steers_by_its_values_gets_no_time_from_a_stand_in():
    body = "t = device.zeros((8, 8))\nwhile device.max(t).item() < 3:\n    t = t + 1"
    (point,) = compared(body, *SIZES)["points"]
    assert (point["status"], point["seconds"]) == ("refused", None)
    assert "leave out --stand-in" in point["message"]


@pytest.mark.slow
def test_a_script_that_needs_values_only_at_full_size_gets_no_time():
    body = "if options.rounds > 2 and not options.estimate:\n    assert u.gather().min() > 0\n"
    (point,) = compared(body + "device.write([u], lambda rows, slab: None)", *SIZES)["points"]
    assert point["status"] == "refused" and "leave out --stand-in" in point["message"]


@pytest.mark.slow
def test_a_scripts_own_error_counts_and_no_file_is_replaced():
    body = "np.save('result.npy', [0])\ndevice.run()\ndevice.finish(error=options.n / 1e4)"
    Path("result.npy").write_text("the real run's")
    assert compared(body)["points"][0]["error"] == 16e-4
    table = Path("runs/compare-mine/table.csv").read_text()
    assert compared(body, "--", "--n=20")["points"][0]["error"] == 20e-4
    again = ["-m", "jobs", "compare", "mine.py", *ONE, "--out=runs/compare-mine"]
    assert "--force" in one_message(launch(*again, status=2))
    assert Path("runs/compare-mine/table.csv").read_text() == table
    assert Path("result.npy").read_text() == "the real run's"

    launch("-m", "emu", "report", "runs/compare-mine")
    launch(*again, "--force", "--", "--n=20")
    assert not Path("runs/compare-mine/report.html").exists()
    tables = [Path(f"runs/compare-mine{end}/table.csv").read_text() for end in ("", "-2")]
    assert tables[0] == tables[1] != table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("app", "flags"),
    [
        ("swe", "--nx 16 --ny 16 --steps 9 --output-every 4 --checkpoint-every 5"),
        ("stencil", "--shape 12x10 --steps 3"),
        ("fft", "--shape 8x12 --real"),
        ("gemm", "--shape 8x9x10 --method ozaki2"),
        ("xtx", "--shape 50x4 --components 2 --target 1"),
        ("qubo", "--size 9 --steps 5 --rounds 2"),
        ("sedov", "--nx 16 --ny 16"),
    ],
)
def test_an_applications_estimate_charges_what_its_run_does(app, flags):
    real, estimate = (
        json.loads(launch("-m", f"apps.{app}", *flags.split(), "--json", *more).stdout)
        for more in ([], ["--estimate"])
    )
    assert estimate["transfer_seconds"] == real["transfer_seconds"] > 0
    if app != "sedov":  # Its number of steps depends on its values.
        assert estimate["cycles"] == real["cycles"]
