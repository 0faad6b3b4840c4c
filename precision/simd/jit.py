"""From emitted IR to a callable function.

Every compiled function has one signature: it takes the address of a table of 64-bit words
(addresses, strides and counts) and returns an integer. No optimiser runs on the IR, so the
operations happen as they were emitted.
"""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm
from llvmlite import ir

from precision.simd.vector import LONG, POINTER, Emitter


@dataclass(frozen=True)
class Target:
    """The processor to compile for."""

    cpu: str
    features: str

    @property
    def vector_bytes(self) -> int:
        return 64 if "+avx512f" in self.features else 32

    @property
    def has_dot_products(self) -> bool:
        return "+avx2" in self.features

    @property
    def has_f16(self) -> bool:
        return "+f16c" in self.features or "+fp-armv8" in self.features


@cache
def host_target() -> Target:
    return Target(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


class Words:
    """Reads the argument table of the function being emitted, one word after another."""

    def __init__(self, builder: ir.IRBuilder, table: ir.Value) -> None:
        self._builder, self._table, self._count = builder, table, 0

    def next(self, kind: ir.Type = LONG) -> ir.Value:
        address = self._builder.gep(self._table, [LONG(self._count)], source_etype=LONG)
        self._count += 1
        return self._builder.load(address, typ=kind)


Emit = Callable[[Emitter, Words], None]


class Function:
    """Machine code for `emit`, which must end by returning a 64-bit integer.

    Given the `code` of a like function, it compiles nothing.
    """

    seconds_compiling = 0.0  # Over the whole process, so that timings can leave it out.

    def __init__(self, emit: Emit, lanes: int, target: Target, code: bytes | None = None) -> None:
        started = time.perf_counter() - Function.seconds_compiling  # `emit` may compile others.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=target.cpu, features=target.features, opt=2, jit=True
        )
        self.code: bytes = code or machine.emit_object(_module(emit, lanes, target))
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)  # Owns it.
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(self.code))
        self._engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
        self.address: int = self._engine.get_function_address("run")
        self.call: Callable[[int], int] = prototype(self.address)
        Function.seconds_compiling = time.perf_counter() - started


def _module(emit: Emit, lanes: int, target: Target) -> llvm.ModuleRef:
    module = ir.Module()
    module.triple = llvm.get_process_triple()
    function = ir.Function(module, ir.FunctionType(LONG, [POINTER]), "run")
    builder = ir.IRBuilder(function.append_basic_block())
    emit(Emitter(builder, lanes, target.has_f16), Words(builder, function.args[0]))
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    return parsed
