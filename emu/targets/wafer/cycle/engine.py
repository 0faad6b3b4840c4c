"""The engine's loop. In each cycle it visits the units that are due, in order."""

from emu.targets.common.intrinsics import lowest_bit
from emu.targets.common.jit import entry_point, inlined
from emu.targets.wafer.cycle.core import visit_core
from emu.targets.wafer.cycle.queues import pop, push
from emu.targets.wafer.cycle.records import LOG_SIZE, WHEEL, Fault, Records, State, Wavelet
from emu.targets.wafer.cycle.router import visit_router
from emu.targets.wafer.cycle.timing_wheel import begin_cycle, next_time

# The limits between returns to Python, so that Ctrl-C and reports of progress work.
_MAX_VISITS = 1 << 20
_MAX_WORK = 1 << 24  # Instructions and computed elements.


@entry_point
def run(state: State, messages: Records, last: int) -> int:
    """Take other ranks' messages, and run up to cycle `last`. Returns the next cycle that is due.

    It stops sooner if there is anything for the host or for other ranks.
    """
    engine, visits = state.engine[0], 0
    engine.work = 0
    for message in messages:
        if message.kind == Wavelet.CREDIT:
            pop(state, message.queue, message.time - 1)
        else:
            push(state, message.queue, message.time, message.word, message.kind)
    while True:
        now = next_time(state)
        has_news = engine.messages or engine.fault != Fault.NONE or 2 * engine.logged > LOG_SIZE
        if now > last or has_news or visits > _MAX_VISITS or engine.work > _MAX_WORK:
            return now
        begin_cycle(state, now)
        visits += _visit_all(state, now)


@inlined
def _visit_all(state: State, now: int) -> int:
    bucket, visits = now % WHEEL, 0
    state.wheel_used[bucket] = False
    for group in range(state.wheel_summary.shape[1]):
        words, state.wheel_summary[bucket, group] = state.wheel_summary[bucket, group], 0
        while words:
            word = 64 * group + lowest_bit(words)
            units, state.wheel[bucket, word] = state.wheel[bucket, word], 0
            while units:
                unit = 64 * word + lowest_bit(units)
                if unit & 1:
                    visit_core(state, unit >> 1, now)
                else:
                    visit_router(state, unit >> 1, now)
                units &= units - 1
                visits += 1
            words &= words - 1
    return visits
