"""The last stage for op-mode: markers become code without branches, which LLVM can vectorise."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from precision.profiling.compiled.llvm_text import Function, Instruction, Module, derived, value_of
from precision.profiling.compiled.marking import MARKER
from precision.profiling.compiled.tables import FunctionTable, Operation

QUICK = "quick"
SINGLE, STORAGE = 1, 2  # As runtime.h numbers a line's units.

_COUNTERS = 900_000  # The numbers of our own metadata start here.


class Marker(NamedTuple):
    """`group` is the number of the counter that starts here, if one does."""

    result: str | None
    frame: str
    table: FunctionTable
    number: int
    operands: list[str]  # With their types.
    group: int | None = None

    @property
    def operation(self) -> Operation:
        return self.table.operations[self.number]

    @property
    def type(self) -> str:
        return "float" if self.operation.is_single else "double"

    @property
    def unit(self) -> str:
        """The call that gives the arithmetic in which it rounds."""
        own = self.operation
        kind = SINGLE * own.is_single + STORAGE * (own.kind == "assignment")
        return f"call ptr @quick_unit(ptr {self.frame}, i32 {own.line}, i32 {kind})"

    @property
    def condition(self) -> str | None:
        """If it only counts where something holds."""
        return self.operands[0] if self.operation.kind == "unfollowed" and self.operands else None


Step = Instruction | Marker


def grouped(function: Function, tables: Sequence[FunctionTable]) -> Iterator[Step]:
    """A function's steps. Markers with no label or call between them join one group."""
    groups: dict[str, list[int]] = {}
    for instruction in function.body:
        call = instruction.call
        if not (call and call.name.startswith(MARKER)):
            if instruction.label or (call and not call.name.startswith(("llvm.", "precision_"))):
                groups = {}
            yield instruction
            continue
        frame, table, number = map(value_of, call.arguments[:3])
        operands = [f"{own.split()[0]} {value_of(own)}" for own in call.arguments[3:]]
        marker = Marker(instruction.result, frame, tables[int(table)], int(number), operands)
        groups = {} if marker.condition else groups
        if frame not in groups:
            marker = marker._replace(group=len(marker.table.groups))
            marker.table.groups.append(groups.setdefault(frame, []))
        groups[frame].append(marker.number)
        groups = {} if marker.condition else groups
        yield marker


class Code:
    """The lines of a function that is being written. `functions` are those that it must declare."""

    def __init__(self, functions: dict[str, str]) -> None:
        self.lines: list[str] = []
        self._functions, self._count = functions, 0

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, instruction: str, name: str | None = None) -> str:
        self._count += 1
        name = name or f"%lowered.{self._count}"
        self.do(f"{name} = {instruction}")
        return name

    def widened(self, operand: str) -> str:
        """An operand with its type, as a double."""
        is_double = operand.startswith("double")
        return value_of(operand) if is_double else self.let(f"fpext {operand} to double")

    def narrowed(self, value: str, type: str, name: str | None = None) -> str:
        how = "fptrunc" if type == "float" else "bitcast"
        return self.let(f"{how} double {value} to {type}", name)

    def function_of(self, name: str, type: str, values: Sequence[str]) -> str:
        """A mathematical function of doubles, computed in `type`. "c." marks the C library's."""
        is_single = type == "float"
        if name.startswith("c.") or name == "fmod":
            symbol = name.removeprefix("c.") + "f" * is_single
        else:
            symbol = f"llvm.{name}.{'f32' if is_single else 'f64'}"
        self._functions[symbol] = f"declare {type} @{symbol}({', '.join([type] * len(values))})\n"
        arguments = ", ".join([f"{type} {self.narrowed(value, type)}" for value in values])
        call = f"call {type} @{symbol}({arguments}) nounwind willreturn memory(none)"
        return self.widened(f"{type} {self.let(call)}")

    def count(self, marker: Marker) -> None:
        counter = self.let(f"call ptr @quick_group(ptr {marker.frame}, i32 {marker.group})")
        step = self.let(f"zext {marker.condition} to i64") if marker.condition else 1
        scope = f"!alias.scope !{_COUNTERS}"
        total = self.let(f"add i64 {self.let(f'load i64, ptr {counter}, {scope}')}, {step}")
        self.do(f"store i64 {total}, ptr {counter}, {scope}")


class Aliasing:
    """Tells LLVM that the program's memory holds no counter, or no loop could be vectorised."""

    def __init__(self, module: Module) -> None:
        self._module, self._lists = module, {"": _COUNTERS}

    def beside_counters(self, instruction: Instruction) -> str:
        if instruction.opcode not in ("load", "store"):
            return instruction.text
        found = re.search(r", !noalias (!\d+)", instruction.metadata)
        others = self._module.metadata[found[1]][2:-1] + ", " if found else ""
        number = self._lists.setdefault(others, _COUNTERS + 2 + len(self._lists))
        return f"{instruction.text.replace(found[0], '') if found else instruction.text}" + (
            f", !noalias !{number}"
        )

    def __str__(self) -> str:
        scope, domain = f"!{_COUNTERS + 1}", f"!{_COUNTERS + 2}"
        lists = (f"!{number} = !{{{others}{scope}}}\n" for others, number in self._lists.items())
        own = f"{scope} = distinct !{{{scope}, {domain}}}\n{domain} = distinct !{{{domain}}}\n"
        return "".join([own, *lists])


def lower_quickly(
    steps: Sequence[Step], code: Code, copied: Collection[str], aliasing: Aliasing
) -> None:
    """It calls the quick version of those functions that are `copied`."""
    for step in steps:
        if isinstance(step, Marker):
            if step.group is not None:
                code.count(step)
            if step.result:
                _compute(step, code)
        elif (call := step.call) and call.name in copied:
            code.lines.append(step.with_operands(call._replace(callee=derived(call.callee, QUICK))))
        else:
            code.lines.append(aliasing.beside_counters(step))


def _compute(marker: Marker, code: Code) -> None:
    operation, unit = marker.operation, code.let(marker.unit)

    def rounded(value: str) -> str:
        return code.let(f"call double @quick_round(ptr {unit}, double {value})")

    values = list(map(code.widened, marker.operands))
    if operation.kind != "assignment":
        values = [x if own else rounded(x) for x, own in zip(values, operation.is_own, strict=True)]
    if operation.kind == "comparison":
        code.let(f"fcmp {operation.name} double {', '.join(values)}", marker.result)
        return
    if operation.kind == "assignment":
        (exact,) = values
    elif operation.kind == "function" or operation.name == "sqrt":
        type = marker.type if operation.kind == "function" else "double"
        exact = code.function_of(operation.name, type, values)
    else:
        exact = code.let(f"{operation.name} double {', '.join(values)}")
    code.narrowed(rounded(exact), marker.type, marker.result)
