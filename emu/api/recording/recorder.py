"""Collecting the statements of a program, each with the user's line that it came from."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from emu.ir.builder import Builder
from emu.ir.callers import Origin, caller, users_frames
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from precision.formats import F32X2, Arithmetic
from precision.kernel.builder import is_tracing
from precision.kernel.trace import operator_arithmetic
from precision.pairs import require_nearest_even
from precision.policy import Policy, Setting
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
        self.has_storage_rule = False  # Whether a rule has chosen the format of any array so far.
        self._check, self._sink = check, sink
        self._settled: tuple[Setting, Surroundings] | None = None  # Within `one_operation`.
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
        Within `one_operation`, the rule comes before both.
        """
        if is_tracing():
            raise WaferbenchError("A kernel cannot call the device. Do that before or after it.")
        rule, surroundings = self._settled or (Setting(), self._surroundings())
        formats = [] if rule.format else [variable.format for variable in widened_for]
        arithmetic = operator_arithmetic(self._under(rule), formats)
        builder = Builder(Origin(caller(), arithmetic, surroundings))
        yield builder
        for statement in builder.statements:
            self._check(statement)
        sink = self._bodies[-1].append if self._bodies and not before_loops else self._sink
        for statement in builder.statements:
            sink(statement)

    def rule(self) -> Setting:
        """What the policy and the open regions say of the user's line, beyond the device's own."""
        rule = Setting() if self._settled or is_tracing() else self._surroundings().setting
        self.has_storage_rule |= rule.storage is not None
        return rule

    @contextmanager
    def one_operation(self, has_format: bool = False) -> Iterator[Setting]:
        """The calls within make up one sum, product or transform, in the line's rule's arithmetic.

        If the operation `has_format` of its own, only the rule's rounding applies.
        """
        rule = Setting(rounding=self.rule().rounding) if has_format else self.rule()
        if rule.format == F32X2:
            require_nearest_even(F32X2.name, self._under(rule))
        outer = self._settled
        self._settled = outer or (rule, self._surroundings().without_rules())
        try:
            yield rule
        finally:
            self._settled = outer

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

    def _under(self, rule: Setting) -> Arithmetic:
        own = self.arithmetic
        if not (rule.format or rule.rounding):
            return own
        return replace(
            own, format=rule.format or own.format, rounding=rule.rounding or own.rounding
        )

    def _surroundings(self) -> Surroundings:
        if not (self.policy or open_regions()):
            return NO_SURROUNDINGS
        # A default that the device has taken up is no rule: the policy then acts as --format does.
        format, rounding, _ = self.policy.default
        default = Setting(
            None if format == self.arithmetic.format else format,
            None if rounding == self.arithmetic.rounding else rounding,
        )
        choice, *masked = choices(self.policy, list(users_frames()), default)
        if masked:
            raise WaferbenchError(
                "A region with where= works inside a kernel only. Move it into the kernel."
            )
        return Surroundings(self.policy, choice.setting, choice.regions)
