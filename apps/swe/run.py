"""The run from start to summary."""

from collections.abc import Iterator
from contextlib import closing, nullcontext

import emu
from apps.swe import checkpoints
from apps.swe.findings import Findings, compare
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.output import Output
from apps.swe.scheme import Level
from apps.swe.starts import Start, make_start

_RUN, _REFERENCE = "run", "reference"


def run(options: Options) -> emu.Summary:
    start, saved = _starting_point(options)
    start.basin.require_stable(options.dt)
    options = options.model_copy(update={"nx": start.basin.nx, "ny": start.basin.ny})
    device = emu.Device.from_options(options, app="swe", resuming=bool(options.resume))
    options = options.model_copy(update={"format": device.format})

    findings = Findings()
    findings.add_problem(options, start.basin)
    with closing(Output(device, start.basin, options)) as output:
        try:
            reference = _Integration(device, start, saved, options, output).complete()
        except emu.NonFiniteError as error:
            raise emu.NonFiniteError(f"{error}\n{_remedy(options)}") from None
        findings.add_rate(device.report())
        if not options.estimate:
            findings.add_drift(device, output)
        if reference is not None:
            findings.add_errors(compare(reference, output), options)
        else:
            findings.add_no_errors(_why_no_reference(options, saved) or "")
    return device.finish(findings.result, findings.remarks)


class _Integration:
    """Steps the model between records and checkpoints. The reference catches up at checkpoints."""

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
        with device.replaying() if saved else nullcontext():
            self._model = self._models[_RUN] = Model(device, start, options.form, options.dt)
            output.record(self._model)
            self._advance_to(saved.step if saved else 0)
        if _why_no_reference(options, saved) is None:
            host = emu.Device("host")
            with host.replaying() if saved else nullcontext():
                self._models[_REFERENCE] = Model(host, start, "classic", options.dt)
                self._models[_REFERENCE].advance_to(self._model.step)
        if saved is not None:
            for name, model in self._models.items():
                saved.restore(name, model)
            if saved.step == options.steps:
                output.amend(self._model)

    def complete(self) -> Model | None:
        """Run to the last step, and return the reference if there is one."""
        options, model, reference = self._options, self._model, self._models.get(_REFERENCE)
        every = 0 if options.estimate else options.checkpoint_every
        with model.device.progress(options.steps, start=model.step):
            for step in _multiples(every, model.step, options.steps - 1):
                self._advance_to(step)
                self._checkpoint()
            self._advance_to(options.steps)
        if reference is not None:
            with reference.device.progress(
                options.steps, start=reference.step, label="f64 reference"
            ):
                reference.advance_to(options.steps)
        if not options.estimate:
            self._checkpoint()
        return reference

    def _advance_to(self, target: int) -> None:
        options, model = self._options, self._model
        records = set(_multiples(options.output_every, model.step, target))
        if model.step < target == options.steps:
            records.add(target)
        for step in sorted(records):
            model.advance_to(step)
            self._output.record(model)
        model.advance_to(target)

    def _checkpoint(self) -> None:
        for model in self._models.values():
            model.advance_to(self._model.step)
        checkpoints.save(self._models, self._options)


def _starting_point(options: Options) -> tuple[Start, checkpoints.Saved | None]:
    on_root, folder = emu.Device("host").on_root, options.out
    saved = None
    if options.resume and folder is not None:
        saved = on_root(lambda: checkpoints.find(folder, options))
    if saved is not None:
        return Start(saved.basin, Level(None, None, None)), saved
    return make_start(options, on_root), None


def _multiples(every: int, after: int, last: int) -> Iterator[int]:
    return iter(range((after // every + 1) * every, last + 1, every) if every else ())


def _why_no_reference(options: Options, saved: checkpoints.Saved | None) -> str | None:
    if options.estimate:
        return "Not checked: an estimate computes no values."
    arithmetic = options.form, options.format, options.rounding, options.policy
    if arithmetic == ("classic", "f64", "nearest-even", None):
        return "This run is itself the f64 reference."
    if not options.reference or (saved is not None and _REFERENCE not in saved.models):
        return "Not checked: the run was made with --no-reference."
    return None


def _remedy(options: Options) -> str:
    if options.form == "classic" and options.format not in ("f32", "f32x2", "f64"):
        return f"The classic form may not suit {options.format}. Use --form scaled."
    return "Use a wider format or, if the flow has become unstable, a smaller --dt."
