"""The most that a machine can compute and move, from its parameters alone."""

from emu.machines.schema import FIDELITIES, TensixParameters
from emu.report.peaks import Peak
from emu.targets.tensix.benchmarks.rates import achieved
from emu.targets.tensix.chip import Chip

_NETWORKS, _AXES = 2, 2


def peaks(params: TensixParameters, emulated: bool = False) -> list[Peak]:
    """The peaks of all the machine's chips together, except the rates of one link or worker.

    If `emulated`, some also say what the networks achieve.
    """
    chip, chips, clock = Chip(params), params.chips.value, params.clock_hz.value
    cycles = chips * chip.workers[0] * chip.workers[1] * clock  # Summed over workers, per second.
    matrix, vector = params.matrix_flops_per_cycle.value, 2 * params.vector_lanes.value
    link, links = params.flit_bytes.value * clock, params.flit_bytes.value * cycles
    sram = params.unpack_bytes_per_cycle.value + params.pack_bytes_per_cycle.value
    banks = chips * len(chip.banks)
    ports = chips * len(chip.ethernet) if params.most_chips.value > 1 else 0
    computing = [
        *(
            (f"matrix engine, {name}", cycles * matrix / phases, f"{phases} of 4 phases")
            for phases, name in enumerate(FIDELITIES[1:], 1)
        ),
        ("vector engine", cycles * vector / params.vector_cycles.value, "a multiply-add a lane"),
    ]
    moving = [
        ("one link", link, "a flit a cycle"),
        ("one worker's routers", 2 * _AXES * _NETWORKS * link, "four links in, and four out"),
        ("one worker's SRAM and networks", 2 * _NETWORKS * link, "in and out, on both"),
        ("all SRAM and networks", 2 * _NETWORKS * links, "a byte counts leaving and arriving"),
        ("local", sram * cycles, "the unpackers and packers"),
        ("neighbours", _AXES * _NETWORKS * links, "the workers' links; they can fill half"),
        ("multicast", _NETWORKS * links, "each worker receives on both networks"),
        *(
            (f"gather, {hops} hops", _AXES * _NETWORKS * links / hops, "those links, over the hops")
            for hops in (3, 10)
        ),
        ("DRAM", banks * params.bank_bytes_per_second.value, "all banks"),
        ("Ethernet", 2 * ports * params.link_bytes_per_second.value, "every tile, both ways"),
    ]
    reached = achieved(params) if emulated else {}
    return [
        *(Peak(name, value, "Flop/s", basis) for name, value, basis in computing),
        *(Peak(name, value, "B/s", basis, reached.get(name)) for name, value, basis in moving),
        Peak("SRAM capacity", params.sram_bytes.value * round(cycles / clock), "B", "the workers'"),
        Peak("DRAM capacity", banks * params.bank_bytes.value, "B", "all banks"),
    ]
