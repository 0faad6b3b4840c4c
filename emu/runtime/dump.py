"""The text of each stage of the compiler, for `--dump`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from emu.ir.printer import Printer, indented
from emu.ir.statement import Statement
from emu.plan.printer import plan_lines, routine_lines
from emu.plan.routines import Routine
from emu.targets.common.compiled import Compiled
from emu.targets.common.family import Family


def stage_texts(
    programs: Mapping[str, Sequence[Statement]],
    compiled: Compiled | None = None,
    family: Family | None = None,
) -> dict[str, str]:
    """The `programs` that the passes gave, in order, and then any stages for a machine."""
    printer = Printer()
    stages = {name: printer.program_lines(statements) for name, statements in programs.items()}
    if compiled is not None and family is not None:
        plan, placement, programs_of = compiled.plan, compiled.placement, compiled.core_programs
        stages["plan"] = plan_lines(plan, placement, compiled.footprint)
        stages["routines"] = _by_routine(plan.routines, lambda r: routine_lines(r, placement))
        stages["core_programs"] = _by_routine(
            plan.routines, lambda r: family.listing(programs_of[r])
        )
    return {name: "".join(f"{line}\n" for line in lines) for name, lines in stages.items()}


def _by_routine(
    routines: Sequence[Routine], lines_of: Callable[[Routine], Iterable[str]]
) -> Iterator[str]:
    for number, routine in enumerate(routines):
        yield f"routine {number} ({routine.name}):"
        yield from indented(lines_of(routine))
