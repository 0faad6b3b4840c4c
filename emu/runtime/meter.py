"""Taking a device's figures from whichever engine has them."""

import math
from dataclasses import replace

from emu.passes.dead_code import dead_lines
from emu.plan.placement import Placement
from emu.plan.timeline import Event, timeline
from emu.runtime import figures
from emu.runtime.advice import Adviser
from emu.runtime.cycle_executor import CycleExecutor
from emu.runtime.lines import cycles_by_line
from emu.runtime.session import Session
from emu.runtime.work import bound_of, executions, work_of
from emu.targets.common.activity import Activity
from emu.targets.common.compiled import Compiled, CycleJob, CycleRun
from emu.targets.common.family import Family
from emu.targets.common.measurement import Measurement, Reading, read_on_root
from emu.targets.common.probes import Probes


class Meter:
    """`last` is the measurement of the latest reading. It is reused until the program grows."""

    def __init__(self, session: Session) -> None:
        self.last: Measurement | None = None
        self._session, self._measured_length = session, -1

    def read(self) -> Reading:
        """Everything that is recorded must have run."""
        session, family = self._session, self._session.setup.family
        if session.layout:
            reading: Reading = session.layout._read()
            self.last = reading.measurement
            return reading
        history, executor = session.history, session.executor
        if family and session.placement and self._measured_length != len(history):
            self.last, self._measured_length = self._measure(family), len(history)
        probes = executor.probes if isinstance(executor, CycleExecutor) else Probes()
        flops = sum(n * statement.flops for statement, n in executions(history, session.trips))
        return Reading(self.last, flops, session.compute_seconds, probes)

    def _measure(self, family: Family) -> Measurement:
        session, setup = self._session, self._session.setup
        session.fix_build()
        observed = self._observe(family, session.compiled()) if setup.uses_cycles else None

        def read() -> Reading:
            compiled = session.compiled()
            measurement = figures.measure(compiled, family, self._events(compiled), observed)
            return Reading(self._judged(measurement, compiled))

        measurement = read_on_root(setup.world, read).measurement
        assert measurement is not None and session.placement is not None
        measurement = _within(measurement, session.placement)
        if setup.uses_cycles or not setup.options.trace:
            return measurement
        # The timer has no instructions to show, so the cycle engine runs the program's start.
        run = self._run_without_values(family, session.compiled())
        run.fill_trace()
        start, whole = run.activity(), measurement.activity
        shown = start and whole and replace(whole, spans=start.spans, listing=start.listing)
        return replace(measurement, activity=shown)

    def _judged(self, measurement: Measurement, compiled: Compiled) -> Measurement:
        """With the bound, the advice, and the lines of the work that was left out."""
        session, own = self._session, measurement.figures
        planner, build, program, trips = (
            session.planner,
            session.build,
            session.program,
            session.trips,
        )
        assert planner and build
        least = planner.least(program)
        work = work_of(least.statements, trips)
        adviser = Adviser(planner, session.setup.options, build, program, least, trips, work, own)
        bound = bound_of(work, planner.family, math.prod(build.placement.cores))
        unused = dead_lines(program) if build.passes else []
        own = replace(own, bound=bound, advice=adviser.advice())
        if session.setup.options.times_lines and own.cycles:
            own = replace(own, lines=cycles_by_line(compiled, planner.family, trips, own.cycles))
        return replace(measurement, figures=own, unused=unused)

    def _observe(self, family: Family, compiled: Compiled) -> Activity | None:
        """If the values came in several runs or not at all, the program runs again for its time."""
        executor = self._session.executor
        if isinstance(executor, CycleExecutor) and executor.has_timed(compiled):
            return executor.activity
        run = self._run_without_values(family, compiled)
        for _ in run.transfers(None):
            pass
        return run.activity()

    def _run_without_values(self, family: Family, compiled: Compiled) -> CycleRun:
        setup = self._session.setup
        probes = Probes(trace=setup.options.trace)
        return family.cycle_run(CycleJob(setup.world, compiled, probes, self._events(compiled)))

    def _events(self, compiled: Compiled) -> tuple[Event, ...]:
        return timeline(compiled.plan, self._session.trips)


def _within(measurement: Measurement, given: Placement) -> Measurement:
    """A measurement whose `cores` are the `given` ones, and whose placement has those in use."""
    own = measurement.figures
    placement = own.placement and replace(own.placement, cores=own.cores)
    shown = replace(own, cores=(given.columns, given.rows), placement=placement)
    return replace(measurement, figures=shown)
