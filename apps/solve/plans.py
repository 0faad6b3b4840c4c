"""From the options to a program: the method, its counts, and what an estimate assumes of those."""

import math
from dataclasses import dataclass

import emu
from apps.solve import multigrid
from apps.solve.formats import Formats
from apps.solve.krylov import Krylov
from apps.solve.lu import LU
from apps.solve.options import MOST_ITERATIONS, Options
from apps.solve.problems import MOST_DENSE_ROWS, FromFile, Poisson, Problem, RandomDense
from apps.solve.refinement import Outcome, Solver, refine
from apps.solve.systems import DenseMatrix, SparseMatrix, SplitMatrix, Stencil, System

_MOST = {"cg": 10_000, "bicgstab": 10_000, "multigrid": 100, "lu": 30}
_MOST_RESTARTS = 30
_STALLED = 2  # BiCGStab starts again after so many iterations for each unknown.
# What an estimate assumes: a V-cycle's factor, and a Krylov method's iterations for each digit on
# a matrix whose condition is not known.
_V_CYCLE_FACTOR, _ITERATIONS_A_DIGIT = 0.2, 20


@dataclass(frozen=True)
class Plan:
    """A solve of `passes` refinements at most, each of `per_pass` iterations at most."""

    problem: Problem
    options: Options
    formats: Formats
    method: str
    tolerance: float
    passes: int
    per_pass: int
    budget: int  # The iterations of all passes together.

    @classmethod
    def of(cls, device: emu.Device, problem: Problem, options: Options) -> "Plan":
        method, formats = _method(problem, options), Formats.of(device, options.refine)
        tolerance = options.tolerance or (1e-15 if method == "lu" else 1e-6)
        budget = options.iterations or _MOST[method]
        is_krylov = method in ("cg", "bicgstab")
        passes, per_pass = (_MOST_RESTARTS, budget) if is_krylov else (budget, 1)
        if method == "bicgstab" and options.refine:
            per_pass = min(per_pass, _STALLED * problem.size)
        if device.options.estimate:
            passes, per_pass = _assumed(problem, method, formats, tolerance, options)
            budget = passes * per_pass
        if not options.refine and method != "multigrid":
            passes = 1
        return cls(problem, options, formats, method, tolerance, passes, per_pass, budget)

    @property
    def pivots(self) -> bool:
        return (
            not self.problem.is_dominant
            if self.options.pivot == "auto"
            else self.options.pivot == "on"
        )

    @property
    def levels(self) -> int:
        return multigrid.level_count(self.problem.shape, self.options.levels)

    def record(self, device: emu.Device) -> tuple[System, Outcome]:
        system = self._system(device)
        least = _least_reduction(self.formats) if self.options.refine else 0.0
        solver = self._solver(device, system)
        return system, refine(
            system, solver, self.tolerance, least, self.passes, self.budget, self.method == "lu"
        )

    @property
    def _width(self) -> int:
        return min(self.options.panel, max(2, self.problem.size))

    def _system(self, device: emu.Device) -> System:
        problem, formats = self.problem, self.formats
        dense = SplitMatrix if formats.wide == "f32x2" != formats.narrow else DenseMatrix
        if self.method == "lu":
            return dense(
                device, problem, formats, self._width * math.ceil(problem.size / self._width)
            )
        if isinstance(problem, FromFile):
            if formats.narrow == "f32x2":
                raise emu.WaferbenchError(
                    "A sparse product has no f32x2. Give --format f32, which is refined in f32x2."
                )
            return SparseMatrix(device, problem, formats, self.options.precondition == "jacobi")
        if isinstance(problem, Poisson):
            return Stencil(device, problem, formats)
        return dense(device, problem, formats, problem.size)

    def _solver(self, device: emu.Device, system: System) -> Solver:
        if self.method == "multigrid":
            return lambda r, _, done: (multigrid.v_cycle(device, r, self.levels), done + 1)
        if self.method == "lu" and isinstance(system, DenseMatrix):
            lu = LU(device, self.formats, self._width, self.pivots)
            factors = lu.factorise(system.matrix)
            return lambda r, _, done: (lu.solve(factors, r), done + 1)
        return Krylov(device, self.formats, system.times, self.method, self.per_pass, self.budget)


def _method(problem: Problem, options: Options) -> str:
    method: str = options.method
    if method == "auto":
        return "lu" if options.size else "cg" if problem.is_symmetric else "bicgstab"
    if method == "cg" and not problem.is_symmetric:
        raise emu.WaferbenchError(
            "Conjugate gradients need a symmetric matrix, and this one is not. Use bicgstab or lu."
        )
    if method == "lu" and not isinstance(problem, RandomDense) and problem.size > MOST_DENSE_ROWS:
        raise emu.WaferbenchError(
            f"LU makes a matrix dense, and takes up to {MOST_DENSE_ROWS:,} rows of a sparse one; "
            f"this has {problem.size:,}. Use another --method."
        )
    return method


def _least_reduction(formats: Formats) -> float:
    """What one Krylov solve may be asked for, before its rounding errors make more pointless."""
    return float(formats.epsilon ** (2 / 3))


def _assumed(
    problem: Problem, method: str, formats: Formats, tolerance: float, options: Options
) -> tuple[int, int]:
    """The passes and the iterations in each, for an estimate. A narrower format needs more."""
    factor = {"multigrid": _V_CYCLE_FACTOR, "lu": min(0.5, 16 * formats.epsilon)}.get(method)
    if factor:
        return options.iterations or math.ceil(math.log(tolerance) / math.log(factor)), 1
    if options.iterations:
        return 1, options.iterations
    reduction = max(tolerance, _least_reduction(formats)) if options.refine else tolerance
    passes, digits = math.ceil(math.log(tolerance) / math.log(reduction)), math.log10(2 / reduction)
    per_digit: float = _ITERATIONS_A_DIGIT
    if isinstance(problem, Poisson):  # CG's bound, by the condition number.
        least = sum(2 - 2 * math.cos(math.pi / n) for n in problem.shape)
        per_digit = math.log(10) * math.sqrt(problem.norm / least) / 2
    return passes, min(MOST_ITERATIONS // passes, math.ceil(per_digit * digits))
