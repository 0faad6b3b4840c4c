"""What every operation declares about itself, and the analyses that need nothing more."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, ClassVar, Self

from emu.ir.callers import Origin
from emu.ir.variable import Variable
from precision.kernel.graph import Graph, SourceLine, Triple

# Marks a field that changes no value. Fingerprints and the printer leave it out.
LABEL: dict[str, Any] = {"is_label": True}


@dataclass(frozen=True, eq=False)
class Statement:
    """One use of an operation. A subclass is an operation, and overrides the facts that differ.

    A subclass's fields are its attributes. They are printed and fingerprinted without further code.
    """

    reads: tuple[Variable, ...]
    writes: tuple[Variable, ...]
    origin: Origin | None = field(default=None, kw_only=True, metadata=LABEL)
    # The profiler added it: it is not checked for faults, and not counted for random numbers.
    is_shadow: bool = field(default=False, kw_only=True, metadata=LABEL)
    # It is not counted for random numbers, as when machines differ in what they need of it.
    is_uncounted: bool = field(default=False, kw_only=True, metadata=LABEL)

    is_check: ClassVar[bool] = False  # It writes nothing, and only the host's engine does it.
    is_transfer: ClassVar[bool] = False  # It moves values between the host and the device.
    only_moves: ClassVar[bool] = False  # Its results are points of its operands, unchanged.
    works_in_place: ClassVar[bool] = False  # A result may take the storage of a dying operand.
    rounds: ClassVar[bool] = False  # It is no plain kernel, and a profile measures it as a whole.
    noun: ClassVar[str] = "result"  # What a profile calls it.

    @property
    def name(self) -> str:
        return re.sub(r"\B([A-Z])", r"_\1", type(self).__name__).lower()

    @property
    def line(self) -> SourceLine | None:
        """The user's line that recorded this statement."""
        return self.origin and SourceLine(*self.origin.caller[:2])

    @property
    def kernel(self) -> Graph | None:
        return None

    @property
    def on_cores(self) -> Graph | None:
        """The kernel as an emulated machine runs it."""
        return self.kernel

    @property
    def nested(self) -> tuple[Statement, ...]:
        """The statements inside this one."""
        return ()

    @property
    def flops(self) -> int:
        """The floating-point operations of one execution. A machine may do more, on halos."""
        return 0

    @property
    def launches(self) -> int:
        """How many operations this runs, if no loop stops early. Their count keys random bits."""
        return 0 if self.is_transfer or self.is_shadow or self.is_uncounted or self.is_check else 1

    @property
    def draws(self) -> bool:
        """Whether it consumes random bits."""
        return self.kernel is not None and self.kernel.draws

    @property
    def is_counted(self) -> bool:
        """Whether the count of launches before it matters, or that after it depends on values."""
        return self.draws

    @property
    def is_pinned(self) -> bool:
        """Whether an optimiser must keep it, and keep its order with others of its kind."""
        return self.is_transfer or self.is_counted

    @property
    def identity(self) -> Hashable:
        """A value that is equal for statements that do the same to the same operands."""
        own = (getattr(self, name) for name in _attribute_names(type(self)))  # type: ignore[arg-type]
        return type(self).__name__, tuple(own), tuple(variable.type for variable in self.writes)

    @property
    def is_free(self) -> bool:
        """Whether the emulated machine never sees it, as with a checkpoint's transfers."""
        return False

    @property
    def depends_on_placement(self) -> bool:
        """Whether its bits depend on how arrays are cut into tiles, as a sum's do."""
        return False

    @property
    def awaits_values(self) -> bool:
        """Whether its traffic depends on values, and is assumed until a run has measured it."""
        return False

    @property
    def converts_operands(self) -> bool:
        """Whether it rounds its operands to a format of its own before it computes."""
        return False

    def in_f64(self) -> Self:
        """The same operation, computing in f64, as on a profile's shadows."""
        return self

    def without_callbacks(self) -> Self:
        """A copy that keeps none of the user's functions or data alive, for after it has run."""
        return self

    def renamed(self, names: Mapping[Variable, Variable]) -> Self:
        """A copy that reads and writes other variables."""
        reads, writes = (tuple(names.get(v, v) for v in side) for side in (self.reads, self.writes))
        return replace(self, reads=reads, writes=writes)


@cache
def _attribute_names(kind: type[Statement]) -> list[str]:
    own = (field for field in fields(kind) if field.name not in ("reads", "writes"))
    return [field.name for field in own if field.metadata != LABEL]


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, those inside loops too."""
    for statement in statements:
        yield statement
        if statement.nested:
            yield from walk(statement.nested)


def inputs_of(statements: Sequence[Statement]) -> list[Variable]:
    """The variables that these statements read and none of them writes, in order of first use."""
    written = {variable for statement in statements for variable in statement.writes}
    return list(dict.fromkeys(v for s in statements for v in s.reads if v not in written))


def last_uses(statements: Sequence[Statement], kept: Collection[Variable]) -> list[list[Variable]]:
    """Liveness: for each statement, the variables that are not needed after it."""
    seen, deaths = set(kept), []
    for statement in reversed(statements):
        touched = dict.fromkeys((*statement.reads, *statement.writes))
        deaths.append([variable for variable in touched if variable not in seen])
        seen.update(touched)
    return deaths[::-1]


def grids(statements: Iterable[Statement]) -> set[Triple]:
    return {variable.grid for statement in walk(statements) for variable in statement.writes}
