"""A schedule for people: as a listing by unit, and as a timeline."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from emu.targets.common.activity import Span
from emu.targets.common.probes import TRACE_SPANS
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Block, Region
from emu.targets.lpu.instructions import Instruction, RowAccess, WordAccess
from emu.targets.lpu.memory import LINK


def listing(code: Region, indent: str = "") -> Iterator[str]:
    """A region as text. Cycles count from the start of the block or loop that a line is in."""
    for start, times, part in code.parts:
        inner = indent + "  "
        if isinstance(part, Region) and times == 1:
            shifted = [child._replace(start=start + child.start) for child in part.parts]
            yield from listing(Region(shifted, code.length), indent)
            continue
        kind = "block" if isinstance(part, Block) else "loop"
        repeats = f", {times} times" if times > 1 else ""
        yield f"{indent}.{kind} at {start}: {part.length} cycles{repeats}"
        yield from block_listing(part, inner) if isinstance(part, Block) else listing(part, inner)


def block_listing(block: Block, indent: str = "") -> Iterator[str]:
    queues = defaultdict[str, list[Instruction]](list)
    for op in block.instructions:
        queues[unit_name(block, op)].append(op)
    for unit in sorted(queues, key=lambda name: (name[:3], len(name), name)):
        yield f"{indent}.unit {unit}"
        for op in sorted(queues[unit], key=lambda op: op.cycle):
            flows = [*op.inputs, *op.outputs]
            operands = ", ".join([*_address(block.chip, op), *map(str, flows)])
            count = max((flow.count for flow in flows), default=1)
            line = f"{indent}  {op.cycle}: {op.name} {operands}".rstrip()
            yield f"{line}; repeat {count}" if count > 1 else line


def unit_name(block: Block, op: Instruction) -> str:
    """The unit that an instruction is listed under. An access to many quads takes the first."""
    chip = block.chip
    if isinstance(op.detail, WordAccess):
        return chip.slice_name(op.detail.quad, op.detail.byte)
    if isinstance(op.detail, RowAccess):
        is_link = block.allocs[op.detail.window.view.buffer].base == LINK
        return chip.slice_name(chip.positions.index(op.position), 0, 1 if is_link else 4)
    return str(op.units[0])


def spans(core: tuple[int, int], code: Region) -> Iterator[Span]:
    found = (
        Span(
            core, unit_name(block, op), op.name, start + op.cycle, start + op.cycle + op.cycles, ""
        )
        for block, start, _ in code.unrolled()
        for op in block.instructions
    )
    return islice(found, TRACE_SPANS)


def _address(chip: Chip, op: Instruction) -> list[str]:
    if isinstance(op.detail, WordAccess) and op.detail.offset is not None:
        return [str(op.detail.offset)]
    if isinstance(op.detail, RowAccess):
        window = op.detail.window
        first, last = window.row_range(chip.lanes)
        return [f"{window.view.buffer.name}[{first}:{last + 1}]"]
    return []
