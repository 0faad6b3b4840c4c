"""What is fixed when a device is made: its machine, its options and its arithmetic."""

from dataclasses import dataclass

from emu.ir.spreading import ON_ONE_CORE, Spreading
from emu.machines.catalogue import load_machine
from emu.machines.schema import Machine
from emu.mpi.process import world
from emu.mpi.world import World
from emu.options import Options
from emu.passes.rewriting import Target
from emu.plan.fitting import Constraints
from emu.plan.placement import Placement
from emu.runtime.estimating import Estimator
from emu.runtime.experiment import Experiment, current_experiment
from emu.targets.common.family import Family, family_of
from precision.formats import (
    F32,
    F32X2,
    F64,
    Arithmetic,
    BlockFormat,
    Format,
    Rounding,
    float_format,
    rounding_mode,
)
from precision.pairs import require_nearest_even
from precision.policy import Policy
from waferio.errors import WaferbenchError


@dataclass(frozen=True)
class Setup:
    machine: Machine
    family: Family | None  # None on the host.
    options: Options
    arithmetic: Arithmetic
    policy: Policy
    world: World
    checks: bool  # Whether a non-finite value stops the run.
    computes_values: bool

    @property
    def uses_cycles(self) -> bool:
        return self.options.engine == "cycle"

    @property
    def constraints(self) -> Constraints:
        options = self.options
        wrap = None if options.wrap == "auto" else options.wrap
        overlap = None if options.overlap == "auto" else options.overlap == "on"
        in_dram, optimizes = options.memory == "dram", options.optimize != "off"
        return Constraints(options.core_counts, wrap, overlap, options.block, in_dram, optimizes)

    @property
    def may_idle_cores(self) -> bool:
        """Whether a program may run on a part of its cores. A fault names places among them all."""
        options = self.options
        return self.constraints.optimized and not (options.cut or options.flip or options.upset)

    @property
    def spreading(self) -> Spreading:
        family, options = self.family, self.options
        if family is None or options.spread == "off" or family.most_cores == 1:
            return ON_ONE_CORE
        is_rectangle = family.most_cores == family.columns * family.rows
        whole = (family.columns, family.rows) if is_rectangle else None
        return Spreading(options.spread_counts, whole)

    def target(self, placement: Placement | None) -> Target:
        """What the passes may know, given the placement that an earlier run has chosen."""
        family, run = self.family, (self.checks, self.options.profile, self.computes_values)
        if family is None:
            return Target(*run, fast_math=self.options.fast_math)
        given = (placement.columns, placement.rows) if placement else self.options.core_counts
        cores = given or (1, 1)
        units = family.matrix_engine, family.stencil_phases, family.units
        is_square = cores[0] == cores[1]
        return Target(
            *(*run, family.name, False, *units, family.has_library),
            has_mixed_sums=family.has_mixed_sums,
            spreading=self.spreading,
            may_be_square=is_square,
            tree_costs=family,
            estimate=Estimator(family, given),
            fast_math=self.options.fast_math,
        )

    def require_formats(self, *formats: Format | BlockFormat) -> None:
        if self.family is not None:
            self.family.check(formats)

    def require_injectable_faults(self) -> None:
        for name in ("cut", "flip", "upset"):
            if not getattr(self.options, name):
                continue
            if self.family is None or name not in self.family.faults:
                raise WaferbenchError(
                    f"{self.machine.name} takes no --{name}. --cut and --flip act on a wafer's "
                    "links, and --upset on an LPU; between chips, give --set dead_links=0-1."
                )
            if not self.uses_cycles or self.options.estimate:
                raise WaferbenchError(
                    f"--{name} acts on real values. Add --engine cycle, and leave out --estimate."
                )


def settle(
    options: Options,
    policy: Policy | None = None,
    allow_non_finite: bool = False,
    experiment: Experiment | None = None,
) -> Setup:
    """Complete the options, and refuse those that do not go together.

    An experiment overrides the options. What they leave open, the policy decides.
    """
    if experiment is not None:
        options, policy = experiment.changed(options), experiment.policy or policy
    policy = Policy.load(options.policy) if options.policy else policy or Policy()
    machine = load_machine(options.machine, options.overrides)
    family, default = family_of(machine, options.chips), policy.default
    format = float_format(options.format) if options.format else default.storage or default.format
    format = format or (family.default_format if family else F64)
    rounding = rounding_mode(options.rounding)
    rounding = default.rounding or rounding if rounding is Rounding.NEAREST_EVEN else rounding
    if family is not None:
        family.check([F32 if format == F32X2 else format])
    _require_compatible(options, machine, family)
    arithmetic = Arithmetic(format, rounding, family is not None and family.flushes)
    if format == F32X2:
        require_nearest_even(format.name, arithmetic)
    chips = family.system.chips if family else 1
    settled = {"format": format.name, "rounding": rounding.value, "chips": chips}
    if options.spread == "auto":  # A run file keeps this, and gains the cores that were chosen.
        settled["spread"] = options.cores or "any"
    running = current_experiment()
    # A command that compares formats needs the same program in all its trials, f64's too.
    compares_formats = running is not None and (bool(running.policy) or "format" in running.options)
    is_f64 = {format, *policy.formats} == {F64} and not compares_formats
    options = options.model_copy(update=settled).completed(is_f64=is_f64)
    has_values = not (options.estimate or (running and running.blank))
    checks = not allow_non_finite
    return Setup(machine, family, options, arithmetic, policy, world(), checks, has_values)


def _require_compatible(options: Options, machine: Machine, family: Family | None) -> None:
    has_faults = options.cut or options.flip or options.upset
    if family is None and options.chips not in (None, 1):
        raise WaferbenchError(f"{machine.name} has no chips. Leave out --chips.")
    if family is None and (options.trace or has_faults):
        raise WaferbenchError(
            f"{machine.name} has no cores to emulate. Leave out --trace, "
            "--cut, --flip and --upset, or choose another --machine."
        )
    if options.memory and not (family and family.spill_bytes(Placement(1, 1))):
        raise WaferbenchError(f"{machine.name} has no DRAM beside its cores. Leave out --memory.")
    if family is None and options.schedule:
        raise WaferbenchError(
            f"{machine.name} has no cores to schedule. Leave out --schedule, or choose another "
            "--machine."
        )
    if options.schedule and options.optimize == "off":
        raise WaferbenchError("A schedule is for optimised code. Leave out --optimize off, or it.")
    if options.profile and options.fast_math:
        raise WaferbenchError("A profile follows the lines as written. Leave out --fast-math.")
    if options.profile and (options.estimate or has_faults):
        raise WaferbenchError(
            "A profile needs the true values. Leave out --estimate and any fault, or --profile."
        )
