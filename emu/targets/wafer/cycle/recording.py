"""What a core records for the host: the first fault, and the timeline."""

from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.records import NONE, Fault, Record, State


@inlined
def fail(state: State, fault: Fault, number: int, pc: int, a: int, b: int) -> None:
    engine = state.engine[0]
    if engine.fault == Fault.NONE:
        engine.fault, engine.fault_core, engine.fault_pc = fault.value, number, pc
        engine.fault_a, engine.fault_b = a, b


@inlined
def trace(
    state: State, core: Record, kind: int, what: int, thread: int, span: tuple[int, int]
) -> None:
    if core.trace != NONE and core.spans < state.spans.shape[1] and span[1] > span[0]:
        record = state.spans[core.trace, core.spans]
        record.kind, record.what, record.thread = kind, what, thread
        record.start, record.end = span
        core.spans += 1
