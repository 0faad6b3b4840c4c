"""From a compiler's IR to an object file: the stages of instrumenting, in order.

prepare     library functions that compute are replaced with code of ours
mark        each operation on floats becomes a marker
optimise    variables go to registers and small functions are inlined, round the markers
lower       each function gets three versions, of which a run chooses one: `quick` rounds to
            nearest even, `shadow` carries shadows too, and `general` has every arithmetic
optimise    again, now with the helpers of inlined.c, and with vectors
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from precision.profiling.compiled import marking, shadowing, toolchain
from precision.profiling.compiled.llvm_text import Function, Module, definition, derived
from precision.profiling.compiled.lowering import (
    LOOP_HINTS,
    QUICK,
    Aliasing,
    Code,
    grouped,
    lower_quickly,
)
from precision.profiling.compiled.preparing import prepared
from precision.profiling.compiled.shadowing import GENERAL, SHADOW, Shadower
from precision.profiling.compiled.tables import FunctionTable, embedded

_VERSIONS = (QUICK, SHADOW, GENERAL)  # As runtime.h numbers them.
_CONSTANT = 800_000  # The number of our own metadata.


def instrumented(bitcode: bytes, scratch: Path, cpu: str | None = None) -> bytes:
    """The object file. It is for this very processor, unless a `cpu` is named."""
    machine = toolchain.target_machine(cpu)
    _keep_loads_in_their_passes()
    text, tables = marking.marked(prepared(llvm.parse_bitcode(bitcode), machine, scratch))
    module = llvm.parse_assembly(text)
    _optimise(module, machine, is_final=False)
    helpers = _helpers(machine, scratch)
    defined = {own.name: str(own.global_value_type) for own in helpers.functions}
    defined = {name: kind for name, kind in defined.items() if re.match("quick|scope|shadow", name)}
    module = llvm.parse_assembly(_lowered(Module(module, machine), tables, defined))
    module.link_in(helpers)
    for name in defined:
        module.get_function(name).linkage = "internal"
    _optimise(module, machine, is_final=True)
    code: bytes = machine.emit_object(module)
    return code


@cache
def _keep_loads_in_their_passes() -> None:
    """Carrying a load over to a loop's next pass would keep many stencils from being vectorised."""
    llvm.set_option("waferbench", "-enable-load-in-loop-pre=false")


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, is_final: bool) -> None:
    module.verify()
    options = llvm.PipelineTuningOptions(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = is_final
    options.loop_unrolling = options.loop_interleaving = False  # Unless a loop asks for it.
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    if not is_final:  # Each loop gets blocks of its own to be entered and left through.
        passes.add_loop_simplify_pass()
        passes.add_lcssa_pass()
    passes.run(module, builder)


def _helpers(machine: llvm.TargetMachine, scratch: Path) -> llvm.ModuleRef:
    flags = ("-fno-math-errno", "-fno-strict-aliasing", "-fno-vectorize", "-fno-slp-vectorize")
    path = toolchain.runtime_part("inlined.c", scratch / "inlined.bc", *flags, "-c", "-emit-llvm")
    module = Module(llvm.parse_bitcode(path.read_bytes()), machine)
    for function in (own for own in module.functions if own.name.startswith("quick_")):
        function.body = [
            own._replace(text=f"{own.text}, !invariant.load !{_CONSTANT}")
            if own.opcode == "load"
            else own
            for own in function.body
        ]
    return llvm.parse_assembly(f"{module}!{_CONSTANT} = !{{}}\n")


def _lowered(module: Module, tables: Sequence[FunctionTable], helpers: dict[str, str]) -> str:
    copied = {own.name for own in module.functions if own.can_be_copied and _has_work(own)}
    direct = copied - {own.name for own in module.functions if own.is_replaceable}
    declarations = {
        name: f"declare {kind.replace(' (', f' @{name}(', 1)}\n" for name, kind in helpers.items()
    }
    aliasing, texts = Aliasing(module), list[str]()
    for function in module.functions:
        if function.name not in copied:
            texts.append(str(function))
            continue
        steps = list(grouped(function, tables))
        for version in _VERSIONS:
            code = Code(declarations)
            if version == QUICK:
                lower_quickly(steps, code, direct, aliasing)
            else:
                Shadower(function, code, version, direct, aliasing).write(steps)
            header = function.internal_header(derived(function.header.callee, version))
            texts.append(definition(header, code.lines))
        texts.append(definition(function.header, list(_choosing(function))))
    for name in ("precision_enter(ptr, ptr)", "precision_region(ptr, ptr, i64)"):
        declarations[name.partition("(")[0]] = f"declare ptr @{name} {marking.PURE}\n"
    for function in module.functions:  # A program may have its own `hypot`.
        declarations.pop(function.name, None)
    rest = re.sub(
        r"(?m)^(?:declare [^@]*@([\w.]+)\(|@(precision\.function\.\d+) ).*\n",
        lambda found: "" if found[2] or found[1] in declarations else found[0],
        module.rest,
    )
    own = [
        *declarations.values(),
        shadowing.DECLARATIONS,
        str(aliasing),
        LOOP_HINTS,
        *_globals(tables),
    ]
    return "".join([rest, *own, *texts])


def _has_work(function: Function) -> bool:
    """Whether its versions could differ."""
    return bool(function.floats) or any(
        own.call or re.search(r"\b(?:double|float) ", own.operands) for own in function.body
    )


def _choosing(function: Function) -> Iterator[str]:
    """The body of the function itself, which calls the run's version."""
    cases = (f"i32 {number}, label %version.{name}" for number, name in enumerate(_VERSIONS))
    yield "version.entry:"
    yield "  %version.number = load i32, ptr @precision_version"
    yield f"  switch i32 %version.number, label %version.{QUICK} [ {' '.join(cases)} ]"
    for name in _VERSIONS:
        yield f"version.{name}:"
        yield from function.forwarding(derived(function.header.callee, name), f"%result.{name}")


def _globals(tables: Sequence[FunctionTable]) -> Iterator[str]:
    yield "@precision_version = external global i32\n"
    for number, table in enumerate(tables):
        words = table.key, len(table.lines), len(table.operations), len(table.groups), 0
        listed = ", ".join(f"i64 {word}" for word in words)
        yield f"{marking.descriptor(number)} = internal global [5 x i64] [{listed}]\n"
    # As assembly, in a section that no linker drops, though nothing refers to it.
    yield 'module asm ".pushsection .precision_tables,\\22R\\22"\n'
    yield f'module asm ".byte {",".join(map(str, embedded(tables)))}"\n'
    yield 'module asm ".popsection"\n'
