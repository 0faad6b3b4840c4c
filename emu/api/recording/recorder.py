"""Collecting the statements of a program, each with the user's line that it came from."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from emu.ir.builder import Builder
from emu.ir.callers import Origin, caller, users_frames
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from precision.formats import Arithmetic
from precision.kernel.builder import is_tracing
from precision.kernel.trace import operator_arithmetic
from precision.policy import Policy
from precision.regions import NO_SURROUNDINGS, Surroundings, choices, open_regions
from waferio.errors import WaferbenchError

MAX_LOOP_DEPTH = 16


class Recorder:
    """Hands each statement to `sink`, or to the body of the loop that is being recorded.

    `check` sees a statement first, and may refuse it while the user's call is still on the stack.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        policy: Policy,
        check: Callable[[Statement], None],
        sink: Callable[[Statement], None],
    ) -> None:
        self.arithmetic, self.policy = arithmetic, policy
        self.out_of_scope = weakref.WeakSet[Variable]()  # Those made in loops that have ended.
        self._check, self._sink = check, sink
        self._bodies: list[list[Statement]] = []

    @property
    def is_in_loop(self) -> bool:
        return bool(self._bodies)

    @contextmanager
    def call(
        self, widened_for: Iterable[Variable] = (), *, before_loops: bool = False
    ) -> Iterator[Builder]:
        """A builder for one call on the device. If the call is refused, none of it is recorded.

        It computes in the device's arithmetic, or in f32x2 if one of `widened_for` needs that.
        """
        if is_tracing():
            raise WaferbenchError("A kernel cannot call the device. Do that before or after it.")
        arithmetic = operator_arithmetic(self.arithmetic, [v.format for v in widened_for])
        builder = Builder(Origin(caller(), arithmetic, self._surroundings()))
        yield builder
        for statement in builder.statements:
            self._check(statement)
        sink = self._bodies[-1].append if self._bodies and not before_loops else self._sink
        for statement in builder.statements:
            sink(statement)

    @contextmanager
    def loop_body(self, *arguments: Variable) -> Iterator[list[Statement]]:
        """Collect a body. Afterwards, its `arguments` and all that it made are out of scope."""
        if len(self._bodies) >= MAX_LOOP_DEPTH:
            raise WaferbenchError(f"device.repeat nests up to {MAX_LOOP_DEPTH} deep. Merge loops.")
        self._bodies.append([])
        try:
            yield self._bodies[-1]
        finally:
            made = (variable for statement in self._bodies.pop() for variable in statement.writes)
            self.out_of_scope.update((*arguments, *made))

    def _surroundings(self) -> Surroundings:
        if not (self.policy or open_regions()):
            return NO_SURROUNDINGS
        choice, *masked = choices(self.policy, list(users_frames()), self.policy.default)
        if masked:
            raise WaferbenchError(
                "A region with where= works inside a kernel only. Move it into the kernel."
            )
        return Surroundings(self.policy, choice.setting, choice.regions)
