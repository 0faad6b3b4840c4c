"""A program's arithmetic on its own timings, which stays as it is: in f16 a clock overflows."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from precision.profiling.compiled.libraries import CLOCKS
from precision.profiling.compiled.llvm_text import NAME, Function, split_list, value_of

ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv", "frem")

_VALUE = re.compile(rf"[%@]{NAME}")
_CARRYING = (
    *(*ARITHMETIC, "fneg", "fpext", "fptrunc", "sitofp", "uitofp", "sext", "zext", "trunc"),
    *("add", "sub", "mul", "sdiv", "udiv", "select", "phi"),
)


def timings(functions: Sequence[Function]) -> dict[str, set[str]]:
    """By function, the values that come from a clock, or that only serve to scale such."""
    clocks: set[str] = set()
    while True:
        found = {function.name: _timings(function, clocks) for function in functions}
        returning = {
            function.name
            for function in functions
            for own in function.body
            if own.opcode == "ret" and value_of(own.operands) in found[function.name]
        }
        if returning <= clocks:
            return found
        clocks |= returning


def _timings(function: Function, clocks: Collection[str]) -> set[str]:
    """A variable holds a timing if all that is assigned to it is one, or a constant."""
    calls = [(own, call) for own in function.body if (call := own.call)]
    calls = [
        (own, call) for own, call in calls if call.name in clocks or CLOCKS.fullmatch(call.name)
    ]
    if not calls:
        return set()
    roots: dict[str, str] = {}
    assigned, loaded = defaultdict[str, set[str]](set), dict[str, str]()
    for own in function.body:
        if own.opcode in ("getelementptr", "load", "store"):
            first, address = map(value_of, split_list(own.operands)[0][:2])
            root = roots.get(address, address)
            if own.opcode == "store":
                assigned[root].update(_VALUE.findall(first))
            elif own.result:
                (loaded if own.opcode == "load" else roots)[own.result] = root
    found = {own.result for own, _ in calls if own.result}
    filled = {value_of(x) for _, call in calls if call.name not in clocks for x in call.arguments}
    carrying = [own for own in function.body if own.opcode in _CARRYING and own.result]
    count = -1
    while len(found) > count:
        count = len(found)
        variables = filled | {root for root, given in assigned.items() if given and given <= found}
        found |= {value for value, root in loaded.items() if root in variables}
        found |= {str(own.result) for own in carrying if found & {*_VALUE.findall(own.operands)}}
    computed = {own.result for own in carrying if own.opcode in ARITHMETIC}
    for own in reversed(carrying):
        if own.result in found:
            found |= {value for value in _VALUE.findall(own.operands) if value in computed}
    return found
