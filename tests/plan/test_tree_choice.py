"""Reductions whose algorithm is left open take the fastest, and the same one in every mode."""

import numpy as np
import pytest

import emu
from emu.ir.trees import ALGORITHMS
from support import assert_same_bits
from support.engines import compare, interpret
from support.processes import launch


def line_cycles(machine, cores, words, chips=None, **how):
    device = emu.Device(machine, cores=(cores, 1), chips=chips, estimate=True)
    device.sum(device.array(np.zeros((words, 1, cores))), 2, **how)
    return device.report().cycles


def sums(device):
    values = np.random.default_rng(0).uniform(-1, 1, (24, 50))
    a, long = device.array(values), device.random((40, 2, 50))
    rooted = device.sum(a, everywhere=False), device.sum(a, 1, everywhere=False)
    return [device.sum(a), device.sum(long, 2), a @ device.array(values[0]), *rooted]


@pytest.mark.parametrize("words", [1, 16, 128, 1024])
@pytest.mark.parametrize(
    ("machine", "cores", "chips"),
    [("wse2", 16, 1), ("wse3", 256, 1), ("wse2", 64, 4), ("wormhole", 8, 1), ("groqnode", 4, 8)],
)
def test_no_stated_algorithm_is_clearly_faster(machine, cores, chips, words):
    stated = min(line_cycles(machine, cores, words, chips, algorithm=name) for name in ALGORITHMS)
    assert line_cycles(machine, cores, words, chips) <= 1.06 * stated


def test_a_stated_algorithm_is_obeyed():
    assert line_cycles("wse2", 64, 1, algorithm="chain") > 3 * line_cycles("wse2", 64, 1)


def test_a_product_with_a_long_vector_leaves_two_phase():
    def cycles(**how):
        device = emu.Device(cores=(16, 1), estimate=True)
        device.matmul(device.zeros((1000, 16)), device.zeros(16), **how)
        return device.report().cycles

    assert cycles() == cycles(algorithm="chain") < 0.7 * cycles(algorithm="two-phase")


@pytest.mark.parametrize(("machine", "cores"), [("wse2", (20, 2)), ("wormhole", (8, 2))])
def test_both_engines_add_in_the_chosen_order(machine, cores):
    compare(sums, machine=machine, cores=cores)


def test_the_core_programs_add_in_the_chosen_order():
    device = emu.Device(cores=(20, 2))
    interpret(device, sums(device))


@pytest.mark.parametrize(
    "options", [{"optimize": "off"}, {"optimize": "search"}, {"wrap": "folded"}]
)
def test_the_order_follows_the_cores_alone(options):
    devices = emu.Device(cores=(20, 2)), emu.Device(cores=(20, 2), **options)
    for actual, expected in zip(*map(sums, devices), strict=True):
        assert_same_bits(actual.gather(), expected.gather())


def test_ranks_add_in_the_same_order():
    script = (
        "import emu; d = emu.Device(cores=(20, 2)); s = d.sum(d.random((6, 50)), 1).gather()\n"
        "if d.is_root: print(s.tolist())"
    )
    assert launch("-c", script, ranks=2).stdout == launch("-c", script).stdout


def test_the_host_keeps_its_order():
    device = emu.Device("host", format="f16")
    a, x = device.random((30, 400)), device.random(400)
    assert_same_bits(device.sum(a, 1).gather(), device.sum(a, 1, algorithm="chain").gather())
    assert_same_bits((a @ x).gather(), device.matmul(a, x, algorithm="two-phase").gather())


def test_a_chain_is_kept_where_a_faster_tree_has_too_few_colours():
    def run(**how):
        device = emu.Device(cores=(30, 1), set={"colours": 6})
        x = device.repeat(2, lambda _, x: x / device.sum(x, **how), device.random(60))
        return x.gather().tolist(), device.report().cycles

    with pytest.raises(emu.DoesNotFitError, match="colours"):
        run(algorithm="two-phase")
    assert run() == run(algorithm="chain")
