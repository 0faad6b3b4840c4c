"""The last stage for op-mode: markers become code without branches, which LLVM can vectorise."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from precision.profiling.compiled.llvm_text import Function, Instruction, Module, derived, value_of
from precision.profiling.compiled.marking import MARKER
from precision.profiling.compiled.tables import FunctionTable, Operation

QUICK, PLANES = "quick", "<4 x double>"
SINGLE, STORAGE = 1, 2  # As runtime.h numbers a line's units.

_METADATA = 900_000  # The numbers of our own start here.
_INTERLEAVED = _METADATA - 1
# Each rounding waits for the one before, so a loop takes four vectors at once.
LOOP_HINTS = (
    f'!{_INTERLEAVED} = distinct !{{!{_INTERLEAVED}, !{{!"llvm.loop.interleave.count", i32 4}}}}\n'
)
_CLASSES = ("program", "counters", "value", "own", "shadow")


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
    def is_sum(self) -> bool:
        return self.operation.name in ("fadd", "fsub")

    def rounding(self, how: str) -> str:
        """The end of the name of the helper that rounds its result."""
        return f"sum_{how}" if self.is_sum else how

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

    def rounded(self, value: str, unit: str, how: str = "exactly") -> str:
        return self.let(f"call double @quick_round_{how}(ptr {unit}, double {value})")

    def count(self, marker: Marker, aliasing: "Aliasing") -> None:
        counter = self.let(f"call ptr @quick_group(ptr {marker.frame}, i32 {marker.group})")
        step = self.let(f"zext {marker.condition} to i64") if marker.condition else 1
        known = aliasing.attachments(None, "counters")
        total = self.let(f"add i64 {self.let(f'load i64, ptr {counter}{known}')}, {step}")
        self.do(f"store i64 {total}, ptr {counter}{known}")


class Aliasing:
    """Tells LLVM which memory is apart, or no loop could be vectorised.

    The classes are the program's own memory, the counters, and each plane of the shadows.
    """

    def __init__(self, module: Module) -> None:
        self._module, self._lists = module, dict[str, int]()

    def attachments(self, access: Instruction | None, kind: str) -> str:
        """For an access to a class of memory, with all that is known of the program's `access`."""
        scopes = {own: f"!{_METADATA + n}" for n, own in enumerate(_CLASSES, 1)}
        added = {"alias.scope": [scopes.pop(kind)], "noalias": [*scopes.values()]}
        known = dict(re.findall(r"!([\w.]+) (!\d+)", access.metadata if access else ""))
        for name, listed in added.items():
            listed += [self._module.metadata[known[name]][2:-1]] if name in known else []
            following = _METADATA + 1 + len(_CLASSES) + len(self._lists)
            known[name] = f"!{self._lists.setdefault(', '.join(listed), following)}"
        kept = known if kind == "program" else known.keys() & {*added, "tbaa"}
        return "".join(f", !{name} {known[name]}" for name in sorted(kept))

    def in_class(self, instruction: Instruction, kind: str) -> str:
        if instruction.opcode not in ("load", "store"):
            return instruction.text
        described = instruction._replace(metadata=self.attachments(instruction, kind))
        return described.with_operands(instruction.operands)

    def __str__(self) -> str:
        domain, *scopes = (f"!{_METADATA + n}" for n in range(1 + len(_CLASSES)))
        lines = [f"{domain} = distinct !{{{domain}}}"]
        lines += (f"{scope} = distinct !{{{scope}, {domain}}}" for scope in scopes)
        lines += (f"!{number} = !{{{listed}}}" for listed, number in self._lists.items())
        return "\n".join([*lines, ""])


def lower_quickly(
    steps: Sequence[Step], code: Code, copied: Collection[str], aliasing: Aliasing
) -> None:
    """It calls the quick version of those functions that are `copied`."""
    block, computes = "", False
    for step in steps:
        if isinstance(step, Marker):
            computes = True
            if step.group is not None:
                code.count(step, aliasing)
            if step.result:
                _compute(step, code)
        elif (call := step.call) and call.name in copied:
            code.lines.append(step.with_operands(call._replace(callee=derived(call.callee, QUICK))))
        elif computes and step.opcode == "br" and f"label {block}" in step.operands.split(", "):
            interleaved = step._replace(metadata=f", !llvm.loop !{_INTERLEAVED}")
            code.lines.append(interleaved.with_operands(step.operands))
        else:
            block, computes = (step.label, False) if step.label else (block, computes)
            code.lines.append(aliasing.in_class(step, "program"))


def _compute(marker: Marker, code: Code) -> None:
    unit = code.let(marker.unit)
    exact = exact_result(marker, code, list(map(code.widened, marker.operands)), unit)
    if marker.operation.kind == "comparison":
        code.let(f"bitcast i1 {exact} to i1", marker.result)
    else:
        code.narrowed(
            code.rounded(exact, unit, marker.rounding("exactly")), marker.type, marker.result
        )


def exact_result(
    marker: Marker, code: Code, values: list[str], unit: str | None = None, how: str = "exactly"
) -> str:
    """Before it is rounded. The operands are rounded in the `unit`; without one, all is in f64."""
    operation = marker.operation
    if operation.kind == "assignment":
        return values[0]
    if unit:
        pairs = zip(values, operation.is_own, strict=True)
        values = [value if is_own else code.rounded(value, unit, how) for value, is_own in pairs]
    if operation.kind == "comparison":
        return code.let(f"fcmp {operation.name} double {', '.join(values)}")
    if operation.kind == "function":
        return code.function_of(operation.name, marker.type if unit else "double", values)
    if operation.name == "sqrt":
        return code.function_of("sqrt", "double", values)
    return code.let(f"{operation.name} double {', '.join(values)}")


def planes_of(operand: str) -> str:
    """Those of a named value, or of a constant, as one vector."""
    value = value_of(operand)
    return derived(value, "planes") if value[0] == "%" else f"splat (double {value})"
