"""For shadow mode: a second form of each simple innermost loop, which LLVM can vectorise.

It carries the same planes, each as a number of its own, and only counts passes, overflows,
cancellations and flips. Once a loop has made many passes, only a sample of its runs is measured.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from precision.profiling.compiled.llvm_text import (
    FLOAT,
    NAME,
    Function,
    Instruction,
    derived,
    split_list,
    value_of,
)
from precision.profiling.compiled.lowering import (
    PLANES,
    Aliasing,
    Code,
    Marker,
    Step,
    exact_result,
    planes_of,
)

_OVERFLOWS, _CANCELLATIONS, _FLIPS = range(3)  # As in runtime.h's `Site`.
_NAMES = re.compile(rf"%{NAME}")
_PLAIN = (
    *("phi", "br", "load", "store", "getelementptr", "select", "icmp", "fneg", "fpext", "sitofp"),
    *("uitofp", "fptosi", "add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor"),
    *("shl", "lshr", "ashr", "sext", "zext", "trunc"),
)
_HARMLESS_CALLS = re.compile(r"llvm\.(?:[su]m(?:in|ax)|abs|experimental\.noalias)")


class Followed(NamedTuple):
    """A float's planes, as doubles."""

    value: str
    own: str
    shadow: str
    writer: str


@dataclass
class Loop:
    """A block that follows only itself and the block `before`, and leaves to the one `after`."""

    label: str
    steps: list[Step]
    before: str
    after: str

    @property
    def counted(self) -> list[Marker]:
        return [step for step in self.steps if isinstance(step, Marker) and step.group is not None]

    @property
    def booking(self) -> str:
        """The block through which the second form leaves."""
        return derived(self.label, "booking")

    @cached_property
    def _defined(self) -> set[str | None]:
        return {self.label, *(step.result for step in self.steps)}

    def renamed(self, text: str) -> str:
        """As it is in the second form."""
        own = self._defined
        return _NAMES.sub(lambda x: derived(x[0], "again") if x[0] in own else x[0], text)


def simple_loops(function: Function, steps: Sequence[Step]) -> Iterator[Loop]:
    """Those that compute, call nothing, and pass floats on only through memory."""
    blocks: dict[str, list[Step]] = {}
    for step in steps:
        if isinstance(step, Instruction) and step.label:
            block = blocks[step.label] = []
        elif isinstance(step, Marker) or step.opcode:
            block.append(step)
    for label, block in blocks.items():
        first, last = block[0], block[-1]
        if not (isinstance(first, Instruction) and isinstance(last, Instruction)):
            continue
        sources = set(re.findall(rf", (%{NAME}) \]", first.operands * (first.opcode == "phi")))
        targets = set(re.findall(rf"label (%{NAME})", last.operands * (last.opcode == "br")))
        if label in sources & targets and len(sources) == len(targets) == 2:
            loop = Loop(label, block, *(sources - {label}), *(targets - {label}))
            if loop.counted and _is_simple(loop, function, blocks):
                yield loop


def _is_simple(loop: Loop, function: Function, blocks: dict[str, list[Step]]) -> bool:
    own = {step.result for step in loop.steps}
    entering = blocks[loop.before][-1]
    if not isinstance(entering, Instruction) or entering.operands != f"label {loop.label}":
        return False
    both = (step for step in (*loop.steps, *blocks[loop.after]) if isinstance(step, Instruction))
    if any(step.opcode == "phi" and function.float_type(step.result) for step in both):
        return False
    return all(
        step.result and step.frame not in own and not step.operation.name.startswith("c.")
        if isinstance(step, Marker)
        else _is_plain(step)
        for step in loop.steps
    )


def _is_plain(instruction: Instruction) -> bool:
    if call := instruction.call:
        return bool(_HARMLESS_CALLS.match(call.name))
    return instruction.opcode in _PLAIN and not re.match("volatile|atomic", instruction.operands)


@dataclass
class _Stretch:
    """Operations of one line, whose overflows in a pass count as one. The last is the `marker`."""

    marker: Marker | None = None
    inputs: dict[str, None] = field(default_factory=dict)
    results: dict[str, None] = field(default_factory=dict)


class UnmeasuredLoop:
    """Writes the second form."""

    def __init__(self, loop: Loop, function: Function, code: Code, aliasing: Aliasing) -> None:
        self._loop, self._function, self._code, self._aliasing = loop, function, code, aliasing
        self.entry, self.leaving = derived(loop.label, "again"), loop.booking
        self._followed: dict[str, Followed] = {}
        self._stretch, self._made = _Stretch(), set[str]()
        self._counts: list[tuple[str, str, str]] = []  # A count before and after, and its booking.
        self._bases = dict(self._pointer_bases())

    def write(self) -> None:
        code, loop = self._code, self._loop
        code.lines.append(f"{self.entry[1:]}:")
        start, (*steps, branch) = len(code.lines), loop.steps
        for step in steps:
            if isinstance(step, Marker):
                self._marker(step)
            else:
                self._instruction(step)
        self._end_stretch()
        assert isinstance(branch, Instruction)
        ending = loop.renamed(branch.operands).split(", ")
        code.do(
            "br "
            + ", ".join(
                f"label {self.leaving}" if x == f"label {loop.after}" else x for x in ending
            )
        )
        code.lines[start:start] = [
            f"  {before} = phi i64 [ 0, {loop.before} ], [ {after}, {self.entry} ]"
            for before, after, _ in self._counts
        ]
        code.lines.append(f"{self.leaving[1:]}:")
        for _, after, booking in self._counts:
            code.do(f"call void {booking}, i64 {after})")
        code.do(f"br label {loop.after}")

    def _instruction(self, instruction: Instruction) -> None:
        code, (result, opcode, operands) = self._code, instruction[:3]
        items, type = split_list(operands)[0], self._function.float_type(result)
        text = self._aliasing.in_class(instruction, "program")
        code.lines.append(self._loop.renamed(text))
        if opcode == "store" and re.match(rf"{FLOAT} ", items[0]):
            stored = self._of(items[0])
            seal = self._quick("double", "seal", stored.value, stored.writer)
            homes = self._homes(instruction, items)
            for plane, home in zip((seal, stored.own, stored.shadow), homes, strict=True):
                code.do(f"store double {plane}, {home}")
        if not (type and result):
            return
        value = code.widened(f"{type} {self._loop.renamed(result)}")
        planes = Followed(value, value, value, value)
        if opcode == "load":
            seal, *kept = (code.let(f"load double, {x}") for x in self._homes(instruction, items))
            is_sealed = code.let(f"trunc i32 {self._quick('i32', 'is_sealed', seal, value)} to i1")
            own, shadow = (self._choose(f"i1 {is_sealed}", plane, value) for plane in kept)
            planes = Followed(value, own, shadow, self._quick("double", "writer", seal, value))
        elif opcode == "select":
            pairs = zip(*map(self._of, items[1:]), strict=True)
            planes = Followed(*(self._choose(self._loop.renamed(items[0]), *x) for x in pairs))
        elif opcode == "fneg":
            planes = Followed(*(code.let(f"fneg double {own}") for own in self._of(items[0])))
        elif opcode == "fpext" and items[0].startswith("float "):
            planes = self._of(items[0].removesuffix(" to double"))
        self._followed[result] = planes

    def _marker(self, marker: Marker) -> None:
        code, operation = self._code, marker.operation
        if marker.group is not None:
            self._count("true", f"@shadow_passes(ptr {marker.frame}, i32 {marker.group}")
        unit = code.let(marker.unit)
        tag = code.let(f"call double @quick_tag(ptr {marker.frame}, i32 {operation.line})")
        given = list(map(self._of, marker.operands))
        owns = [
            x.own if is_own else self._choose(self._test("oeq", x.writer, tag), x.own, x.shadow)
            for x, is_own in zip(given, operation.is_own, strict=True)
        ]
        value = exact_result(marker, code, [x.value for x in given], unit)
        shadow = exact_result(marker, code, [x.shadow for x in given])
        result = self._loop.renamed(str(marker.result))
        if operation.kind == "comparison":
            code.let(f"bitcast i1 {value} to i1", result)
            self._event(marker, _FLIPS, code.let(f"xor i1 {value}, {shadow}"))
            return
        value = code.rounded(value, unit, marker.rounding("exactly"))
        own = code.rounded(
            exact_result(marker, code, owns, unit, "roughly"), unit, marker.rounding("roughly")
        )
        code.narrowed(value, marker.type, result)
        self._watch(marker, [x.value for x in given], value, shadow)
        writer = tag if operation.kind == "assignment" else "0.0"
        self._followed[str(marker.result)] = Followed(value, own, shadow, writer)
        if marker.is_sum:
            listed = ", ".join(f"double {x}" for x in (given[0].value, own, shadow))
            found = code.let(f"call i32 @quick_cancels(ptr {unit}, {listed})")
            self._event(marker, _CANCELLATIONS, code.let(f"trunc i32 {found} to i1"))

    def _of(self, operand: str) -> Followed:
        if (value := value_of(operand)) not in self._followed:
            lanes = (f"extractelement {PLANES} {planes_of(value)}, i32 {n}" for n in range(4))
            self._followed[value] = Followed(*map(self._code.let, lanes))
        return self._followed[value]

    def _homes(self, access: Instruction, items: list[str]) -> list[str]:
        """The addresses of the planes of what is loaded or stored, with what is known of them."""
        address = items[1].removeprefix("ptr ")
        base = address
        while base in self._bases:
            base = self._bases[base]
        pointers = self._loop.renamed(f"ptr {base}, ptr {address}")
        is_single, homes = int(items[0].startswith("float")), []
        for plane, name in enumerate(Followed._fields[:-1]):
            home = self._code.let(f"call ptr @quick_home({pointers}, i32 {is_single}, i32 {plane})")
            homes.append(f"ptr {home}{self._aliasing.attachments(access, name)}")
        return homes

    def _pointer_bases(self) -> Iterator[tuple[str, str]]:
        """Each pointer that the loop computes, and the one that it is computed from."""
        for step in self._loop.steps:
            if isinstance(step, Instruction) and step.result and step.opcode == "getelementptr":
                yield step.result, split_list(step.operands)[0][1].removeprefix("ptr ")
            elif isinstance(step, Instruction) and step.result and step.opcode == "phi":
                pattern = rf"^ptr .*\[ ([%@]{NAME}), {re.escape(self._loop.before)} \]"
                yield from ((step.result, first) for first in re.findall(pattern, step.operands))

    def _watch(self, marker: Marker, operands: list[str], value: str, shadow: str) -> None:
        """Add an operation to its line's stretch, unless it reads what another has made."""
        last = self._stretch.marker
        is_next = last and (last.frame, last.operation.line) == (
            marker.frame,
            marker.operation.line,
        )
        inputs = [x for x in operands if x not in self._stretch.results]
        if not is_next or self._made.intersection(inputs):
            self._end_stretch()
            inputs = operands
        self._stretch.marker = marker
        self._stretch.inputs.update(dict.fromkeys(inputs))
        if marker.operation.name in ("fdiv", "sqrt"):  # What f64 cannot do either is no overflow.
            self._stretch.inputs[shadow] = None
        self._stretch.results[value] = None
        self._made.add(value)

    def _end_stretch(self) -> None:
        code, stretch, self._stretch = self._code, self._stretch, _Stretch()

        def nan_unless_finite(values: Iterable[str]) -> str:
            total = "0.0"
            for value in values:
                total = code.function_of("fmuladd", "double", [value, "0.0", total])
            return total

        if stretch.marker:
            is_sound = self._test("ord", nan_unless_finite(stretch.inputs), "0.0")
            fails = value_of(self._test("uno", nan_unless_finite(stretch.results), "0.0"))
            self._event(stretch.marker, _OVERFLOWS, code.let(f"and {is_sound}, {fails}"))

    def _quick(self, type: str, helper: str, *operands: str) -> str:
        listed = ", ".join(f"double {operand}" for operand in operands)
        return self._code.let(f"call {type} @quick_{helper}({listed})")

    def _test(self, relation: str, first: str, second: str) -> str:
        return "i1 " + self._code.let(f"fcmp {relation} double {first}, {second}")

    def _choose(self, condition: str, chosen: str, otherwise: str) -> str:
        return self._code.let(f"select {condition}, double {chosen}, double {otherwise}")

    def _event(self, marker: Marker, event: int, happens: str) -> None:
        self._count(happens, f"@shadow_events(ptr {marker.frame}, i32 {marker.number}, i32 {event}")

    def _count(self, happens: str, booking: str) -> None:
        before = derived(self.entry, f"count{len(self._counts)}")
        step = self._code.let(f"zext i1 {happens} to i64")
        self._counts.append((before, self._code.let(f"add i64 {before}, {step}"), booking))
