"""The device: what a user's script talks to."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from emu.api import builtin_kernels
from emu.api.array import Array
from emu.api.complex import Complex, is_complex
from emu.api.nesting import leaves, map_leaves
from emu.api.operations import Operations
from emu.api.recording import host_work
from emu.api.recording.recorder import Recorder, checked_shape
from emu.api.recording.sparse import Sparse
from emu.ir.boundaries import BoundarySpec, boundary_parts, parse_boundaries
from emu.ir.fingerprints import digest
from emu.ir.host_values import to_format
from emu.ir.operations import Load, Sink, Source
from emu.machines.catalogue import is_machine_file, load_machine
from emu.mpi.process import at_successful_exit, report_failures_briefly
from emu.options import Options
from emu.report.progress import progress_bar
from emu.report.summary import MachineFigures, Summary
from emu.runtime.experiment import Experiment, current_experiment
from emu.runtime.meter import Meter
from emu.runtime.run_record import RunRecord, machine_digest
from emu.runtime.session import Runner
from emu.runtime.setup import settle
from emu.targets.common.measurement import Measurement
from precision.arrays import real_array
from precision.formats import (
    F32,
    F32X2,
    BlockFormat,
    HeldBlock,
    IntegerFormat,
    any_format,
    storage_format,
)
from precision.kernel.trace import Kernel
from precision.policy import Policy
from precision.profiling.findings import ErrorMap
from waferio.errors import DoesNotFitError, WaferbenchError
from waferio.toml_files import validate

T = TypeVar("T")
Shape = int | Sequence[int]


class Device(Operations):
    """An emulated machine. Calls record a program, which runs when a value or report is asked for.

    The keywords are the common options (`emu.Options`); `set` is a dictionary of overrides, and
    `policy` may be a `precision.Policy`. Under MPI, every rank makes the same calls.
    """

    def __init__(
        self, machine: str | Path = "wse2", *, allow_non_finite: bool = False, **options: Any
    ) -> None:
        report_failures_briefly()
        for name in ("out", "force", "resumable", "config", "json"):
            if name in options:
                raise WaferbenchError(f"{name}= needs a run folder. Use Device.from_options.")
        policy = options.pop("policy") if isinstance(options.get("policy"), Policy) else None
        checked = validate(Options, {"machine": str(machine), **options}, str)
        is_reference = (str(machine), options, policy) == ("host", {}, None)
        self._start(
            checked, allow_non_finite, policy, None if is_reference else current_experiment()
        )

    @classmethod
    def from_args(cls, argv: list[str] | None = None, *, allow_non_finite: bool = False) -> Self:
        """A device from the common flags, with a run folder that is completed at exit."""
        return cls.from_options(Options.from_args(argv), allow_non_finite=allow_non_finite)

    @classmethod
    def from_options(
        cls,
        options: Options,
        *,
        app: str | None = None,
        resuming: bool = False,
        allow_non_finite: bool = False,
    ) -> Self:
        """As `from_args`, for parsed options. With `resuming`, the folder's files are kept."""
        device = cls.__new__(cls)
        experiment = current_experiment()
        device._start(options, allow_non_finite, None, experiment)
        device._app = app or device._app
        record = device._record = RunRecord(device._runner, device._app, resuming)
        device._runner.when_placed = record.open
        device._runner.when_failed = record.keep_evidence
        if device.options.as_json:
            sys.stdout = sys.stderr  # Until `finish`, so that stdout holds the JSON alone.
        if experiment is None:
            at_successful_exit(
                lambda: device._is_finishing or device._runner.has_failed or device.finish()
            )
        return device

    def _start(
        self,
        options: Options,
        allow_non_finite: bool,
        policy: Policy | None,
        experiment: Experiment | None,
    ) -> None:
        if experiment is not None:
            options, policy = experiment.changed(options), experiment.policy or policy
            experiment.devices.append(self)
        policy = Policy.load(options.policy) if options.policy else policy or Policy()
        self._runner = Runner(
            load_machine(options.machine, options.overrides), options, allow_non_finite
        )
        self._recorder = Recorder(self._runner, settle(self._runner, policy), policy)
        self._recorder.experiment = experiment
        self._app = _program_name()
        self._meter = Meter(self._runner)
        self._measurement: Measurement | None = None  # That of the last summary.
        self._record: RunRecord | None = None
        self._stdout, self._reported, self._is_finishing = sys.stdout, False, False
        self._final: Summary | None = None

    @property
    def options(self) -> Options:
        return self._runner.options

    @property
    def format(self) -> str:
        """The default format of arrays and of arithmetic."""
        return self._recorder.arithmetic.format.name

    @property
    def has_cores(self) -> bool:
        """False on `host`, where anything fits and nothing is timed."""
        return self._runner.family is not None

    @property
    def cores(self) -> tuple[int, int] | None:
        """Their columns and rows, once the options or a first run have fixed them."""
        placement = self._runner.placement
        return (placement.columns, placement.rows) if placement else self.options.core_counts

    def has(self, format: str) -> bool:
        """Whether the machine computes in a format."""
        held = storage_format(format)
        try:
            if self._runner.family is not None:
                self._runner.family.check([F32 if held == F32X2 else held])
        except WaferbenchError:
            return False
        return True

    @property
    def compute_seconds(self) -> float:
        """Wall time spent on arrays' values so far, without compiling, reading or writing."""
        return self._runner.executor.seconds if self._runner.executor else 0.0

    @property
    def is_root(self) -> bool:
        """True on the one rank that should print."""
        return self._runner.world.rank == 0

    @property
    def folder(self) -> Path:
        """The run folder. It exists once the program has started to run."""
        if self._record is None:
            raise WaferbenchError("This device has no run folder. Make it with Device.from_args.")
        if self._record.folder is None:
            self.run()
        return self._record.open()

    def array(
        self, values: ArrayLike, *, format: str | None = None, boundary: BoundarySpec = "periodic"
    ) -> Any:
        """A copy of host values, which every rank must hold. For large data, use `read`.

        Complex values give an `emu.Complex`.
        """
        if is_complex(values):
            parts = zip((np.real(values), np.imag(values)), boundary_parts(boundary), strict=True)
            return Complex(*(self.array(x, format=format, boundary=edge) for x, edge in parts))
        held = real_array(values).copy()
        format = format or ("bool" if held.dtype == bool else None)
        return self.read(held.__getitem__, held.shape, format=format, boundary=boundary)

    def read(
        self,
        source: Source,
        shape: Shape,
        *,
        format: str | None = None,
        boundary: BoundarySpec = "periodic",
        block_axis: int = -1,
    ) -> Array:
        """An array of which each rank asks `source(slices)` for its own slabs.

        Values in a block format are rounded in blocks along `block_axis`. A machine with a
        matrix engine keeps them in that format; any other holds them in f32.
        """
        stored = any_format(format or self.format)
        if isinstance(stored, BlockFormat):
            if self._runner.family is not None:
                self._runner.family.check([stored])
            source = host_work.in_blocks(source, shape, stored, block_axis)
            stored = F32 if self._recorder.matrix_engine is None else HeldBlock.of(stored)
        return self._recorder.load(source, shape, stored, boundary)

    def sparse(self, matrix: Any, *, format: str | None = None) -> Sparse:
        """A left factor for `matmul`, from SciPy's sparse or a dense matrix on every rank."""
        return Sparse(self._recorder, matrix, format or self.format)

    def generate(
        self, kernel: Kernel, shape: Shape, *arguments: Any, boundary: BoundarySpec = "periodic"
    ) -> Any:
        """Apply a kernel on a grid of this shape. It needs no array among its arguments."""
        if not isinstance(kernel, Kernel):
            raise WaferbenchError("device.generate needs a kernel. Decorate it with @emu.kernel.")
        extents = checked_shape(shape)
        boundaries = parse_boundaries(boundary, len(extents))
        return self._recorder.apply(kernel.bind(*arguments), extents, boundaries)

    def full(
        self,
        shape: Shape,
        value: float,
        *,
        format: str | None = None,
        boundary: BoundarySpec = "periodic",
    ) -> Array:
        arguments = value, format or self.format
        if is_complex(value):
            raise WaferbenchError(f"full got {value}. Join two real arrays with emu.Complex.")
        stored = storage_format(arguments[1])
        if isinstance(stored, IntegerFormat) and not isinstance(value, Array):
            to_format(np.asarray(float(value)), stored, check=True)  # It refuses what will not fit.
        filled: Array = self.generate(builtin_kernels.full, shape, *arguments, boundary=boundary)
        return filled

    def zeros(
        self, shape: Shape, *, format: str | None = None, boundary: BoundarySpec = "periodic"
    ) -> Array:
        return self.full(shape, 0.0, format=format, boundary=boundary)

    def random(
        self, shape: Shape, *, format: str | None = None, boundary: BoundarySpec = "periodic"
    ) -> Array:
        """Uniform in [0, 1), made on the device from the seed."""
        name = format or self.format
        drawn: Array = self.generate(builtin_kernels.random, shape, name, boundary=boundary)
        return drawn

    def write(self, arrays: Array | Sequence[Array], sink: Sink, *, margin: int = 0) -> None:
        """Have rank 0 call `sink(rows, *slabs)` for each slab of the first axis, in order.

        Each slab has `margin` more rows at each end, which wrap around. Like all else, this
        happens when the program runs; in the body of `repeat`, on every pass.
        """
        self._recorder.write(leaves(arrays), sink, margin)

    def repeat(
        self,
        count: int,
        body: Callable[[Array, T], T],
        state: T,
        *,
        until: Callable[[T], Array] | None = None,
        start: int = 0,
    ) -> T:
        """`state = body(step, state)` for `count` steps from `start`, or until a condition holds.

        The body is recorded once. The state is an array, a number, or tuples of them. An int
        stays an integer.
        """

        def on_device(x: Any) -> Any:
            format = {bool: "bool", int: "int32"}.get(type(x))
            return self.full((), x, format=format) if isinstance(x, int | float) else x

        arrays = map_leaves(on_device, state)
        result: T = self._recorder.repeat(count, body, arrays, until, start)
        return result

    def stream(
        self,
        source: Source | tuple[Source, ...],
        shape: Shape | Sequence[Shape],
        rows: int,
        body: Callable[[Any, T], T],
        state: T,
        *,
        format: str | None = None,
    ) -> T:
        """`state = body(chunk, state)` for each chunk of `rows` rows, read as `read` does.

        The last chunk may be shorter; the body is then recorded a second time. With a tuple of
        sources, and a shape for each, the chunk is a tuple too.
        """
        stored = storage_format(format or self.format)
        for count, chunk in host_work.chunks(self._recorder, source, shape, rows, stored):
            state = self.repeat(count, lambda _, held, load=chunk: body(load(), held), state)  # type: ignore[misc]
        return state

    def on_host(
        self,
        function: Callable[..., Any],
        *arrays: Array,
        shapes: Sequence[Shape] | None = None,
        format: str | None = None,
    ) -> Any:
        """Have rank 0 call `function` on whole arrays. It returns a tuple of arrays, of `shapes`.

        Without `shapes` it runs now, and every rank gets what it returns; in an estimate, None.
        The summary names it. Its transfers are charged, and its own time is not.
        """
        if shapes is None:
            return host_work.run_now(self._recorder, function, arrays)
        stored = storage_format(format or self.format)
        return host_work.declare(self._recorder, function, arrays, shapes, stored)

    def fits(self, record: Callable[[Self], object]) -> bool:
        """Whether what `record(device)` records would fit. It gets a like device that estimates.

        That has no arrays yet, and this one's placement if there is one.
        """
        host_work.require_function(record, "fits")
        trial = self._trial()
        try:
            record(trial)
            trial._runner.require_fit()
        except DoesNotFitError:
            return False
        return True

    def place_for(self, record: Callable[[Self], object]) -> None:
        """Fix the placement as for what `record(device)` records, on a device like that of `fits`.

        A program that runs in parts would otherwise be placed for its first part.
        """
        host_work.require_function(record, "place_for")
        if self.has_cores:
            trial = self._trial()
            record(trial)
            self._runner.placement = self._runner.world.on_root("fit", trial._runner.placed)

    @classmethod
    def fingerprint(cls, options: Options, record: Callable[[Self], object]) -> tuple[str, str]:
        """The digests of the machine, and of the program that `record(device)` records on it.

        Nothing runs, and no array is read. An application with checkpoints of its own stores them,
        so that it can refuse to go on after a change.
        """
        trial = cls.__new__(cls)
        trial._start(options, False, None, None)
        record(trial)
        # A built-in machine is known by its name, so that a release may refine its costs.
        machine = trial._runner.machine
        described = machine_digest(machine) if is_machine_file(options.machine) else machine.name
        return digest((described, options.overrides)), digest(trial._runner.history)

    def _trial(self) -> Self:
        plain = {"estimate": True, "profile": False, "cut": (), "flip": (), "policy": None}
        trial = type(self).__new__(type(self))
        trial._start(self.options.model_copy(update=plain), True, self._recorder.policy, None)
        trial._runner.placement, trial._runner.family = self._runner.placement, self._runner.family
        return trial

    def layout(self, cores: tuple[int, int] | None = None) -> Any:
        """Program (columns, rows) cores by hand, in place of arrays. By default, --cores."""
        counts = validate(Options, {"cores": cores or self.options.cores}, str).core_counts
        if counts is None:
            raise WaferbenchError("A layout needs a size. Give it (columns, rows), or use --cores.")
        return self._runner.new_layout(counts, self._recorder.arithmetic)

    def on_root(self, work: Callable[[], T]) -> T:
        """Do `work` now, on rank 0. Every rank gets its result, or its failure."""
        return self._runner.world.on_root("on_root", work)

    def save(self, arrays: Array | Sequence[Array], sink: Sink, *, margin: int = 0) -> None:
        """As `write`, for a checkpoint: it runs now, and costs the machine nothing.

        The slabs are of each array's `saved_dtype`, which `restore` takes back.
        """
        self._recorder.require_values("save()")
        statement = self._recorder.store(leaves(arrays), sink, margin)
        self._runner.add_uncharged(self._recorder.words.saved(statement))
        self.run()

    def replaying(self) -> AbstractContextManager[None]:
        """Record work that an earlier run has done: it counts in the report, but is not done.

        Afterwards, `restore` the arrays that are still needed.
        """
        return self._runner.skipping()

    def restore(self, array: Array, source: Source) -> None:
        """Give an array that was made while `replaying` its values, at no cost to the machine."""
        statement = Load((self._recorder.variable(array),), source)
        self._runner.add_uncharged(*self._recorder.words.rewritten(statement))

    @contextmanager
    def progress(self, total: int, *, start: int = 0, label: str | None = None) -> Iterator[None]:
        """Show on stderr the step that `repeat` has reached, of `total`, while the program runs."""
        shown = progress_bar(label or self._app, total, start)
        with shown if self.is_root else nullcontext() as observer:
            self._runner.observer = observer
            try:
                yield
                self.run()
            finally:
                self._runner.observer = None

    def run(self) -> None:
        """Run what has been recorded so far."""
        self._recorder.run()

    def report(self) -> Summary:
        """Run, and say how the program fits, how long it takes and what it draws."""
        self._reported = True
        return self._summary({}, {})

    def finish(
        self,
        result: Mapping[str, Any] | None = None,
        remarks: Mapping[str, str] | None = None,
        *,
        error: float | None = None,
        error_maps: Sequence[ErrorMap] = (),
    ) -> Summary:
        """Complete the run folder and print the summary, with a script's own findings.

        `result` goes into the JSON. `remarks`, by label, say the same in the printed form. Sweeps
        and reports rank runs by `error`, a share of the answer, and draw rank 0's `error_maps`.
        """
        self._is_finishing = True
        findings = {k: x.gather() if isinstance(x, Array) else x for k, x in (result or {}).items()}
        summary = self._final = replace(self._summary(findings, remarks or {}), error=error)
        if self._record is not None:
            self._record.close(summary, self._measurement, error_maps)
        if self.options.as_json:
            sys.stdout = self._stdout
        if self.is_root and self.options.as_json:
            print(summary.to_json(), flush=True)
        elif self.is_root:
            if result or remarks or not self._reported:
                print(summary, flush=True)
            if self._record is not None and self._recorder.experiment is None:
                print(f"Files are in {_shortest(self.folder)}", flush=True)
        return summary

    def _summary(self, result: Mapping[str, Any], remarks: Mapping[str, str]) -> Summary:
        self.run()
        self._recorder.trim()
        runner, options, reading = self._runner, self.options, self._meter.read()
        measurement = self._measurement = reading.measurement
        return Summary(
            **vars(measurement.figures if measurement else MachineFigures()),
            app=self._app,
            machine=runner.machine.name,
            engine=options.engine,
            format=self.format,
            rounding=options.rounding,
            estimate=options.estimate,
            ranks=runner.world.size,
            flops=reading.flops,
            compute_seconds=reading.compute_seconds,
            validation=runner.machine.validation,
            assumptions=[
                *self._meter.assumptions(reading),
                *self._recorder.assumptions(),
                *self._recorder.policy.unused(),
                *(self._record.notes if self._record else ()),
            ],
            profile=runner.profile(),
            methods=list(dict.fromkeys(runner.methods)),
            fallbacks=list(dict.fromkeys(runner.fallbacks)),
            unconverged=self._meter.unconverged_loops(),
            result=result,
            remarks=remarks,
        )


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _program_name() -> str:
    script = Path(sys.argv[0])
    return (script.parent.name if script.stem == "__main__" else script.stem).strip("-") or "script"
