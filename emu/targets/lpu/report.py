"""The compiler's report on a whole program."""

import math
from collections.abc import Sequence

import numpy as np

from emu.report.summary import CompilerFigures, Throughput, Use
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import RESOURCES, TOTALS, Region, capacities

_POWER_POINTS = 100


def throughput(chip: Chip, cycles: int, inward_bytes: int, outward_bytes: int) -> Throughput:
    """Executions a second. As in Groq's report, transfers are whole vectors without latency."""
    parameters = chip.parameters
    rate = parameters.host_bytes_per_second.value
    inward, outward = (padded(chip, size) / rate for size in (inward_bytes, outward_bytes))
    seconds = cycles / parameters.clock_hz.value
    return Throughput(
        1 / seconds, 1 / max(seconds, inward, outward), 1 / (seconds + inward + outward)
    )


def padded(chip: Chip, size_bytes: int) -> int:
    return chip.lanes * math.ceil(size_bytes / chip.lanes)


def compiler_figures(
    chip: Chip,
    code: Region,
    transfers: Sequence[int],
    memory_bytes: int,
    uncapped_cycles: int | None = None,
) -> CompilerFigures | None:
    """The report on one chip's code. `transfers` are the bytes from the host and to it."""
    if not code.length:
        return None
    parameters, usage, capacity = chip.parameters, code.usage, capacities(chip)
    means, peaks = usage.sums / code.length / capacity, usage.peaks / capacity
    cycles = usage.peak_cycles.tolist()
    columns = zip(RESOURCES, means.tolist(), peaks.tolist(), cycles, strict=True)
    uses = {name: Use(*figures) for name, *figures in columns}
    edges = np.unique(np.linspace(0, code.length, _POWER_POINTS + 1).round().astype(np.int64))
    power = np.diff(list(map(code.watt_cycles, edges.tolist()))) / np.diff(edges)
    idle = parameters.idle_watts.value
    return CompilerFigures(
        effort=parameters.effort.value,
        instructions=round(usage.totals[TOTALS.index("instructions")]),
        input_bytes=transfers[0],
        output_bytes=transfers[1],
        executions_per_second=throughput(chip, code.length, *transfers),
        memory_addresses=memory_bytes // chip.lanes,
        peak_watts=idle + uses.pop("watts").peak,
        watts=(idle + power).round(3).tolist(),
        uses=uses,
        cap_watts=parameters.power_cap_watts.value or None,
        uncapped_cycles=uncapped_cycles,
    )
