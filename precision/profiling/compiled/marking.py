"""The second stage: each operation on floats becomes a marker, a call that no optimiser can fold.

A function's code moves to a copy that takes its caller's scope, and so can still be inlined. The
function itself remains for other modules and for pointers, and finds the scope in its thread.
"""

import hashlib
import linecache
import re
from collections.abc import Sequence
from pathlib import Path

from precision.profiling.compiled import libraries
from precision.profiling.compiled.clocks import ARITHMETIC, timings
from precision.profiling.compiled.llvm_text import (
    FLOAT,
    NAME,
    Call,
    Function,
    Instruction,
    Module,
    Place,
    definition,
    derived,
    value_of,
    without_lines,
)
from precision.profiling.compiled.preparing import split_pairs
from precision.profiling.compiled.tables import FunctionTable, Kind, Operation
from precision.profiling.compiled.toolchain import Language
from waferio.errors import WaferbenchError

MARKER = "precision.operation"  # It takes a frame, the numbers of a function and of an operation.

PURE = 'nounwind willreturn speculatable memory(none) "call-inline-cost"="0"'
_OPAQUE = 'nounwind willreturn nomerge memory(inaccessiblemem: readwrite) "call-inline-cost"="5"'
_RESULTS = ("double", "float", "i1", "void")
_DECLARATIONS = f"""
declare ptr @precision_enter(ptr, ptr) #9000
declare ptr @precision_region(ptr, ptr, i64) #9000
declare ptr @quick_outer(ptr) #9000
declare ptr @quick_scope(ptr, i32) #9000
declare ptr @scope_entered(i32) #9001
declare void @scope_calling(ptr) #9001
declare void @scope_forking(ptr) #9001
declare i64 @scope_entries() #9001
declare void @precision_ending()
declare void @llvm.donothing()
attributes #9000 = {{ {PURE} }}
attributes #9001 = {{ {_OPAQUE} }}
""" + "".join(f"declare {x} @{MARKER}.{x}(ptr, i32, i32, ...) #9001\n" for x in _RESULTS)

_STORED = re.compile(rf"(?:volatile )?({FLOAT}) (%{NAME}|\S+),")
_REGION = re.compile(r"(?:_QMprecision_regionsP)?precision_(open_region|begin|begin_if|end)")
_OUTLINED = re.compile(r"\.+omp_(?:outlined|par|task).*")
# Such as `omp simd`. LLVM would warn of each that the markers keep it from following.
_LOOP_HINTS = re.compile(r'!"llvm\.loop\.(?=vectorize|interleave|unroll|distribute)')
_OTHER_FLOATS = {"x86_fp80": "long double", "fp128": "quadruple precision", "half": "_Float16"}
_STATEMENT_LINES = 4  # A call's arguments are looked for on so many.


def marked(module: Module) -> tuple[str, list[FunctionTable]]:
    """The module's text, in which each function's descriptor is still only declared."""
    followed = {own.name: own for own in module.functions if own.can_be_copied}
    direct = {name for name, own in followed.items() if not own.is_replaceable}
    aliases = re.findall(rf"(?m)^@({NAME}) = .*\balias .* @({NAME})$", module.rest)
    digest, timed = hashlib.sha256(module.rest.encode()), timings(module.functions)
    rest = _LOOP_HINTS.sub('!"precision.unused.', module.rest)
    texts, tables = [rest, _DECLARATIONS], list[FunctionTable]()
    for function in module.functions:
        digest.update(str(function).encode())
    for number, function in enumerate(module.functions):
        digest.update(b".")
        place = module.place(function.header.after) or Place("", 0)
        symbols = [function.name, *(alias for alias, name in aliases if name == function.name)]
        key = int.from_bytes(digest.digest()[:7])
        tables.append(FunctionTable(key, _name(module, function), place.file, symbols))
        if function.name in followed:
            marker = _Marker(module, tables[-1], number, direct, timed[function.name])
            texts += [marker.moved(function), _entrance(function)]
        else:
            texts.append(definition(function.header, list(map(_kept_apart, function.body))))
            if any(own.opcode in ARITHMETIC for own in function.body):
                symbols.clear()  # So its calls are escapes.
        texts.append(f"{descriptor(number)} = external hidden global [5 x i64]\n")
    return without_lines("".join(texts)), tables


def descriptor(number: int) -> str:
    return f"@precision.function.{number}"


def _kept_apart(instruction: Instruction) -> str:
    """Of a function that stays as it is, and so must not get markers by inlining."""
    call = instruction.call
    if not call or instruction.opcode != "call" or "musttail" in instruction.text:
        return instruction.text
    return instruction.with_operands(call._replace(after=f" noinline{call.after}"))


def _name(module: Module, function: Function) -> str:
    """As in the source. An OpenMP region counts with the function round it."""
    name = module.source_name(function)
    if _OUTLINED.search(name) or _OUTLINED.search(function.name):
        symbol = _OUTLINED.sub("", function.name)
        outer = next((own for own in module.functions if own.name == symbol), None)
        outer = outer or _function_before(module, function)
        name = module.source_name(outer) if outer else symbol
    return "main" if name == "_QQmain" else name.partition("<")[0] or name


def _function_before(module: Module, task: Function) -> Function | None:
    """The last that begins above an OpenMP task, whose symbol does not tell."""
    place = module.place(task.header.after)
    starts = {
        start.line: own
        for own in module.functions
        if place and not _OUTLINED.search(own.name) and (start := module.place(own.header.after))
        if start.file == place.file and start.line <= place.line
    }
    return starts[max(starts)] if starts else None


def _entrance(function: Function) -> str:
    moved, is_forked = derived(function.header.callee, "moved"), _OUTLINED.search(function.name)
    call, leaving = function.forwarding(moved, "%precision.result", "ptr %precision.scope")
    entering = f"  %precision.scope = call ptr @scope_entered(i32 {int(bool(is_forked))})"
    restoring = "  call void @scope_calling(ptr %precision.scope)"
    return definition(function.header, ["precision.entry:", entering, call, restoring, leaving])


class _Marker:
    """Rewrites one function, and fills in its table."""

    def __init__(
        self, module: Module, table: FunctionTable, number: int, direct: set[str], timed: set[str]
    ) -> None:
        self._module, self._table, self._number = module, table, number
        self._direct, self._timed = direct, timed
        self._lines: dict[Place, int] = {}
        self._results: dict[str, Place] = {}  # The line that has computed and rounded each.
        self._literals: list[str] = []
        self._place, self._count = Place(table.file, 0), 0
        self._code: list[str] = []

    def moved(self, function: Function) -> str:
        entry, *body = split_pairs(function)
        self._code += [entry.text, "  %precision.frame = alloca ptr"]
        self._set_frame(f"@precision_enter(ptr %precision.caller, ptr {descriptor(self._number)})")
        for instruction in body:
            place = self._module.place(instruction.metadata)
            self._place = place if place and place.line else self._place
            is_followed = place and not libraries.SET_UP_HEADERS.search(place.file)
            if call := instruction.call:
                self._call(instruction, call, bool(is_followed))
            elif not (is_followed and self._operation(instruction)):
                self._code.append(instruction.text)
        self._table.lines = list(self._lines)
        header = function.internal_header(derived(function.header.callee, "moved"))
        arguments = ["ptr %precision.caller", *header.arguments]
        return "".join(
            [*self._literals, definition(header._replace(arguments=arguments), self._code)]
        )

    def _operation(self, instruction: Instruction) -> bool:
        """Whether it has been replaced."""
        result, opcode, operands = instruction[:3]
        if result in self._timed:
            return False
        if opcode in ARITHMETIC and (found := re.fullmatch(rf"({FLOAT}) (.*), (.*)", operands)):
            kind: Kind = "function" if opcode == "frem" else "arithmetic"
            self._mark(result, kind, opcode.replace("frem", "fmod"), found[1], found.groups()[1:])
        elif opcode == "fcmp" and (found := re.fullmatch(rf"(\w+) ({FLOAT}) (.*), (.*)", operands)):
            if self._timed.intersection(found.groups()):
                return False
            self._mark(result, "comparison", found[1], found[2], found.groups()[2:])
        elif opcode == "fptrunc" and (found := re.fullmatch(r"double (.*) to float", operands)):
            self._mark(result, "assignment", "conversion", "float", [found[1]], "double")
        elif opcode == "store" and (found := _STORED.match(operands)):
            if found[2] in self._timed or found[2] in ("0.000000e+00", "undef", "poison"):
                return False
            self._mark(stored := self._new(), "assignment", "assignment", found[1], [found[2]])
            self._code.append(
                instruction.with_operands(operands.replace(f" {found[2]},", f" {stored},", 1))
            )
        else:
            self._note_other(instruction)
            return False
        return True

    def _note_other(self, instruction: Instruction) -> None:
        if instruction.opcode in ARITHMETIC:
            kind = _OTHER_FLOATS.get(instruction.operands.split()[0], "explicit vectors")
            self._mark(None, "unfollowed", f"arithmetic on {kind}")
        elif instruction.opcode == "fneg" and value_of(instruction.operands) in self._results:
            self._results[str(instruction.result)] = self._results[value_of(instruction.operands)]

    def _call(self, instruction: Instruction, call: Call, is_followed: bool) -> None:
        kind, name = call.result_type, libraries.mathematical_name(call.name)
        is_plain = all(re.match(rf"{kind}\b", argument) for argument in call.arguments)
        if region := _REGION.fullmatch(call.name):
            self._region(region[1], call)
        elif name and is_plain and re.fullmatch(FLOAT, kind) and call.name not in self._direct:
            if not is_followed or instruction.result in self._timed:
                self._code.append(instruction.text)
                return
            name = name if call.name.startswith("llvm.") or name == "sqrt" else f"c.{name}"
            operands = list(map(value_of, call.arguments))
            how: Kind = "arithmetic" if name == "sqrt" else "function"
            self._mark(instruction.result, how, name, kind, operands)
        else:
            self._pass_scope(instruction, call, is_followed)
            return
        if instruction.opcode == "invoke":
            self._leave_invoke(call)

    def _leave_invoke(self, call: Call) -> None:
        """What stood for the call cannot throw, but its block must keep both successors."""
        self._code.append(
            f"  invoke void @llvm.donothing() {call.after[call.after.index('to ') :]}"
        )

    def _pass_scope(self, instruction: Instruction, call: Call, is_followed: bool) -> None:
        if call.name.startswith("llvm."):
            self._code.append(instruction.text)
            return
        if libraries.ABRUPT_ENDS.fullmatch(call.name):
            self._code.append("  call void @precision_ending()")
        frame, scope = self._frame(), self._new()
        self._code.append(f"  {scope} = call ptr @quick_scope(ptr {frame}, i32 {self._line()})")
        if call.name in self._direct and " (" not in call.before:
            arguments = [f"ptr {scope}", *call.arguments]
            moved = call._replace(callee=derived(call.callee, "moved"), arguments=arguments)
            self._code.append(instruction.with_operands(moved))
            return
        how = "forking" if call.name.startswith("__kmpc_fork") else "calling"
        self._code.append(f"  call void @scope_{how}(ptr {scope})")
        if is_followed and call.name:  # Even without arguments it may work on global arrays.
            if libraries.may_compute(call.name, self._statement()):
                self._mark(None, "call", call.name)
        elif is_followed and instruction.opcode == "call" and self._may_compute_behind(call):
            self._watch(instruction)
            return
        self._code.append(instruction.text)

    def _may_compute_behind(self, call: Call) -> bool:
        """For a call through a pointer. In C++, most are virtual calls into its own library."""
        is_plain = Language.of(self._table.file) in (Language.C, Language.FORTRAN)
        return is_plain or bool(re.search(FLOAT, call.result_type))

    def _watch(self, instruction: Instruction) -> None:
        """A call through a pointer is an escape, unless it reaches a function of ours."""
        before, after, is_foreign = self._new(), self._new(), self._new()
        self._code += [f"  {before} = call i64 @scope_entries()", instruction.text]
        self._code.append(f"  {after} = call i64 @scope_entries()")
        self._code.append(f"  {is_foreign} = icmp eq i64 {before}, {after}")
        self._mark(None, "unfollowed", "a function behind a pointer", "i1", [is_foreign])

    def _region(self, what: str, call: Call) -> None:
        frame, arguments = self._frame(), list(map(value_of, call.arguments))
        if what == "end":
            self._set_frame(f"@quick_outer(ptr {frame})")
            return
        name = arguments[0] if what == "open_region" else self._fortran_name()
        opening = f"@precision_region(ptr {frame}, ptr {name}, i64 {arguments[-1]})"
        if what == "begin":
            self._set_frame(opening)
            return
        condition, (holds, inside, outside, chosen) = arguments[1], (self._new() for _ in range(4))
        if what == "begin_if":  # Fortran passes it by address.
            self._code.append(f"  {(condition := self._new())} = load i32, ptr {arguments[1]}")
        self._code += [
            f"  {holds} = icmp ne i32 {condition}, 0",
            f"  {inside} = call ptr {opening}",
            f"  {outside} = call ptr @precision_region(ptr {frame}, ptr null, i64 0)",
            f"  {chosen} = select i1 {holds}, ptr {inside}, ptr {outside}",
            f"  store ptr {chosen}, ptr %precision.frame",
        ]

    def _fortran_name(self) -> str:
        """A global with a region's name, which is read in the source: flang passes only a copy."""
        found = re.search(r"""(?i)precision_begin\w*\s*\([\s&]*(['"])(.*?)\1""", self._statement())
        if not found:
            file, line = self._place
            raise WaferbenchError(f"{file}:{line}: a region's name must be a literal.")
        name, text = f"@precision.region.{self._number}.{len(self._literals)}", found[2].encode()
        coded = "".join(f"\\{byte:02X}" for byte in text)
        self._literals.append(f'{name} = private constant [{len(text)} x i8] c"{coded}"\n')
        return name

    def _mark(
        self,
        result: str | None,
        kind: Kind,
        name: str,
        type: str = "void",
        operands: Sequence[str] = (),
        operand_type: str | None = None,
    ) -> None:
        is_own = [self._results.get(operand) == self._place for operand in operands]
        operations = self._table.operations
        operations.append(Operation(kind, name, self._line(), type == "float", is_own))
        numbers = [f"ptr {self._frame()}", f"i32 {self._number}", f"i32 {len(operations) - 1}"]
        arguments = ", ".join([*numbers, *(f"{operand_type or type} {x}" for x in operands)])
        gives = "i1" if kind == "comparison" else type if result else "void"
        call = f"call {gives} (ptr, i32, i32, ...) @{MARKER}.{gives}({arguments})"
        self._code.append(f"  {result} = {call}" if result else f"  {call}")
        if result and kind != "assignment":
            self._results[result] = self._place

    def _statement(self) -> str:
        file, first = self._place
        lines = "".join(linecache.getline(file, first + n) for n in range(_STATEMENT_LINES))
        is_c = Path(file).suffix.lower()[:2] != ".f"
        return lines.partition(";")[0] if is_c else re.split(r"(?<!&)\n", lines)[0]

    def _line(self) -> int:
        return self._lines.setdefault(self._place, len(self._lines))

    def _frame(self) -> str:
        self._code.append(f"  {(frame := self._new())} = load ptr, ptr %precision.frame")
        return frame

    def _set_frame(self, call: str) -> None:
        self._code.append(f"  {(frame := self._new())} = call ptr {call}")
        self._code.append(f"  store ptr {frame}, ptr %precision.frame")

    def _new(self) -> str:
        self._count += 1
        return f"%precision.{self._count}"
