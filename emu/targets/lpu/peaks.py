"""The most that a machine can compute, move and hold, from its parameters alone."""

from emu.machines.schema import LpuParameters
from emu.report.peaks import Peak
from emu.targets.lpu.chip import BANKS, PLANES, Chip


def peaks(parameters: LpuParameters) -> list[Peak]:
    """The peak rates and the capacity of all the machine's chips together."""
    chip, chips = Chip(parameters), parameters.chips.value
    vectors, lanes = chips * parameters.clock_hz.value * chip.lanes, chip.lanes
    links = 2 * chips * parameters.ports.value * parameters.link_bytes_per_second.value
    memory = chips * chip.memory_bytes
    return [
        Peak("MXM, int8", 2 * vectors * lanes * 2 * PLANES, "Op/s", "a product on every plane"),
        Peak("MXM, f16", 2 * vectors * chip.terms * 2, "Flop/s", "one on each side's planes"),
        Peak("VXM", vectors * parameters.vxm_alus.value, "Op/s", "32 bits on every ALU"),
        Peak("SRAM", vectors * chip.slices * BANKS, "B/s", "a read and a write on every slice"),
        Peak("links", links, "B/s", "every port, both ways"),
        Peak("SRAM capacity", memory, "B", f"{memory / 2**20:,g} MiB"),
    ]
