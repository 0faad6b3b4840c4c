"""A program's arithmetic on its own timings, which stays as it is: in f16 a clock overflows."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from precision.profiling.compiled.libraries import CLOCKS
from precision.profiling.compiled.llvm_text import FLOAT, NAME, Function, split_list, value_of

ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv", "frem")

_VALUE = re.compile(rf"[%@]{NAME}")
_CARRYING = (
    *(*ARITHMETIC, "fneg", "fpext", "fptrunc", "sitofp", "uitofp", "sext", "zext", "trunc"),
    *("add", "sub", "mul", "sdiv", "udiv", "select", "phi"),
)


def timings(functions: Sequence[Function]) -> dict[str, set[str]]:
    """By function, the values that come from a clock, or that only serve to scale such."""
    clocks, filling = set[str](), set[str]()
    while True:
        found = {function.name: _timings(function, clocks, filling) for function in functions}
        storing = {own.name for own in functions if _only_stores(own, found[own.name])}
        returning = {
            function.name
            for function in functions
            for own in function.body
            if own.opcode == "ret" and value_of(own.operands) in found[function.name]
        }
        if returning <= clocks and storing <= filling:
            return found
        clocks, filling = clocks | returning, filling | storing


def _only_stores(function: Function, timed: Collection[str]) -> bool:
    """Whether it is a timer that gives its reading through its one argument, and does no more."""
    stored = {
        value_of(split_list(own.operands)[0][0])
        for own in function.body
        if own.opcode == "store" and re.match(rf"{FLOAT} ", own.operands)
    }
    callees = {call.name for own in function.body if (call := own.call)}
    return (
        len(function.header.arguments) == 1
        and bool(stored)
        and all(value in timed for value in stored)
        and all(CLOCKS.fullmatch(name) or name.startswith("llvm.") for name in callees)
    )


def _timings(function: Function, clocks: Collection[str], filling: Collection[str]) -> set[str]:
    """A variable holds a timing if all that is assigned to it is one, or a constant."""
    calls = [(own, call) for own in function.body if (call := own.call)]
    own_clocks = {*clocks, *filling}
    calls = [
        (own, call) for own, call in calls if call.name in own_clocks or CLOCKS.fullmatch(call.name)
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
