"""Heat flow between cold walls, with the halo exchange written by hand as in CSL.

One task starts up to four sends and four receives on microthreads. Another waits for them, updates
the tile, and activates the first again while steps are left.
"""

import itertools

import numpy as np

import emu

CORES, TILE, STEPS, ALPHA = 6, 8, 20, 0.2

OPPOSITE = {"west": "east", "east": "west", "north": "south", "south": "north"}
MOVES = {"west": (-1, 0), "east": (1, 0), "north": (0, -1), "south": (0, 1)}
INNER = slice(1, -1)
# For each side of a tile: its outermost points, and the ghost points beyond them.
EDGES = {"west": (INNER, 1), "east": (INNER, -2), "north": (1, INNER), "south": (-2, INNER)}
GHOSTS = {"west": (INNER, 0), "east": (INNER, -1), "north": (0, INNER), "south": (-1, INNER)}

device = emu.Device.from_args()
layout = device.layout((CORES, CORES))
# Two colours for each direction, which the cores use by turns, like a chequerboard.
colours = {(side, n): layout.colour(f"{side} {n}") for side in MOVES for n in (0, 1)}


def write_program(x, y):
    sides = [s for s, (dx, dy) in MOVES.items() if 0 <= x + dx < CORES and 0 <= y + dy < CORES]
    sending = {side: colours[side, (x + y) % 2] for side in sides}
    receiving = {side: colours[OPPOSITE[side], (x + y + 1) % 2] for side in sides}
    for side in sides:
        layout.route(sending[side], "ramp", side, at=(x, y))
        layout.route(receiving[side], side, "ramp", at=(x, y))

    core = layout.program(at=(x, y))
    t, change = core.array("t", (TILE + 2, TILE + 2)), core.array("change", (TILE, TILE))
    steps_left = core.array("steps_left", format="int32", fill=STEPS)
    exchange, update = core.task("main"), core.task("update")
    with exchange:
        for side in sides:
            core.move(sending[side], t[EDGES[side]], background=True)
            core.move(t[GHOSTS[side]], receiving[side], background=True)
        core.activate(update)
    with update:
        core.wait()
        core.add(change, t[:-2, INNER], t[2:, INNER])
        core.add(change, change, t[INNER, :-2])
        core.add(change, change, t[INNER, 2:])
        core.fma(change, t[INNER, INNER], -4.0, change)
        core.fma(t[INNER, INNER], change, ALPHA, t[INNER, INNER])
        core.subtract(steps_left, steps_left, 1)
        with core.when(steps_left):
            core.activate(exchange)


for x, y in itertools.product(range(CORES), repeat=2):
    write_program(x, y)

heat = np.random.default_rng(0).random((CORES * TILE, CORES * TILE))
tiles = heat.reshape(CORES, TILE, CORES, TILE).swapaxes(1, 2)
layout.load("t", np.pad(tiles, [(0, 0), (0, 0), (1, 1), (1, 1)]))
layout.launch("main")
result = layout.read("t")[..., INNER, INNER].swapaxes(1, 2).reshape(heat.shape)

for _ in range(STEPS):
    t = np.pad(heat, 1)
    heat += ALPHA * (t[:-2, INNER] + t[2:, INNER] + t[INNER, :-2] + t[INNER, 2:] - 4 * heat)
device.finish({"error": abs(result - heat).max()})
