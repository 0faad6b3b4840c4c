"""What the application knows of a stencil, whether it is built in or a user's."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import emu

STEP = "step"  # An argument of this name is the number of the step, from 0.

Constant = float | str


@dataclass(frozen=True)
class Stencil:
    """`function` returns the new values of its first arguments, which are the fields."""

    name: str
    function: Callable[..., Any]
    ndim: int | None = None
    starts: Mapping[str, float] = field(default_factory=dict)  # Of fields that need no input.
    stable_up_to: Mapping[str, float] = field(default_factory=dict)  # From 0, by argument.

    @property
    def arguments(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def kernel(
        self, arrays: Sequence[str], constants: Mapping[str, Constant], format: str
    ) -> Callable[..., tuple[emu.Array, ...]]:
        """A kernel of the named `arrays`, in that order, whose results are stored in `format`."""

        def advance(*values: emu.Value) -> tuple[emu.Value, ...]:
            call = inspect.signature(self.function).bind_partial()
            call.arguments.update(zip(arrays, values, strict=True))
            call.arguments.update(constants)
            call.apply_defaults()
            new = self.function(*call.args, **call.kwargs)
            results = new if isinstance(new, tuple | list) else [] if new is None else [new]
            for each in results:
                if not isinstance(each, emu.Value | Real):
                    raise emu.WaferbenchError(
                        f"{self.name} returns a value of type {type(each).__name__}. Return the "
                        "fields' new values, as in `return u, v`."
                    )
            return tuple(emu.cast(each, format) for each in results)

        advance.__name__ = self.name
        return emu.kernel(advance)
