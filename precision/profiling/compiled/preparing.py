"""The first stage: library functions that compute give way to code whose operations can be seen."""

import re
from collections.abc import Iterator
from pathlib import Path

import llvmlite.binding as llvm

from precision.profiling.compiled import toolchain
from precision.profiling.compiled.clocks import ARITHMETIC
from precision.profiling.compiled.libraries import is_template, mathematical_name
from precision.profiling.compiled.llvm_text import (
    FLOAT,
    Function,
    Instruction,
    Module,
    definition,
    derived,
    split_list,
    without_lines,
)

_OWN = "own_"
_PAIR = re.compile(rf"{{ ({FLOAT}), \1 }}|<2 x float>(?= %|,)")
_CANDIDATES = re.compile(r"@(?:_FortranA|llvm\.powi|__div[sd]c3|c(?:abs|arg|exp|log|sqrt))|rmw .*f")


def prepared(module: llvm.ModuleRef, machine: llvm.TargetMachine, scratch: Path) -> Module:
    """Our intrinsics, flang's helpers and C++'s library are inlined, to count on calling lines."""
    declared = {own.name: _signature(own) for own in module.functions if own.is_declaration}
    text = Module(module, machine)
    if templates := _computing_templates(text):
        for name in templates:
            module.get_function(name).add_function_attribute("alwaysinline")
        text = _inlined(module, machine)
    if not _CANDIDATES.search(str(module)):
        return text
    flags = ["-Xclang", "-disable-llvm-passes", "-ffp-contract=off", "-fno-math-errno"]
    flags += ("-fcx-limited-range", "-fno-strict-aliasing", "-c", "-emit-llvm")
    path = toolchain.runtime_part("intrinsics.c", scratch / "intrinsics.bc", *flags)
    intrinsics = llvm.parse_assembly(str(Module(llvm.parse_bitcode(path.read_bytes()), machine)))
    ours = {own.name: _signature(own) for own in intrinsics.functions}
    replaced = {name for name, kind in declared.items() if ours.get(_own_name(name)) == kind}
    used = {_own_name(name) for name in replaced} | {f"{_OWN}atomic_f64", f"{_OWN}atomic_f32"}
    declarations = (f"declare {ours[name].replace(' (', f' @{name}(', 1)}\n" for name in used)
    functions = (_rewritten(function, replaced) for function in text.functions)
    module = llvm.parse_assembly("".join([text.rest, *declarations, *functions]))
    module.link_in(intrinsics)
    for function in module.functions:
        if function.name in ours and function.name.startswith(_OWN):
            function.linkage = "internal"
    return _inlined(module, machine)


def _computing_templates(module: Module) -> set[str]:
    """The functions of C++'s library that work on floats, or that call such."""
    barred = set(re.findall(r"(?m)^attributes (#\d+) = .*\bnoinline\b", module.rest))
    callees, found = dict[str, set[str]](), set[str]()
    for function in module.functions:
        place = module.place(function.header.after)
        if place and is_template(place.file) and barred.isdisjoint(function.header.after.split()):
            names = callees[function.name] = {own.call.name for own in function.body if own.call}
            opcodes = {own.opcode for own in function.body}
            if opcodes & {*ARITHMETIC, "fcmp"} or any(map(_is_mathematical, names)):
                found.add(function.name)
    while callers := {name for name, own in callees.items() if own & found} - found:
        found |= callers
    return found


def _is_mathematical(symbol: str) -> bool:
    """Of real numbers or, with a c before it, of complex ones."""
    is_complex = mathematical_name(symbol.removeprefix("c")) or _CANDIDATES.match(f"@{symbol}")
    return bool(mathematical_name(symbol) or is_complex)


def _inlined(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> Module:
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions(0)))
    return Module(module, machine)


def _own_name(symbol: str) -> str:
    return _OWN + symbol.replace(".", "_")


def _signature(function: llvm.ValueRef) -> str:
    return re.sub(r"^{} ", "void ", str(function.global_value_type))


def _rewritten(function: Function, replaced: set[str]) -> str:
    lines = [line for own in function.body for line in _lines(own, replaced)]
    if not re.fullmatch(r"_FortranA\w+_simplified", function.name):
        return definition(function.header, lines)
    header = function.internal_header(function.header.callee)._replace(after=" alwaysinline")
    return without_lines(definition(header, lines))


def _lines(instruction: Instruction, replaced: set[str]) -> Iterator[str]:
    call, operands = instruction.call, instruction.operands
    place = "".join(re.findall(r", !dbg !\d+", instruction.metadata))
    if call and call.name in replaced:
        call = call._replace(callee=f"@{_own_name(call.name)}")
        if call.result_type == "{}":
            instruction, call = instruction._replace(result=None), call._replace(before="void ")
        yield instruction.with_operands(call)
    elif instruction.opcode == "atomicrmw" and (
        found := re.match(rf"f(add|sub) (ptr .*), (({FLOAT}) \S+)", operands)
    ):
        callee = f"@{_OWN}atomic_{'f64' if found[4] == 'double' else 'f32'}"
        arguments = f"{found[2]}, {found[3]}, i32 {int(found[1] == 'sub')}"
        yield f"  {instruction.result} = call {found[4]} {callee}({arguments}){place}"
    else:
        yield instruction.text


def split_pairs(function: Function) -> list[Instruction]:
    """A body in which complex numbers and pairs of floats are loaded and stored part by part."""
    lines = (line for n, own in enumerate(function.body) for line in _in_parts(own, f"%pair{n}"))
    return [own if isinstance(own, Instruction) else Instruction.of(own) for own in lines]


def _in_parts(instruction: Instruction, name: str) -> Iterator[Instruction | str]:
    found = _PAIR.match(instruction.operands)
    if not (found and instruction.opcode in ("load", "store")):
        yield instruction
        return
    (whole, address, *_), metadata = split_list(instruction.operands)[0], instruction.metadata
    pair, kind, so_far = found[0], found[1] or "float", "poison"
    how, index = ("value", "") if found[1] else ("element", "i32 ")
    for part in range(2):
        home, value = derived(name, f"at{part}"), derived(name, f"part{part}")
        yield f"  {home} = getelementptr {kind}, {address}, i64 {part}"
        if instruction.opcode == "store":
            yield f"  {value} = extract{how} {whole}, {index}{part}"
            yield f"  store {kind} {value}, ptr {home}, align 4{metadata}"
        else:
            joined = instruction.result if part else derived(name, "half")
            yield f"  {value} = load {kind}, ptr {home}, align 4{metadata}"
            yield f"  {joined} = insert{how} {pair} {so_far}, {kind} {value}, {index}{part}"
            so_far = str(joined)
