"""The compiler: from a recorded program to the programs of a machine's cores.

    record      emu.api         calls on a device become a `Program`, which knows no machine
    passes      `run_passes`    program to program, until the machine has every operation
    optimise    `optimise`      program to program, with the same bits; then a schedule, if any
    plan        `make_plan`     each statement becomes a call of a routine, on storages
    place       `place`         the cores to use, which are the fastest that are found to fit
    lower       `lower`         each routine becomes core programs; the result is `Compiled`

The cycle engine runs a `Compiled`, and the fast engine's timer times one. The fast engine takes
its values from the program before the optimiser, after `prepare_for_host`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from types import MappingProxyType

from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.mpi.decomposition import Decomposition
from emu.passes.common_work import remove_common_work
from emu.passes.constants import hoist_constants
from emu.passes.dead_code import remove_dead_code
from emu.passes.deep_sums import halve_deep_sums
from emu.passes.dots import fuse_dots
from emu.passes.fast_math import relax_arithmetic
from emu.passes.fusion import fuse_kernels
from emu.passes.hoisting import hoist_invariants
from emu.passes.indexing import expand_indexing, expand_other_indexing
from emu.passes.kernel_cleanup import simplify_kernels
from emu.passes.launch_counts import with_counts_of
from emu.passes.layouts import assign_layouts
from emu.passes.library_calls import call_libraries
from emu.passes.loop_joining import join_loops
from emu.passes.multiword import split_words
from emu.passes.open_trees import choose_trees
from emu.passes.pair_reductions import lower_pair_reductions
from emu.passes.products import lower_products
from emu.passes.reshapes import lower_reshapes
from emu.passes.rewriting import Pass, Target
from emu.passes.shadows import add_shadows
from emu.passes.spreading import spread_vectors
from emu.passes.stencils import map_stencils
from emu.passes.time_tiling import tile_loops_in_time
from emu.passes.transformations import Schedule, transformed
from emu.passes.transforms import lower_transforms
from emu.passes.windows import compute_in_windows
from emu.plan.fitting import Constraints, Fitter
from emu.plan.placement import Placement
from emu.plan.tasks import Plan
from emu.plan.timeline import timeline
from emu.targets.common.compiled import Compiled
from emu.targets.common.family import Family

PASSES: tuple[Pass, ...] = (
    relax_arithmetic,
    expand_indexing,
    spread_vectors,
    expand_other_indexing,
    assign_layouts,
    lower_reshapes,
    lower_products,
    lower_transforms,
    hoist_constants,
    lower_pair_reductions,
    map_stencils,
    split_words,
    choose_trees,
    halve_deep_sums,
    call_libraries,
)

OPTIMISATIONS: tuple[Pass, ...] = (
    remove_common_work,
    compute_in_windows,
    fuse_dots,
    remove_dead_code,
    simplify_kernels,
    hoist_invariants,
    fuse_kernels,
    simplify_kernels,
)
# For a program that would not fit otherwise: without the passes that keep arrays for longer.
LEAN_OPTIMISATIONS = tuple(
    p for p in OPTIMISATIONS if p not in (remove_common_work, hoist_invariants)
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


def optimise(
    program: Program,
    target: Target,
    passes: Sequence[Pass],
    schedule: Schedule = (),
    observe: Callable[[str, Program], None] | None = None,
) -> Program:
    """The whole program as a machine's cores run it."""
    if not passes:
        return program
    program = joined = join_loops(program, target)
    for transform in passes:
        program = transform(program, target)
        if observe is not None:
            observe(transform.__name__, program)
    program = reduce(transformed, schedule, program)
    program = replace(program, statements=with_counts_of(joined.statements, program.statements))
    if observe is not None:
        observe("schedule", program)
    return program


def prepare_for_host(program: Program, ranks: Decomposition, profiles: bool) -> Program:
    """The passes for the fast engine's values. No emulated machine sees their results."""
    return add_shadows(program) if profiles else tile_loops_in_time(program, ranks)


def make_plan(statements: Sequence[Statement], family: Family, optimized: bool = False) -> Plan:
    """Plan what the passes gave, unless it has a format that the machine lacks."""
    formats = {variable.format for statement in walk(statements) for variable in statement.writes}
    for graph in filter(None, {statement.on_cores for statement in walk(statements)}):
        formats.update(node.format for node in graph.nodes)
    family.check(formats)
    return Plan(statements, family.loop_registers if optimized else 0, family.lookup_sizes)


def place(plan: Plan, family: Family, constraints: Constraints, is_timed: bool = True) -> Placement:
    """Unless it `is_timed`, any placement that fits will do."""
    time = partial(cycles, plan, family) if is_timed else lambda placement: 0
    return Fitter(family, plan).choose(constraints, time)


def cycles(plan: Plan, family: Family, placement: Placement) -> int:
    """By the timer. A loop that may stop early is taken to make all its passes."""
    return family.timing(lower(plan, family, placement), timeline(plan, {})).cycles


def lower(plan: Plan, family: Family, placement: Placement) -> Compiled:
    """The result's placement spills to DRAM if the plan has outgrown the cores' own memory."""
    fitter = Fitter(family, plan)
    placement = fitter.with_spilling(placement)
    programs = {routine: family.lower(routine, placement) for routine in plan.routines}
    return Compiled(plan, placement, fitter.footprint(placement), MappingProxyType(programs))
