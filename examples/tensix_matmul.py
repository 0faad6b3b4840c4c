"""A matrix product on Tensix cores, written by hand as in TT-Metalium.

Each core works out 2 x 2 tiles of C = A B. The first core of each row reads A from DRAM and
multicasts it along the row, and the first of each column does the same with B.
"""

import numpy as np

import emu

BLOCK, DEPTH, STEPS = 2, 4, 8  # In tiles: a step multiplies BLOCK x DEPTH by DEPTH x BLOCK.
PANEL = BLOCK * DEPTH

device = emu.Device.from_args()
columns, rows = device.cores or (4, 4)
layout = device.layout((columns, rows))
if not hasattr(layout, "dram"):
    raise emu.WaferbenchError("This example needs Tensix cores. Give --machine blackhole.")
SUMS = "f32" if device.has("f32") else "bf16"

m, k, n = 32 * BLOCK * rows, 32 * DEPTH * STEPS, 32 * BLOCK * columns
a, b = layout.dram("a", (m, k), "bf16"), layout.dram("b", (k, n), "bf16")
c = layout.dram("c", (m, n), SUMS)
results = layout.circular_buffer("results", BLOCK * BLOCK, SUMS)
a_signals = layout.semaphore("room for a"), layout.semaphore("a has come")
b_signals = layout.semaphore("room for b"), layout.semaphore("b has come")


def share(core, panel, buffer, signals, sender, line, receivers):
    """Bring a panel from DRAM into a circular buffer of every core of a line."""
    has_room, has_come = signals
    pages = core.reserve_back(buffer, PANEL)
    if (core.x, core.y) == sender:
        core.read(panel, pages)
        core.read_barrier()
        core.semaphore_wait(has_room, receivers)
        core.multicast(pages, pages, at=line)
        core.semaphore_multicast(has_come, at=line)
        core.write_barrier()
    else:
        core.semaphore_inc(has_room, at=sender)
        core.semaphore_wait(has_come)
    core.push_back(buffer, PANEL)


def reader(core, lefts, rights, own_rows, own_columns):
    for step in range(STEPS):
        panel = a[own_rows, DEPTH * step : DEPTH * (step + 1)]
        share(core, panel, lefts, a_signals, (0, core.y), (slice(None), core.y), columns - 1)


def writer(core, lefts, rights, own_rows, own_columns):
    for step in range(STEPS):
        panel = b[DEPTH * step : DEPTH * (step + 1), own_columns]
        share(core, panel, rights, b_signals, (core.x, 0), (core.x, slice(None)), rows - 1)
    core.write(core.wait_front(results, BLOCK * BLOCK), c[own_rows, own_columns])
    core.write_barrier()
    core.pop_front(results, BLOCK * BLOCK)


def compute(core, lefts, rights, own_rows, own_columns):
    with core.acquire_registers(SUMS) as sums:
        for _ in range(STEPS):
            left, right = core.wait_front(lefts, PANEL), core.wait_front(rights, PANEL)
            for i, j in np.ndindex(BLOCK, BLOCK):
                row, column = left[DEPTH * i : DEPTH * (i + 1)], right[j::BLOCK]
                core.matmul_tiles(row, column, sums[BLOCK * i + j])
            core.pop_front(lefts, PANEL)
            core.pop_front(rights, PANEL)
        for number, page in enumerate(core.reserve_back(results, BLOCK * BLOCK)):
            core.pack_tile(sums[number], page)
    core.push_back(results, BLOCK * BLOCK)


def multiply(panels):
    """With room for so many panels of each factor. Returns the cycles."""
    lefts = layout.circular_buffer(f"{panels} of a", panels * PANEL, "bf16")
    rights = layout.circular_buffer(f"{panels} of b", panels * PANEL, "bf16")
    blocks = [slice(BLOCK * i, BLOCK * (i + 1)) for i in range(max(columns, rows))]
    arguments = {
        (x, y): (lefts, rights, blocks[y], blocks[x]) for x, y in np.ndindex(columns, rows)
    }
    return layout.launch(reader=reader, compute=compute, writer=writer, arguments=arguments)


random = np.random.default_rng(0)
left, right = random.random((m, k)), random.random((k, n))
layout.load(a, left)
layout.load(b, right)
single, double = multiply(panels=1), multiply(panels=2)
product = layout.read(c)

# The built-in product adds up in the same order, so it gives the same bits.
other = emu.Device(device.options.machine, cores=(2, 2), set=device.options.overrides)
factors = other.array(left, format="bf16"), other.array(right, format="bf16")
built_in = other.matmul(*factors, accumulate=SUMS).gather()
device.finish(
    {
        "single_buffered_cycles": single,
        "double_buffered_cycles": double,
        "error": abs(product / (left @ right) - 1).max(),
        "same_bits_as_matmul": np.array_equal(product, built_in),
    }
)
