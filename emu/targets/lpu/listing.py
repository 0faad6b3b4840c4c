"""A schedule for people: as a listing by unit, and as a timeline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from emu.targets.common.activity import Span
from emu.targets.common.probes import TRACE_SPANS
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Block, Run
from emu.targets.lpu.instructions import Instruction, Rows, Word
from emu.targets.lpu.memory import LINK


def listing(code: Run, indent: str = "") -> Iterator[str]:
    """Cycles count from the start of the block or the loop that a line is in."""
    for start, times, part in code.parts:
        inner = indent + "  "
        if isinstance(part, Run) and times == 1:
            shifted = [each._replace(start=start + each.start) for each in part.parts]
            yield from listing(Run(shifted, code.length), indent)
            continue
        kind = "block" if isinstance(part, Block) else "loop"
        repeats = f", {times} times" * (times > 1)
        yield f"{indent}.{kind} at {start}: {part.length} cycles{repeats}"
        yield from block_listing(part, inner) if isinstance(part, Block) else listing(part, inner)


def block_listing(block: Block, indent: str = "") -> Iterator[str]:
    queues = defaultdict[str, list[Instruction]](list)
    for each in block.instructions:
        queues[unit_name(block, each)].append(each)
    for unit, queue in sorted(
        queues.items(), key=lambda item: (item[0][:3], len(item[0]), item[0])
    ):
        yield f"{indent}.unit {unit}"
        for each in sorted(queue, key=lambda each: each.cycle):
            flows = [*each.takes, *each.gives]
            operands = ", ".join([*_address(block.chip, each), *map(str, flows)])
            count = max((flow.count for flow in flows), default=1)
            line = f"{indent}  {each.cycle}: {each.name} {operands}".rstrip()
            yield line + f"; repeat {count}" * (count > 1)


def unit_name(block: Block, of: Instruction) -> str:
    """A sweep over several quads is named after its first."""
    chip = block.chip
    if isinstance(of.detail, Word):
        return chip.slice_name(of.detail.quad, of.detail.byte)
    if isinstance(of.detail, Rows):
        is_link = block.homes[of.detail.window.view.buffer].base == LINK
        return chip.slice_name(chip.positions.index(of.position), 0, 1 if is_link else 4)
    return str(of.units[0])


def spans(core: tuple[int, int], passes: Iterable[tuple[Block, int, int]]) -> Iterator[Span]:
    every = (
        Span(core, unit_name(block, x), x.name, start + x.cycle, start + x.cycle + x.cycles, "")
        for block, start, _ in passes
        for x in block.instructions
    )
    return islice(every, TRACE_SPANS)


def _address(chip: Chip, of: Instruction) -> list[str]:
    if isinstance(of.detail, Word) and of.detail.offset is not None:
        return [str(of.detail.offset)]
    if isinstance(of.detail, Rows):
        window = of.detail.window
        first, last = window.reach(chip.lanes)
        return [f"{window.view.buffer.name}[{first}:{last + 1}]"]
    return []
