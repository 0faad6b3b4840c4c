"""A device's summary: its figures, and all that they assume."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from emu.ir.operations import BlockSparseProduct, Repeat
from emu.ir.sparsity import SparsePattern
from emu.ir.statement import walk
from emu.report.summary import Fallback, MachineFigures, Summary, UnconvergedLoop
from emu.runtime.session import Session
from emu.runtime.trust import trust
from emu.targets.common.measurement import Reading
from precision.kernel.graph import Op, SourceLine

ALL_PASSES = "Loops with until= are assumed to take all their passes."
_MOST_LINES = 5


def summarize(
    session: Session,
    reading: Reading,
    app: str,
    host_work: Sequence[str],
    fallbacks: Iterable[Fallback],
) -> Summary:
    """`host_work` has the names of the functions that ran on the host."""
    setup, options = session.setup, session.setup.options
    return Summary(
        **vars(reading.measurement.figures if reading.measurement else MachineFigures()),
        app=app,
        machine=setup.machine.name,
        engine=options.engine,
        format=setup.arithmetic.format.name,
        rounding=options.rounding,
        estimate=options.estimate,
        ranks=setup.world.size,
        flops=reading.flops,
        compute_seconds=reading.compute_seconds,
        validation=trust(setup.machine, reading.measurement.kinds if reading.measurement else {}),
        assumptions=[
            *reading.assumptions,
            *_notes_on_the_run(session, reading, host_work),
            *_notes_on_traffic(session),
            *_notes_on_products(session),
            *_notes_on_faults(session, reading),
            *_notes_on_stencils(session),
            *setup.policy.unused(),
            *(session.record.notes if session.record else ()),
        ],
        profile=session.profile(),
        methods=list(dict.fromkeys(session.lowering.methods)),
        fallbacks=list(fallbacks),
        unconverged=_unconverged_loops(session),
    )


def _loops(session: Session) -> Iterator[Repeat]:
    return (statement for statement in walk(session.history) if isinstance(statement, Repeat))


def _notes_on_the_run(
    session: Session, reading: Reading, host_work: Sequence[str]
) -> Iterator[str]:
    setup, options = session.setup, session.setup.options
    yield from setup.family.assumptions if setup.family else ()
    if not setup.computes_values and any(
        x.stop and x.step not in session.trips for x in _loops(session)
    ):
        yield ALL_PASSES
    if not (setup.computes_values or options.estimate):
        yield "No values were computed: the script's gathers were given zeros."
    if setup.family is not None and options.rounding != "nearest-even":
        yield f"Rounding is set to {options.rounding}, at no cost in cycles."
    if setup.family is None and setup.uses_cycles:
        yield f"{setup.machine.name} has no cores, so the engines are one and the same."
    figures = reading.measurement.figures if reading.measurement else MachineFigures()
    if setup.family and (given := figures.cores) and (cores := figures.cores_in_use):
        if cores != given:
            yield (
                f"Only {cores[0]}x{cores[1]} of the {given[0]}x{given[1]} cores are used, as that "
                "is estimated to be faster. --optimize off uses them all."
            )
        yield from setup.family.notes_on(*cores)
    used = figures.chips
    if options.chips and used and used < options.chips:
        yield f"Only {used} of the {options.chips} chips hold any of these cores."
    if unused := reading.measurement and reading.measurement.unused:
        yield f"Nothing uses the results of these lines, so they are not timed: {_listed(unused)}."
    if host_work:
        names = ", ".join(dict.fromkeys(host_work))
        yield f"Work on the host is not timed, but its transfers are: {names}."


def _listed(lines: Sequence[SourceLine]) -> str:
    shown = ", ".join(f"{Path(file).name}:{line}" for file, line in lines[:_MOST_LINES])
    return shown + (f", and {len(lines) - _MOST_LINES} more" if lines[_MOST_LINES:] else "")


def _notes_on_traffic(session: Session) -> Iterator[str]:
    statements = list(walk(session.history)) if session.setup.family else []
    if lines := list(dict.fromkeys(s.line for s in statements if s.awaits_values and s.line)):
        yield (
            "Indices are assumed to name any point, as random ones do, so their traffic crosses "
            f"all the cores. A run with values times the pattern that it meets: {_listed(lines)}."
        )
    matrices = (s.sparsity for s in statements if isinstance(s, BlockSparseProduct))
    if any(isinstance(matrix, SparsePattern) and matrix.offsets is None for matrix in matrices):
        yield "A sparse matrix is assumed to have its entries at uniformly random places."


def _notes_on_products(session: Session) -> Iterator[str]:
    methods = session.lowering.methods
    bases = {method.basis for method in methods}
    if "values" in bases and session.setup.family is not None:
        yield "The host measured the factors' exponent span, which is not timed."
    if "assumed" in bases:
        yield "Ozaki's count assumes factors that are uniform in [0, 1)."
    if "given" in bases:
        yield "Ozaki's count was given, and not checked against any values."
    yield from dict.fromkeys(method.warning for method in methods if method.warning)


def _notes_on_faults(session: Session, reading: Reading) -> Iterator[str]:
    options = session.setup.options
    if options.upset and reading.unused_probes.was_upset:
        yield f"A weight of the first chip's MXM was upset: {options.upset}."
    elif options.upset:
        yield f"Nothing was upset: no weights of the MXM had a bit at {options.upset}."
    missed = {flip.link for flip in reading.unused_probes.flips}
    for link, word, bit in options.probes.flips:
        outcome = "was not flipped: too few came" if link in missed else "was flipped"
        yield f"Bit {bit} of wavelet {word} on the link {link} {outcome}."


def _notes_on_stencils(session: Session) -> Iterator[str]:
    family = session.setup.family
    if family is not None and family.stencil_phases is not None:
        graphs = filter(None, {statement.kernel for statement in walk(session.history)})
        if not any(node.op is Op.DOT for graph in graphs for node in graph.nodes):
            yield "No kernel is a linear stencil, so none runs on the matrix engine."


def _unconverged_loops(session: Session) -> list[UnconvergedLoop]:
    """One entry for each line and count, however often that line was recorded."""
    failures = session.executor.loops.unconverged if session.executor else {}
    times = Counter(
        (*loop.line, loop.count)
        for loop in _loops(session)
        if loop.line
        for _ in failures.get(loop.step, ())
    )
    return [UnconvergedLoop(*loop, count) for loop, count in times.items()]
