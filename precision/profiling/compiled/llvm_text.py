"""A module of LLVM IR as the text that LLVM prints, since llvmlite cannot edit one in memory."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import llvmlite.binding as llvm

from precision.profiling.compiled.libraries import is_template

NAME = r'(?:"[^"]*"|[-\w.$]+)'
FLOAT = "(?:double|float)"
FAST_FLAGS = r"(?: (?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc)\b)*"

_DEFINITION = re.compile(r"^define .*?^}\n", re.M | re.S)
_INSTRUCTION = re.compile(
    rf"  (?:(%{NAME}) = )?(?:(?:must|no)?tail )?(\w+){FAST_FLAGS} ?(.*?)((?:, ![\w.]+ !\d+)*)$"
)
_LINKAGE = re.compile(
    r"\b(?:private|internal|available_externally|linkonce(?:_odr)?|weak(?:_odr)?|external"
    r"|dso_local|dso_preemptable|hidden|protected) "
)
_ATTRIBUTE = re.compile(
    r"\b(?:noundef|zeroext|signext|nonnull|noalias|inreg|align \d+|\w+cc"
    r"|(?:dereferenceable\w*|range|nofpclass)\([^)]*\)) "
)
_FUNCTION_FACTS = re.compile(
    r' (?:memory\([^)]*\)|speculatable|optnone|"(?:target-cpu|target-features|tune-cpu)"="[^"]*")'
)
_FLOATS = {llvm.TypeKind.double: "double", llvm.TypeKind.float: "float"}
_CALLEE = re.compile(rf"([@%]{NAME})\(")


class Place(NamedTuple):
    file: str
    line: int


class Call(NamedTuple):
    """The parts of a call or of a function's header: `before` NAME(`arguments`) `after`."""

    before: str
    callee: str
    arguments: list[str]
    after: str

    @classmethod
    def of(cls, text: str) -> Call | None:
        """None for inline assembly."""
        if re.search(r'\basm [\w ]*"', text) or not (callee := _CALLEE.search(text)):
            return None
        arguments, end = split_list(text, callee.end())
        return cls(text[: callee.start()], callee[1], arguments, text[end + 1 :])

    @property
    def name(self) -> str:
        """Empty for a call through a pointer."""
        return self.callee[1:].strip('"') if self.callee[0] == "@" else ""

    @property
    def result_type(self) -> str:
        return _ATTRIBUTE.sub("", _LINKAGE.sub("", self.before)).partition(" (")[0].strip()

    def __str__(self) -> str:
        return f"{self.before}{self.callee}({', '.join(self.arguments)}){self.after}"


class Instruction(NamedTuple):
    """Without its fast-math flags. Any other line of a function has no `opcode`."""

    result: str | None
    opcode: str
    operands: str
    metadata: str
    text: str

    @classmethod
    def of(cls, text: str) -> Instruction:
        if found := _INSTRUCTION.match(text):
            return cls(found[1], found[2], found[3], found[4], text)
        return cls(None, "", "", "", text)

    @property
    def call(self) -> Call | None:
        return Call.of(self.operands) if self.opcode in ("call", "invoke") else None

    @property
    def label(self) -> str | None:
        found = None if self.opcode else re.match(rf"({NAME}):", self.text)
        return f"%{found[1]}" if found else None

    def with_operands(self, operands: object) -> str:
        assigned = f"{self.result} = " if self.result else ""
        return f"  {assigned}{self.opcode} {operands}{self.metadata}"


@dataclass
class Function:
    """`floats` has the type of each result that is a double or a float, by its bare name."""

    header: Call
    body: list[Instruction]
    floats: dict[str, str]

    @classmethod
    def of(cls, text: str, parsed: llvm.ValueRef) -> Function:
        first, *lines, _ = re.sub(r"\n\s+(to label .* unwind )", r" \1", text).splitlines()
        header = Call.of(first.removeprefix("define ").removesuffix(" {"))
        assert header is not None
        results = (own for block in parsed.blocks for own in block.instructions)
        floats = {
            own.name: _FLOATS[kind] for own in results if (kind := own.type.type_kind) in _FLOATS
        }
        return cls(header, [Instruction.of(line) for line in lines if "#dbg_" not in line], floats)

    def float_type(self, value: str | None) -> str | None:
        return self.floats.get(value[1:].strip('"')) if value else None

    @property
    def can_be_copied(self) -> bool:
        """Whether another function could forward its arguments to a copy of it."""
        is_fixed = any(own.opcode == "indirectbr" or "musttail" in own.text for own in self.body)
        return not ("..." in self.header.arguments or is_fixed)

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def is_replaceable(self) -> bool:
        """Whether the linker may take another definition that does something else."""
        return bool(re.search(r"\b(?:weak|linkonce) ", self.header.before))

    def internal_header(self, name: str) -> Call:
        """The header of a copy that only this module can call."""
        after = re.sub(r" comdat(?:\([^)]*\))?", "", self.header.after)
        before = "internal " + _LINKAGE.sub("", self.header.before)
        return Call(before, name, self.header.arguments, after)

    def forwarding(self, callee: str, result: str, *first: str) -> tuple[str, str]:
        """The lines that call a copy with this function's arguments, and return what it gives."""
        call = Call(_LINKAGE.sub("", self.header.before), callee, [*first], "")
        call.arguments.extend(self.header.arguments)
        if (kind := self.header.result_type) == "void":
            return f"  call {call}", "  ret void"
        return f"  {result} = call {call}", f"  ret {kind} {result}"

    def __str__(self) -> str:
        return definition(self.header, [instruction.text for instruction in self.body])


def definition(header: Call, lines: list[str]) -> str:
    return "\n".join([f"define {header} {{", *lines, "}\n"])


class Module:
    """All values have names. `rest` has all but the definitions of functions.

    What LLVM has concluded of the functions is dropped, as rewriting them would make it untrue.
    """

    def __init__(self, module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_instruction_namer_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions(0)))
        text, self._places = str(module), dict[str, Place | None]()
        defined = [own for own in module.functions if not own.is_declaration]
        self.functions = list(map(Function.of, _DEFINITION.findall(text), defined))
        self.rest = re.sub(
            r"(?m)^attributes #\d+ = {.*",
            lambda line: _FUNCTION_FACTS.sub("", line[0]).replace("{ }", '{ "plain" }'),
            _DEFINITION.sub("", text),
        )

    def __str__(self) -> str:
        return "".join([self.rest, *map(str, self.functions)])

    @cached_property
    def metadata(self) -> dict[str, str]:
        return dict(re.findall(r"(?m)^(!\d+) = (?:distinct )?(.*)", self.rest))

    def place(self, attachments: str) -> Place | None:
        """Where an instruction or a function is in the source, by its `!dbg`."""
        if (node := self._debug_node(attachments)) not in self._places:
            self._places[node] = self._calling_place(node)
        return self._places[node]

    def _calling_place(self, node: str) -> Place | None:
        """What is inlined from C++'s library has the place of its call."""
        while (place := self._place_of(node)) and is_template(place.file):
            if not (call := re.search(r"\binlinedAt: (!\d+)", node)):
                break
            node = self.metadata[call[1]]
        return place

    def _place_of(self, node: str) -> Place | None:
        line = re.search(r"\bline: (\d+)", node)
        while not (file := re.search(r"\bfile: (!\d+)", node)):
            if not (scope := re.search(r"\bscope: (!\d+)", node)):
                return None
            node = self.metadata[scope[1]]
        return Place(_path_of(self.metadata[file[1]]), int(line[1]) if line else 0)

    def source_name(self, function: Function) -> str:
        found = re.search(r'\bname: "([^"]*)"', self._debug_node(function.header.after))
        return found[1] if found else function.name

    def _debug_node(self, attachments: str) -> str:
        found = re.search(r"!dbg (!\d+)", attachments)
        return self.metadata[found[1]] if found else ""


def without_lines(text: str) -> str:
    return re.sub(r",? !dbg !\d+", "", text)


def derived(name: str, suffix: str) -> str:
    """A new name for a value or a function."""
    return f'{name[0]}"{name[1:].strip(chr(34))}.{suffix}"'


def value_of(argument: str) -> str:
    """Such as `%x` of `double noundef %x`."""
    return str(re.findall(rf"[@%]{NAME}$|\S+$", argument)[0])


def split_list(text: str, start: int = 0) -> tuple[list[str], int]:
    """The items between commas, up to a bracket that closes or the end; and where that is."""
    items, depth, end = [], 0, len(text)
    for place, mark in _marks(text, start):
        depth += (mark in "([{<") - (mark in ")]}>")
        if depth < 0:
            end = place
            break
        if mark == "," and not depth:
            items.append(text[start:place].strip())
            start = place + 1
    return [*items, *filter(None, [text[start:end].strip()])], end


def _marks(text: str, start: int) -> Iterator[tuple[int, str]]:
    for found in re.compile(r'"[^"]*"|([][(){}<>,])').finditer(text, start):
        if found[1]:
            yield found.start(), found[1]


@cache
def _path_of(file_node: str) -> str:
    name, folder = map(_unescaped, re.findall(r'"([^"]*)"', file_node)[:2])
    return os.path.normpath(f"{folder}/{name}" if name[0] != "/" else name)


def _unescaped(text: str) -> str:
    coded = re.sub(rb"\\([0-9A-F]{2})", lambda x: bytes.fromhex(x[1].decode()), text.encode())
    return os.fsdecode(coded)
