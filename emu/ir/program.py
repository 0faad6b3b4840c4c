"""A program, as a pass takes it and gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.report.summary import MethodFigures
from precision.kernel.graph import SourceLine


@dataclass(frozen=True)
class Program:
    """The statements that were recorded since a device last ran.

    They may read the `outputs` of the device's previous program. So a pass that replaces variables
    says by what, in one of the mappings, and finds that mapping again in the next program.
    """

    statements: tuple[Statement, ...] = ()
    outputs: frozenset[Variable] = frozenset()  # The variables that are needed afterwards.
    spread: Mapping[Variable, Variable] = field(default_factory=dict)
    layouts: Mapping[Variable, Variable] = field(default_factory=dict)
    words: Mapping[Variable, tuple[Variable, ...]] = field(default_factory=dict)
    shadows: Mapping[Variable, Variable] = field(default_factory=dict)
    # For the summary: the line of each emulated product, and how it is done.
    methods: tuple[tuple[SourceLine | None, MethodFigures], ...] = ()
