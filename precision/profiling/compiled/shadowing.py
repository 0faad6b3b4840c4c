"""The last stage for shadow mode: each float gets planes, which follow it through memory and calls.

runtime.h says what the planes hold. They reach the helpers of inlined.c through one `Operation` on
the stack, which LLVM dissolves into registers.
"""

import linecache
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from precision.profiling.compiled.llvm_text import (
    FLOAT,
    NAME,
    Call,
    Function,
    Instruction,
    Place,
    derived,
    split_list,
    value_of,
)
from precision.profiling.compiled.lowering import PLANES, Aliasing, Code, Marker, Step, planes_of
from precision.profiling.compiled.unmeasured_loops import Loop, UnmeasuredLoop, simple_loops

SHADOW, GENERAL = "shadow", "general"
DECLARATIONS = """
declare void @precision_copy(ptr, ptr, i64)
declare void @precision_assigned(ptr, ptr)
declare void @precision_appended(ptr, ptr)
declare ptr @precision_rehearsal(ptr, ptr)
declare ptr @precision_numbers(ptr)
declare void @precision_rearranged(ptr, ptr, ptr)
"""

_VALUE, _OWN, _SHADOW = range(3)
_GIVEN, _ROUNDED, _RESULT = 0, 3, 6  # Places in an `Operation`.
_ROUTINES = ("fadd", "fsub", "fmul", "fdiv", "sqrt")
_ROLES = {"fadd": 1, "fsub": 1, "assignment": 2, "conversion": 2}  # As in runtime.h.
_RETURNED, _PARTS = 23, 26  # Slots for passing planes, after those of the arguments.
_REARRANGING = re.compile(
    r"_FortranA(?:(?:C|Eo)shift(?:Vector)?|Reshape|Spread|Transpose|Pack|Unpack)"
)
_ASSIGNING = re.compile(
    r"_FortranA(?:(?:CopyIn)?Assign(?:Temporary|Polymorphic)?|\w+AllocateSource)"
)
_PAIR = "<2 x float>"  # How two floats of a structure or a complex number cross a call.
_COPYING = re.compile(r"(?:llvm\.)?mem(cpy|move|set)(?:\.p0.*i64)?")
# The passes of a loop that f64 would have left. One that is left by a jump may have a limit too.
_PATIENCE = {r"\bwhile\b": 1000, r"\b(?:break|exit)\b(?!\s*\()": 100_000}


def patience_at(place: Place) -> int:
    """0 unless the comparisons of a line steer a loop."""
    text = linecache.getline(*place).lower()
    return next((passes for words, passes in _PATIENCE.items() if re.search(words, text)), 0)


class Shadower:
    """Writes one `version` of a function. It calls the same version of those that are `copied`.

    The general version has every arithmetic, and calls its helpers instead of inlining them.
    """

    def __init__(
        self,
        function: Function,
        code: Code,
        version: str,
        copied: Collection[str],
        aliasing: Aliasing,
    ) -> None:
        self._function, self._code, self._version, self._copied = function, code, version, copied
        self._general = f"i32 {int(version == GENERAL)}"
        self._attributes = " noinline" if version == GENERAL else ""
        self._aliasing, self._carried = aliasing, set[str]()  # Those that reach a phi.
        self._weights: dict[str, str] = {}
        self._halves: dict[tuple[str, str], str] = {}  # The floats in pairs, by pair and index.
        self._block = ""
        self._edges: dict[tuple[str, str], str] = {}  # The new block on the way between two.

    def write(self, steps: Sequence[Step]) -> None:
        code, (entry, *rest) = self._code, steps
        assert isinstance(entry, Instruction)
        code.lines.append(entry.text)
        code.do(f"%operation = alloca [{_RESULT + 1} x {PLANES}], align 32")
        self._block = str(entry.label)
        for slot, parameter in _floats_in(self._function.header):
            self._receive(slot, parameter)
        phis = (own.operands for own in self._function.body if own.opcode == "phi")
        self._carried = set(re.findall(rf"\[ (%{NAME}),", " ".join(phis)))
        found = simple_loops(self._function, steps) if self._version == SHADOW else ()
        loops = {loop.before: loop for loop in found if not _steers(loop)}
        for step in rest:
            if isinstance(step, Marker):
                self._marker(step)
            elif step.opcode == "br" and self._block in loops:
                self._enter(loops[self._block])
            elif call := step.call:
                self._call(step, call)
            else:
                self._instruction(step)
        self._mend_phis(loops.values())

    def _enter(self, loop: Loop) -> None:
        """Choose between a loop's two forms. The first of its groups decides for all."""
        code, second = self._code, UnmeasuredLoop(loop, self._function, self._code, self._aliasing)
        first, *others = (f"ptr {marker.frame}, i32 {marker.group}" for marker in loop.counted)
        runs = code.let(f"call i64 @shadow_runs({first})")
        for group in others:
            code.do(f"call void @shadow_stand_for({group}, i64 {runs})")
        is_measured = code.let(f"icmp ne i64 {runs}, 0")
        code.do(f"br i1 {is_measured}, label {loop.label}, label {second.entry}")
        second.write()

    def _instruction(self, instruction: Instruction) -> None:
        result, opcode, operands = instruction[:3]
        self._block = instruction.label or self._block
        items = split_list(operands.removeprefix("volatile "))[0]
        if opcode == "ret" and _is_passed(items[0]):
            self._pass(_RETURNED, items[0])
        elif opcode == "insertvalue" and _is_passed(items[1]):
            self._pass(_part_slot(items[-1]), items[1])
        elif opcode == "insertelement" and items[0].startswith(_PAIR):
            for half in "01":
                if own := self._halves.get((value_of(items[0]), half)):
                    self._halves[str(result), half] = own
            self._halves[str(result), value_of(items[2])] = items[1]
        elif opcode == "store" and _is_float(items[0]):
            self._put(_RESULT, planes_of(items[0]))
            self._help("store", items[1], f"i32 {int(items[0].startswith('float'))}")
        self._code.lines.append(instruction.text)
        if type := self._function.float_type(result):
            self._follow(opcode, items, f"{type} {result}")
        elif opcode == "extractvalue" and _extracts_pair(*items):
            self._receive(_part_slot(items[1]), f"{_PAIR} {result}")

    def _follow(self, opcode: str, items: list[str], result: str) -> None:
        """Give planes to what an instruction that does not round has made."""
        code, planes = self._code, planes_of(result)
        if opcode == "load" and items[0] in ("double", "float"):
            value = f"double {code.widened(result)}"
            self._help("load", items[1], f"i32 {int(items[0] == 'float')}", value)
            self._get(_RESULT, planes)
        elif opcode == "extractvalue":
            self._receive(_part_slot(items[-1]), result)
        elif opcode == "extractelement" and (
            half := self._halves.get((value_of(items[0]), value_of(items[1])))
        ):
            code.let(f"bitcast {PLANES} {planes_of(half)} to {PLANES}", planes)
        elif opcode == "phi":
            sources = re.findall(rf"\[ (%{NAME}|\S+), (%{NAME}) \]", "".join(items))
            incoming = (f"[ {planes_of(value)}, {block} ]" for value, block in sources)
            code.let(f"phi {PLANES} {', '.join(incoming)}", planes)
        elif opcode == "select":
            chosen, other = map(planes_of, items[1:])
            code.let(f"select {items[0]}, {PLANES} {chosen}, {PLANES} {other}", planes)
        elif opcode == "fneg":
            code.let(f"fneg {PLANES} {planes_of(items[0])}", planes)
        elif opcode in ("fpext", "freeze") and _is_float(items[0]):
            given = planes_of(items[0].removesuffix(" to double"))
            code.let(f"bitcast {PLANES} {given} to {PLANES}", planes)
        else:
            self._as_exact(result)

    def _as_exact(self, result: str) -> None:
        code = self._code
        first = code.let(f"insertelement {PLANES} poison, double {code.widened(result)}, i32 0")
        spread = f"{PLANES} {first}, {PLANES} poison, <4 x i32> zeroinitializer"
        code.let(f"shufflevector {spread}", planes_of(result))

    def _call(self, instruction: Instruction, call: Call) -> None:
        is_intrinsic = call.name.startswith("llvm.")
        for slot, argument in () if is_intrinsic else _floats_in(call):
            self._pass(slot, argument)
        if call.name == "_FortranACopyOutAssign":  # It frees what it has copied.
            self._code.do(f"call void @precision_assigned({', '.join(call.arguments[:2])})")
        if call.name in self._copied:
            call = call._replace(callee=derived(call.callee, self._version))
        type = self._function.float_type(instruction.result)
        if type and instruction.opcode == "invoke":
            self._invoke(instruction, call)
            return
        self._code.lines.append(instruction.with_operands(call))
        if type and is_intrinsic:
            self._as_exact(f"{type} {instruction.result}")
        elif type:
            self._receive(_RETURNED, f"{type} {instruction.result}")
        elif instruction.opcode == "call" and instruction.result and call.result_type == _PAIR:
            self._receive(_RETURNED, f"{_PAIR} {instruction.result}")
        elif instruction.opcode == "call":
            self._follow_copies(call)

    def _invoke(self, instruction: Instruction, call: Call) -> None:
        found = re.search(rf"to label (%{NAME})", call.after)
        assert found is not None
        landing = derived(str(instruction.result), "landing")
        after = call.after.replace(found[0], f"to label {landing}")
        self._code.lines += [
            instruction.with_operands(call._replace(after=after)),
            f"{landing[1:]}:",
        ]
        self._receive(_RETURNED, f"{call.result_type} {instruction.result}")
        self._code.do(f"br label {found[1]}")
        self._edges[self._block, found[1]] = landing

    def _mend_phis(self, loops: Iterable[Loop]) -> None:
        """Give the blocks that have new predecessors their values."""
        lines, block, left = self._code.lines, "", {loop.after: loop for loop in loops}
        for number, line in enumerate(lines if self._edges or left else ()):
            block = (instruction := Instruction.of(line)).label or block
            if instruction.opcode != "phi":
                continue
            operands = instruction.operands
            for (source, target), landing in self._edges.items():
                if target == block:
                    operands = operands.replace(f", {source} ]", f", {landing} ]")
            if loop := left.get(block):
                (value,) = re.findall(rf"\[ ([^][]*), {re.escape(loop.label)} \]", operands)
                operands += f", [ {loop.renamed(value)}, {loop.booking} ]"
            lines[number] = instruction.with_operands(operands)

    def _follow_copies(self, call: Call) -> None:
        code, first_two = self._code, ", ".join(call.arguments[:2])
        if found := _COPYING.fullmatch(call.name):
            target, source, size = call.arguments[:3]
            source = "ptr null" if found[1] == "set" else source
            code.do(
                f"call void @precision_copy({target.replace('returned ', '')}, {source}, {size})"
            )
        elif _ASSIGNING.fullmatch(call.name):
            code.do(f"call void @precision_assigned({first_two})")
        elif call.name == "_FortranAPushArrayConstructorValue":
            code.do(f"call void @precision_appended({first_two})")
        elif _REARRANGING.fullmatch(call.name):
            rehearsal = "ptr " + code.let(f"call ptr @precision_rehearsal({first_two})")
            numbers = "ptr " + code.let(f"call ptr @precision_numbers({rehearsal})")
            code.do(f"call {call._replace(arguments=[rehearsal, numbers, *call.arguments[2:]])}")
            code.do(f"call void @precision_rearranged({rehearsal}, {first_two})")

    def _marker(self, marker: Marker) -> None:
        code, operation = self._code, marker.operation
        frame = f"ptr {marker.frame}"
        if marker.condition:
            code.count(marker, self._aliasing)
        elif marker.group is not None:
            size = len(marker.table.groups[marker.group])
            call = f"call i64 @shadow_weight({frame}, i32 {marker.group}, i32 {size})"
            self._weights[marker.frame] = code.let(call + self._attributes)
        if not marker.result:
            return
        unit, line = f"ptr {code.let(marker.unit)}", f"i32 {operation.line}"
        for place, (operand, is_own) in enumerate(
            zip(marker.operands, operation.is_own, strict=True)
        ):
            self._put(_GIVEN + place, planes_of(operand))
            flags = f"i32 {int(is_own)}", f"i32 {int(is_own and operation.kind != 'assignment')}"
            self._help("operand", f"i32 {place}", frame, line, unit, *flags, self._general)
        if operation.kind == "comparison":
            self._compare(marker)
            return
        count = len(marker.operands)
        if operation.kind == "assignment":
            self._put(_RESULT, self._get(_ROUNDED))
        elif operation.kind == "arithmetic":
            self._help("arithmetic", unit, f"i32 {_ROUTINES.index(operation.name)}", self._general)
        else:
            operands = [self._get(_ROUNDED + place) for place in range(count)]
            self._put(_RESULT, self._lanewise(operation.name, marker.type, operands))
            self._help("round", unit, self._general)
        if operation.kind == "assignment" or marker.result in self._carried:
            self._help("assign", frame, line)
        role, weight = _ROLES.get(operation.name, 0), self._weights[marker.frame]
        site = frame, f"i32 {marker.number}", unit
        self._help("check", *site, f"i32 {count}", f"i32 {role}", f"i64 {weight}")
        planes = self._get(_RESULT, derived(marker.result, "planes"))
        code.narrowed(self._lane(planes, _VALUE), marker.type, marker.result)

    def _compare(self, marker: Marker) -> None:
        code, operation = self._code, marker.operation
        first, second = self._get(_ROUNDED), self._get(_ROUNDED + 1)
        holds = code.let(f"fcmp {operation.name} {PLANES} {first}, {second}")
        value = code.let(f"extractelement <4 x i1> {holds}, i32 {_VALUE}", marker.result)
        shadow = code.let(f"extractelement <4 x i1> {holds}, i32 {_SHADOW}")
        flipped = code.let(f"zext i1 {code.let(f'xor i1 {value}, {shadow}')} to i32")
        patience = patience_at(marker.table.lines[operation.line])
        site = f"ptr {marker.frame}, i32 {marker.number}"
        code.do(f"call void @shadow_compared({site}, i32 {flipped}, i32 {patience})")

    def _lanewise(self, name: str, type: str, operands: Sequence[str]) -> str:
        code, planes = self._code, "zeroinitializer"
        for lane in (_VALUE, _OWN, _SHADOW):
            values = [self._lane(operand, lane) for operand in operands]
            value = code.function_of(name, "double" if lane == _SHADOW else type, values)
            planes = code.let(f"insertelement {PLANES} {planes}, double {value}, i32 {lane}")
        return planes

    def _pass(self, slot: int, operand: str) -> None:
        if operand.startswith(_PAIR):
            for half in range(2):
                if own := self._halves.get((value_of(operand), str(half))):
                    self._pass(slot + half, own)
            return
        self._put(_RESULT, planes_of(operand))
        self._help("pass", f"i32 {slot}")

    def _receive(self, slot: int, operand: str) -> None:
        if operand.startswith(_PAIR):
            pair = value_of(operand)
            for half in range(2):
                name = derived(pair, f"half{half}")
                self._code.let(f"extractelement {_PAIR} {pair}, i32 {half}", name)
                self._halves[pair, str(half)] = f"float {name}"
                self._receive(slot + half, f"float {name}")
            return
        value = self._code.widened(f"{operand.split()[0]} {value_of(operand)}")
        self._help("receive", f"i32 {slot}", f"double {value}")
        self._get(_RESULT, derived(value_of(operand), "planes"))

    def _lane(self, planes: str, lane: int) -> str:
        return self._code.let(f"extractelement {PLANES} {planes}, i32 {lane}")

    def _put(self, place: int, planes: str) -> None:
        self._code.do(f"store {PLANES} {planes}, ptr {self._home(place)}")

    def _get(self, place: int, name: str | None = None) -> str:
        return self._code.let(f"load {PLANES}, ptr {self._home(place)}", name)

    def _home(self, place: int) -> str:
        return self._code.let(f"getelementptr {PLANES}, ptr %operation, i32 {place}")

    def _help(self, helper: str, *arguments: str) -> None:
        listed = ", ".join(["ptr %operation", *arguments])
        self._code.do(f"call void @shadow_{helper}({listed}){self._attributes}")


def _steers(loop: Loop) -> bool:
    markers = (step for step in loop.steps if isinstance(step, Marker))
    comparisons = (own for own in markers if own.operation.kind == "comparison")
    return any(patience_at(own.table.lines[own.operation.line]) for own in comparisons)


def _is_float(operand: str) -> bool:
    return bool(re.match(rf"{FLOAT} ", operand))


def _is_passed(operand: str) -> bool:
    return _is_float(operand) or operand.startswith(_PAIR)


def _extracts_pair(whole: str, index: str, *deeper: str) -> bool:
    found = re.fullmatch(r"{ (.*) } \S+", whole)
    return bool(found and not deeper and split_list(found[1])[0][int(index)] == _PAIR)


def _part_slot(index: str) -> int:
    """Of a part of a structure that is returned. It may be a pair, which takes two slots."""
    return _PARTS + 2 * (int(index) % 3)


def _floats_in(call: Call) -> Iterator[tuple[int, str]]:
    """The arguments that are floats or pairs, each with the slot in which its planes are passed."""
    slot = 0
    for argument in filter(_is_passed, call.arguments):
        yield slot % _RETURNED, argument
        slot += 1 if _is_float(argument) else 2
