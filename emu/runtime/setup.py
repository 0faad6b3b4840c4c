"""Settling a device's arithmetic, and refusing the options that do not go together."""

from emu.runtime.experiment import current_experiment
from emu.runtime.session import Runner
from precision.formats import F32, F32X2, F64, Arithmetic, Rounding, float_format, rounding_mode
from precision.pairs import require_nearest_even
from precision.policy import Policy
from waferio.errors import WaferbenchError


def settle(runner: Runner, policy: Policy) -> Arithmetic:
    """What the options leave open, the policy decides. The runner's options are then complete."""
    options, family, default = runner.options, runner.family, policy.default
    format = float_format(options.format) if options.format else default.storage or default.format
    format = format or (family.default_format if family else F64)
    rounding = rounding_mode(options.rounding)
    rounding = default.rounding or rounding if rounding is Rounding.NEAREST_EVEN else rounding
    has_faults = options.cut or options.flip or options.upset
    if family is not None:
        family.check([F32 if format == F32X2 else format])
    elif options.chips not in (None, 1):
        raise WaferbenchError(f"{runner.machine.name} has no chips. Leave out --chips.")
    elif options.trace or has_faults:
        raise WaferbenchError(
            f"{runner.machine.name} has no cores to emulate. Leave out --trace, "
            "--cut, --flip and --upset, or choose another --machine."
        )
    if options.profile and (options.estimate or has_faults):
        raise WaferbenchError(
            "A profile needs the true values. Leave out --estimate and any fault, or --profile."
        )
    arithmetic = Arithmetic(format, rounding, family is not None and family.flushes)
    if format == F32X2:
        require_nearest_even(format.name, arithmetic)
    chips = family.system.chips if family else 1
    settled = {"format": format.name, "rounding": rounding.value, "chips": chips}
    is_f64 = {format, *policy.formats} == {F64} and not _is_a_trial_of_formats()
    runner.options = options.model_copy(update=settled).completed(is_f64=is_f64)
    return arithmetic


def _is_a_trial_of_formats() -> bool:
    """A command that compares formats needs the same program in all its trials, f64's too."""
    experiment = current_experiment()
    return experiment is not None and (bool(experiment.policy) or "format" in experiment.options)
