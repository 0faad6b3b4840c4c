"""From options to a problem that is known to be whole."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

import emu
from apps.common import check_inputs, discard, extents, spell
from apps.stencil import arguments
from apps.stencil.definition import STEP, Stencil
from apps.stencil.kernel_files import blaming, load_stencil
from apps.stencil.kernels import BUILT_IN, HEAT, heat_for
from apps.stencil.options import Options
from apps.stencil.problem import Problem, Shape
from waferio.array_files import ArrayFile
from waferio.errors import unknown_name

_DEFAULT_SHAPES = {1: (4096,), 2: (256, 256), 3: (32, 64, 64)}


def pose(options: Options) -> Problem:
    inputs = arguments.given_inputs(options)
    stated = extents(options.shape) if options.shape else ()
    ndims = [len(given.shape) for given in inputs.values() if isinstance(given, ArrayFile)]
    stencil = _stencil(options, len(stated) or max(ndims, default=0))
    inputs = arguments.aligned(stencil, arguments.named_inputs(stencil, inputs))
    files = [given for given in inputs.values() if isinstance(given, ArrayFile)]
    shape = _grid(stated, files) or _DEFAULT_SHAPES[stencil.ndim or 0]
    if both := inputs.keys() & options.parameters.keys():
        raise emu.WaferbenchError(f"--input and --parameter both give {min(both)}. Leave out one.")
    constants = {k: x for k, x in arguments.constants(stencil, options).items() if k not in inputs}
    arrays = {
        name: inputs.get(name, stencil.starts.get(name))
        for name in stencil.arguments
        if name in inputs or name not in (*constants, STEP)
    }
    lacking = [name for name, given in arrays.items() if given is None]
    if lacking and files and options.shape is None:
        raise emu.WaferbenchError(
            f"{stencil.name} needs {lacking[0]}. Give --input {lacking[0]}=FILE, or a number with "
            f"--input {lacking[0]}=0 for a field or --parameter {lacking[0]}=1 for a scalar."
        )
    for name, limit in stencil.stable_up_to.items():
        value = inputs[name] if name in inputs else float(constants[name])
        if not isinstance(value, ArrayFile):  # A file waits for `check_files`.
            arguments.require_stable(name, value, limit, stencil)
    boundaries = arguments.boundaries(stencil, options, arrays, len(shape))
    problem = Problem(stencil, shape, options.steps, options.seed, arrays, boundaries, constants)
    return replace(problem, fields=_fields(problem, options))


def check_files(device: emu.Device, problem: Problem, options: Options) -> None:
    """Refuse values that are missing, or that make the stencil unstable."""

    def record(trial: emu.Device) -> None:
        for field in problem.record(trial).values():
            trial.write(field, discard)

    files = {name: given for name, given in problem.arrays.items() if isinstance(given, ArrayFile)}
    check_inputs(device, list(files.values()), options, record)
    for name, limit in problem.stencil.stable_up_to.items():
        if name in files and not options.estimate:
            arguments.require_stable(name, files[name], limit, problem.stencil)


def _grid(stated: Shape, files: list[ArrayFile]) -> Shape:
    """Empty if nothing gives it."""
    shapes = {str(each.spec): each.shape for each in files}
    try:
        grid = np.broadcast_shapes(stated, *shapes.values()) if files else stated
    except ValueError:
        grid = None
    if grid is None or (stated and grid != stated):
        shapes |= {"--shape": stated} if stated else {}
        listed = ", ".join(f"{name} is {spell(each)}" for name, each in shapes.items())
        raise emu.WaferbenchError(
            f"The shapes differ: {listed}. Give fields of one shape, and coefficients that "
            "broadcast to it."
        )
    return grid


def _stencil(options: Options, ndim: int) -> Stencil:
    """`ndim` is 0 if nothing gives the grid."""
    if options.kernel_file:
        stencil = load_stencil(*options.kernel_file)
        if not ndim:
            raise emu.WaferbenchError(f"{stencil.name} needs a grid. Give --input FILE or --shape.")
        return stencil
    name = options.kernel.lower()
    if name == HEAT:
        return heat_for(ndim or 2)
    if name not in BUILT_IN:
        raise unknown_name("kernel", options.kernel, [HEAT, *BUILT_IN, "FILE.py:FUNCTION"])
    if ndim not in (0, BUILT_IN[name].ndim):
        raise emu.WaferbenchError(
            f"{name} is for {BUILT_IN[name].ndim}-D grids, and this one is {ndim}-D. Give another "
            f"grid, or use --kernel {HEAT}, which suits any."
        )
    return BUILT_IN[name]


def _fields(problem: Problem, options: Options) -> tuple[str, ...]:
    stencil, names = problem.stencil, tuple(problem.stencil.arguments)
    # Before the trial too, which would index a number.
    _require_fields(problem, (names[0], *stencil.starts))
    with blaming(options.kernel_file[0]) if options.kernel_file else nullcontext():
        count = problem.trial()
    if count > len(names):
        raise emu.WaferbenchError(
            f"{stencil.name} returns {count} values, but takes {len(names)}. Give it an argument "
            "for each field, in the order in which they are returned."
        )
    _require_fields(problem, names[:count])
    return names[:count]


def _require_fields(problem: Problem, names: tuple[str, ...]) -> None:
    for name in names:
        if name not in problem.arrays:
            raise emu.WaferbenchError(
                f"{name} is a field of {problem.stencil.name}, which returns its first arguments' "
                f"new values, so it cannot be a scalar. Give --input {name}=FILE or {name}=NUMBER."
            )
        file = problem.arrays[name]
        if isinstance(file, ArrayFile) and file.shape != problem.shape:
            raise emu.WaferbenchError(
                f"{file.spec} is {spell(file.shape)}, but the field {name} must cover the grid of "
                f"{spell(problem.shape)}. Give arrays of one shape."
            )
