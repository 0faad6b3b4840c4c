"""The run from start to summary."""

import shlex
from collections.abc import Iterator
from contextlib import closing, nullcontext

import emu
from apps.common import add_inputs, on_root, require_fit_to_scan
from apps.swe import checkpoints
from apps.swe.checkpoints import REFERENCE, RUN
from apps.swe.findings import Findings
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.output import Output
from apps.swe.pauses import Pauses
from apps.swe.resuming import ChangedError, begin
from apps.swe.scheme import Level
from apps.swe.starts import Start, make_start
from waferio import gridded, stop_signals


def run(options: Options) -> emu.Summary:
    _require_init_fits(options)
    try:
        start, identity, saved, caveat = begin(options)
    except ChangedError:
        if options.afresh is None:
            raise
        return run(options.afresh)
    start.basin.require_stable(options.dt)
    options = options.model_copy(update={"nx": start.basin.nx, "ny": start.basin.ny})
    device = emu.Device.from_options(options, app="swe", resuming=bool(options.resume))
    settled = device.options.model_dump(include={"format", "rounding", "form"})
    options = options.model_copy(update=settled)

    findings = Findings()
    findings.add_problem(options, start.basin)
    add_inputs(start.inputs, findings.result, findings.remarks)
    if caveat:
        findings.remarks["Resumed"] = caveat
    with closing(Output(device, start.basin, options, identity)) as output:
        try:
            reference = _Integration(device, start, saved, options, output).complete()
        except emu.NonFiniteError as error:
            raise emu.NonFiniteError(f"{error}\n{_remedy(options)}") from None
        findings.add_rate(device.report())
        if not options.estimate:
            findings.add_drift(device, output)
        if reference is not None:
            findings.add_errors(reference, output, options)
        else:
            findings.add_no_errors(_why_no_reference(options, saved) or "")
    return device.finish(
        findings.result, findings.remarks, error=findings.error, error_maps=findings.maps
    )


class _Integration:
    """Steps the model between records and pauses. The reference catches up at each pause."""

    def __init__(
        self,
        device: emu.Device,
        start: Start,
        saved: checkpoints.Saved | None,
        options: Options,
        output: Output,
    ) -> None:
        self._options, self._output = options, output
        self._models: dict[str, Model] = {}
        self._pauses = Pauses(device, options, saved.step if saved else 0)
        if self._pauses.next_after(0) < options.steps:
            device.place_for(lambda trial: _record_all(trial, start, options))
        with device.replaying() if saved else nullcontext():
            self._model = self._models[RUN] = Model(device, start, options.settled_form, options.dt)
            output.record(self._model)
            _advance(self._model, saved.step if saved else 0, options, output)
        if _why_no_reference(options, saved) is None:
            host = emu.Device("host")
            with host.replaying() if saved else nullcontext():
                self._models[REFERENCE] = Model(host, start, "classic", options.dt)
                self._models[REFERENCE].advance_to(self._model.step)
        if saved is not None:
            for name, model in self._models.items():
                saved.restore(name, model)
            if saved.step == options.steps:
                output.amend(self._model)

    def complete(self) -> Model | None:
        """Run to the last step, and return the reference if there is one."""
        options, model, reference = self._options, self._model, self._models.get(REFERENCE)
        pauses, device = self._pauses, model.device
        with (
            stop_signals.deferring_termination() if pauses.are_regular else nullcontext(),
            device.progress(options.steps, start=model.step),
        ):
            while (step := pauses.next_after(model.step)) < options.steps:
                _advance(model, step, options, self._output)
                self._pause()
            _advance(model, options.steps, options, self._output)
        if reference is not None:
            with reference.device.progress(
                options.steps, start=reference.step, label="f64 reference"
            ):
                reference.advance_to(options.steps)
        if not options.estimate:
            checkpoints.save(self._models, self._output)
        return reference

    def _pause(self) -> None:
        step, every = self._model.step, self._options.checkpoint_every
        for model in self._models.values():
            model.advance_to(step)
            model.device.run()
        must_stop = self._pauses.must_stop(step)
        if must_stop or (every and step % every == 0):
            checkpoints.save(self._models, self._output)
        if must_stop:
            folder = shlex.quote(str(self._model.device.folder))
            raise emu.StoppedError(f"Step {step:,} is saved. Go on with --resume {folder}")


def _advance(model: Model, target: int, options: Options, output: Output) -> None:
    records = set(_multiples(options.output_every, model.step, target))
    if model.step < target == options.steps:
        records.add(target)
    for step in sorted(records):
        model.advance_to(step)
        output.record(model)
    model.advance_to(target)


def _record_all(device: emu.Device, start: Start, options: Options) -> None:
    model = Model(device, start, options.settled_form, options.dt)
    output = Output(device, start.basin, options, {})
    output.record(model)
    _advance(model, options.steps, options, output)


def _require_init_fits(options: Options) -> None:
    """Before the file's values are scanned. Any start on the same grid needs the same memory."""
    path = options.init
    if path is None or options.resume:
        return
    ny, nx = on_root(lambda: gridded.find_fields(path, Level._fields)[0].shape)
    like = options.model_copy(update={"init": None, "nx": nx, "ny": ny})

    def record(trial: emu.Device) -> None:
        assert isinstance(trial.options, Options)
        model = Model(trial, make_start(like, on_root), trial.options.settled_form, options.dt)
        model.advance_to(min(options.steps, 3))

    require_fit_to_scan(like, nx * ny * len(Level._fields), record)


def _multiples(every: int, after: int, last: int) -> Iterator[int]:
    return iter(range((after // every + 1) * every, last + 1, every) if every else ())


def _why_no_reference(options: Options, saved: checkpoints.Saved | None) -> str | None:
    if saved is not None and REFERENCE not in saved.models:
        options = options.model_copy(update={"reference": False})
    return options.why_no_reference(is_f64=(options.form, options.format) == ("classic", "f64"))


def _remedy(options: Options) -> str:
    if options.form == "classic" and options.format not in ("f32", "f32x2", "f64"):
        return f"The classic form may not suit {options.format}. Use --form scaled."
    return "Use a wider format or, if the flow has become unstable, a smaller --dt."
