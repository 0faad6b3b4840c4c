"""Starting the kernels of a launch on every core."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

from emu.ir.callers import calling_line
from emu.targets.common.by_hand import mistake
from emu.targets.tensix.by_hand.compute import ComputeCore
from emu.targets.tensix.by_hand.core import Core
from emu.targets.tensix.by_hand.data_movement import DataMovementCore
from emu.targets.tensix.by_hand.indices import Coord, name_cores
from emu.targets.tensix.by_hand.instances import Instance, Role
from emu.targets.tensix.by_hand.state import LaunchState
from precision.kernel.trace import Kernel

Function = Callable[..., object]
Arguments = Mapping[Coord, Sequence[Any]]


def run_kernels(
    state: LaunchState, functions: Mapping[Role, Function], arguments: Arguments | None
) -> list[Instance]:
    """Run the kernels on every core, until each has ended or waits for ever."""
    coords, line = list(state.layout.tiles), calling_line()
    arguments = dict.fromkeys(coords, ()) if arguments is None else arguments
    _check_arguments(arguments, coords)
    _check_functions(functions, arguments)
    bodies: dict[Instance, Callable[[], object]] = {}
    for number, (coord, role) in enumerate(product(coords, functions)):
        instance = Instance(number, len(coords) * len(functions), role, coord, line)
        core = (ComputeCore if role is Role.COMPUTE_KERNEL else DataMovementCore)(state, instance)
        bodies[instance] = partial(_run, functions[role], core, arguments[coord])
    state.scheduler.run(bodies)
    return list(bodies)


def _run(function: Function, core: Core, arguments: Sequence[Any]) -> object:
    result = function(core, *arguments)
    core._finish()
    return result


def _check_arguments(arguments: object, coords: list[Coord]) -> None:
    form = "Give a dictionary with a tuple for each core, as in {(x, y): (first, count)}."
    if not isinstance(arguments, Mapping):
        raise mistake(f"arguments is a {type(arguments).__name__}. {form}")
    for coord, own in arguments.items():
        if coord not in coords:
            raise mistake(f"arguments names {coord!r}, which is no core of the layout. {form}")
        if not isinstance(own, tuple | list):
            raise mistake(f"The arguments of core {coord} are {own!r}. {form}")
    if missing := [coord for coord in coords if coord not in arguments]:
        raise mistake(f"arguments leaves out {name_cores(missing)}. {form}")


def _check_functions(functions: Mapping[Role, Function], arguments: Arguments) -> None:
    if not functions:
        raise mistake("There is nothing to launch. Give reader=, compute= or writer=.")
    for role, function in functions.items():
        if not callable(function) or isinstance(function, Kernel):
            raise mistake(
                f"The {role} is a {type(function).__name__}. Give a plain function of the core "
                "and its arguments; an @emu.kernel goes into core.apply."
            )
        try:
            signature = inspect.signature(function)
        except ValueError:  # Some built-in functions have none.
            continue
        for coord, own in arguments.items():
            try:
                signature.bind(None, *own)
            except TypeError as error:
                raise mistake(
                    f"The {role} takes {signature}, and on core {coord} gets the core and "
                    f"{len(own)} more: {error}. All three kernels get the same arguments."
                ) from None
