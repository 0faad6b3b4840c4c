"""The compiler: from a recorded program to the programs of a machine's cores.

    record      emu.api         calls on a device become a `Program`, which knows no machine
    passes      `run_passes`    program to program, until the machine has every operation
    plan        `make_plan`     each statement becomes a call of a routine, on storages
    place       `place`         the cores to use, which are the fastest that are found to fit
    lower       `lower`         each routine becomes core programs; the result is `Compiled`

The cycle engine runs a `Compiled`, and the fast engine's timer times one. The fast engine takes
its values from the program itself, after `prepare_for_host`.
"""

from collections.abc import Callable, Sequence
from types import MappingProxyType

from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.mpi.decomposition import Decomposition
from emu.passes.constants import hoist_constants
from emu.passes.layouts import assign_layouts
from emu.passes.library_calls import call_libraries
from emu.passes.multiword import split_words
from emu.passes.open_trees import choose_trees
from emu.passes.pair_reductions import lower_pair_reductions
from emu.passes.products import lower_products
from emu.passes.rewriting import Pass, Target
from emu.passes.shadows import add_shadows
from emu.passes.stencils import map_stencils
from emu.passes.time_tiling import tile_loops_in_time
from emu.passes.transforms import lower_transforms
from emu.plan.fitting import Constraints, Fitter
from emu.plan.placement import Placement
from emu.plan.tasks import Plan
from emu.plan.timeline import timeline
from emu.targets.common.compiled import Compiled
from emu.targets.common.family import Family

PASSES: tuple[Pass, ...] = (
    assign_layouts,
    lower_products,
    lower_transforms,
    hoist_constants,
    lower_pair_reductions,
    map_stencils,
    split_words,
    choose_trees,
    call_libraries,
)


def run_passes(
    program: Program, target: Target, observe: Callable[[str, Program], None] | None = None
) -> Program:
    """`observe` is given each pass's name and result."""
    for transform in PASSES:
        program = transform(program, target)
        if observe is not None:
            observe(transform.__name__, program)
    return program


def prepare_for_host(program: Program, ranks: Decomposition, profiles: bool) -> Program:
    """The passes for the fast engine's values. No emulated machine sees their results."""
    return add_shadows(program) if profiles else tile_loops_in_time(program, ranks)


def make_plan(statements: Sequence[Statement], family: Family) -> Plan:
    """Plan what the passes gave, unless it has a format that the machine lacks."""
    formats = {variable.format for statement in walk(statements) for variable in statement.writes}
    for graph in filter(None, {statement.on_cores for statement in walk(statements)}):
        formats.update(node.format for node in graph.nodes)
    family.check(formats)
    return Plan(statements)


def place(plan: Plan, family: Family, constraints: Constraints, is_timed: bool = True) -> Placement:
    """Unless it `is_timed`, any placement that fits will do."""
    events = timeline(plan, {})

    def cycles(placement: Placement) -> int:
        return family.timing(lower(plan, family, placement), events).cycles if is_timed else 0

    return Fitter(family, plan).choose(constraints, cycles)


def lower(plan: Plan, family: Family, placement: Placement) -> Compiled:
    """The result's placement spills to DRAM if the plan has outgrown the cores' own memory."""
    fitter = Fitter(family, plan)
    placement = fitter.with_spilling(placement)
    programs = {routine: family.lower(routine, placement) for routine in plan.routines}
    return Compiled(plan, placement, fitter.footprint(placement), MappingProxyType(programs))
