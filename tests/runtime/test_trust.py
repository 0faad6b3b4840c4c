"""A run's Trust line speaks of the work that the run did."""

import numpy as np

import emu
from emu.machines.catalogue import load_machine

A = np.ones((32, 32))


def trust(work, machine="wse3"):
    device = emu.Device(machine, cores=(2, 2), estimate=True)
    work(device, device.array(A))
    return device.report().validation


def test_each_kind_of_work_has_its_own_error():
    checks = load_machine("wse3").checks
    for kind, work in {
        "stencils": lambda device, a: emu.kernel(lambda t: t[0, 1] + t[0, -1])(a),
        "matrix products": lambda device, a: a @ a,
    }.items():
        line = trust(work)
        assert line.startswith(kind.capitalize())
        assert f"worst {checks[kind].worst:.0%} over {checks[kind].rows} measured" in line
        assert line.count("of the work") == 1


def test_work_that_was_never_measured_says_so():
    line = trust(lambda device, a: device.fft(a), "wormhole")
    assert "Transforms" in line and "not checked against a measured program" in line


def test_a_machine_that_speaks_for_itself_inherits_no_errors(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('based_on = "wse3"\nname = "mine"\nvalidation = "A guess."')
    assert trust(lambda device, a: a @ a, str(path)) == "A guess."
