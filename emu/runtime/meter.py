"""Taking a device's figures, from whichever engine has them."""

from collections import Counter
from dataclasses import replace

from emu.ir import operations as program
from emu.plan.placement import Placement
from emu.report.summary import UnconvergedLoop
from emu.runtime.cycle_executor import CycleExecutor
from emu.runtime.emulation import Emulation
from emu.runtime.session import Runner
from emu.targets.common.activity import Activity
from emu.targets.common.measurement import Measurement, Reading
from emu.targets.common.probes import Probes

ALL_PASSES = "Loops with until= are assumed to take all their passes."


class Meter:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._measured: tuple[int, Measurement] | None = None  # With the history's length then.

    def read(self) -> Reading:
        """Everything that is recorded must have run."""
        runner = self._runner
        if runner.layout:
            reading: Reading = runner.layout._read()
            return reading
        if runner.placement and (not self._measured or self._measured[0] != len(runner.history)):
            self._measured = len(runner.history), self._measure()
        executor, flops = runner.executor, program.flops(runner.history)
        return Reading(
            self._measured[1] if self._measured else None,
            flops,
            executor.seconds if executor else 0.0,
            executor.probes if isinstance(executor, CycleExecutor) else Probes(),
        )

    def assumptions(self, reading: Reading) -> list[str]:
        runner, options, notes = self._runner, self._runner.options, list(reading.assumptions)
        notes += runner.family.assumptions if runner.family else ()
        loops = (each for each in program.walk(runner.history) if isinstance(each, program.Repeat))
        if not runner.computes_values and any(loop.stop for loop in loops):
            notes.append(ALL_PASSES)
        if not (runner.computes_values or options.estimate):
            notes.append("No values were computed: the script's gathers were given zeros.")
        if runner.family is not None and options.rounding != "nearest-even":
            notes.append(f"Rounding is set to {options.rounding}, at no cost in cycles.")
        if runner.family is None and runner.uses_cycles:
            notes.append(
                f"{runner.machine.name} has no cores, so the engines are one and the same."
            )
        used = reading.measurement and reading.measurement.figures.chips
        if options.chips and used and used < options.chips:
            notes.append(f"Only {used} of the {options.chips} chips hold any of these cores.")
        if runner.host_work:
            names = ", ".join(dict.fromkeys(runner.host_work))
            notes.append(f"Work on the host is not timed, but its transfers are: {names}.")
        bases = {each.basis for each in runner.methods}
        if "values" in bases and runner.family is not None:
            notes.append("The host measured the factors' exponent span, which is not timed.")
        if "assumed" in bases:
            notes.append("Ozaki's count assumes factors that are uniform in [0, 1).")
        if "given" in bases:
            notes.append("Ozaki's count was given, and not checked against any values.")
        notes += dict.fromkeys(each.warning for each in runner.methods if each.warning)
        if options.upset and reading.unused_probes.was_upset:
            notes.append(f"A weight of the first chip's MXM was upset: {options.upset}.")
        elif options.upset:
            notes.append(f"Nothing was upset: no weights of the MXM had a bit at {options.upset}.")
        missed = {flip.link for flip in reading.unused_probes.flips}
        for link, word, bit in options.probes.flips:
            outcome = "was not flipped: too few came" if link in missed else "was flipped"
            notes.append(f"Bit {bit} of wavelet {word} on the link {link} {outcome}.")
        return notes

    def unconverged_loops(self) -> list[UnconvergedLoop]:
        """One for each line and count, however often that line was recorded."""
        times = Counter(
            (*loop.caller, loop.count)
            for loop in program.walk(self._runner.history)
            if isinstance(loop, program.Repeat) and loop.caller
            for _ in loop.unconverged
        )
        return [UnconvergedLoop(*loop, count) for loop, count in times.items()]

    def _measure(self) -> Measurement:
        runner = self._runner
        emulation, placement = runner.emulation(), runner.world.on_root("fit", runner.placed)
        observed = self._observe(emulation, placement) if runner.uses_cycles else None
        on_root: list[Measurement] = []

        def work() -> Measurement:
            on_root.append(emulation.measure(placement, observed))
            return Measurement(on_root[0].figures, None)

        shared = runner.world.on_root("report", work)
        measurement = on_root[0] if on_root else shared
        if runner.uses_cycles or not runner.options.trace:
            return measurement
        # The timer has no instructions to show, so the cycle engine runs the program's start.
        run = emulation.blank_run(runner.world, placement, trace=True)
        run.fill_trace()
        start, whole = run.activity(), measurement.activity
        shown = start and whole and replace(whole, spans=start.spans, listing=start.listing)
        return replace(measurement, activity=shown)

    def _observe(self, emulation: Emulation, placement: Placement) -> Activity | None:
        """If the values came in several runs or not at all, the program runs again for its time."""
        runner, executor = self._runner, self._runner.executor
        if isinstance(executor, CycleExecutor) and executor.has_timed(emulation.schedule):
            return executor.activity
        run = emulation.blank_run(runner.world, placement, runner.options.trace)
        for _ in run.transfers(None):
            pass
        return run.activity()
