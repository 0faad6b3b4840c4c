"""Programs that others have timed on wafers, written by hand from their descriptions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np

import emu

_MOVES = {"west": (-1, 0), "north": (0, -1), "south": (0, 1), "east": (1, 0)}
_OPPOSITE = {"west": "east", "east": "west", "north": "south", "south": "north"}
_MESH = 4  # The side of a mesh whose inner cores have inner neighbours.
_FEW_STEPS, _MORE_STEPS = 4, 12


def star(width: int, height: int, radius: int, device: emu.Device) -> float:
    """A step of a star stencil on tiles: eight background moves with their tasks, then the sums."""
    layout = _layout(device, (_MESH, _MESH))
    colours = {(side, n): layout.colour(f"{side} {n}") for side in _MOVES for n in (0, 1)}
    for x, y in product(range(_MESH), repeat=2):
        sending = {side: colours[side, (x + y) % 2] for side in _sides(x, y)}
        receiving = {side: colours[_OPPOSITE[side], (x + y + 1) % 2] for side in sending}
        for side in sending:
            layout.route(sending[side], "ramp", side, at=(x, y))
            layout.route(receiving[side], side, "ramp", at=(x, y))
        _star_core(layout.program(at=(x, y)), (height, width), radius, sending, receiving)
    return _cycles_a_step(layout)


def _star_core(
    core: Any,
    tile: tuple[int, int],
    radius: int,
    sending: dict[str, Any],
    receiving: dict[str, Any],
) -> None:
    u = core.array("u", (tile[0] + 2 * radius, tile[1] + 2 * radius), fill=1)
    weights = core.array("weights", radius + 1, fill=1 / (4 * radius + 1))
    w = [weights[r] for r in range(radius + 1)]
    total = core.array("total", tile)
    steps, pending = core.array("steps", format="int32"), core.array("pending", format="int32")

    def shifted(side: str, distance: int) -> Any:
        left, top = (radius + distance * step for step in _MOVES[side])
        return u[top : top + tile[0], left : left + tile[1]]

    def outer_layers(points: Any, side: str) -> Any:
        layers = slice(radius) if sum(_MOVES[side]) < 0 else slice(-radius, None)
        return points[:, layers] if _MOVES[side][0] else points[layers]

    centre = shifted("west", 0)
    moves = [(colour, outer_layers(centre, side)) for side, colour in sending.items()]
    moves += [(outer_layers(shifted(s, radius), s), colour) for s, colour in receiving.items()]
    neighbours = [(r, shifted(side, r)) for r in range(1, radius + 1) for side in _MOVES]
    if radius == 1:
        core.keep_loaded(total, centre, *(points for _, points in neighbours))
        core.keep_loaded(*(end for ends in moves for end in ends))
    start, compute = core.task("main"), core.task("compute")
    endings = [core.task(f"move {number} ended") for number in range(len(moves))]
    with start:
        core.move(pending, len(moves))
        for ends, ended in zip(moves, endings, strict=True):
            core.move(*ends, activate=ended)
    for ended in endings:
        with ended:
            core.subtract(pending, pending, 1)
            with core.when(pending):
                pass
            with core.otherwise():
                core.activate(compute)
    with compute:
        if radius == 1:
            core.multiply(total, centre, w[0])
            for _, points in neighbours:
                core.add(total, total, points)
            core.multiply(centre, total, w[1])
        else:
            core.multiply(total, centre, w[0])
            # The last neighbour lies ahead, so the tile can be overwritten as it is read.
            for r, points in neighbours:
                is_last = points is neighbours[-1][1]
                core.fma(centre if is_last else total, points, w[r], total)
        core.subtract(steps, steps, 1)
        with core.when(steps):
            core.activate(start)


def star_on_points(device: emu.Device) -> float:
    """A step with one point a core, which adds its neighbours' values straight from the fabric."""
    layout = _layout(device, (_MESH, _MESH))
    colours = [layout.colour(f"value {number}") for number in range(5)]

    def colour_of(x: int, y: int) -> Any:
        return colours[(x + 2 * y) % 5]  # A core and its four neighbours all differ.

    for x, y in product(range(_MESH), repeat=2):
        own, sides = colour_of(x, y), _sides(x, y)
        incoming = [colour_of(x + _MOVES[side][0], y + _MOVES[side][1]) for side in sides]
        layout.route(own, "ramp", sides, at=(x, y))
        for side, colour in zip(sides, incoming, strict=True):
            layout.route(colour, side, "ramp", at=(x, y))
        core = layout.program(at=(x, y))
        u = core.array("u", fill=1)
        core.keep_loaded(own, *incoming)
        for name, steps in (("few", _FEW_STEPS), ("more", _MORE_STEPS)):
            with core.task(name):
                core.multiply(own, u, 0.2)
                with core.loop(steps):  # The value is on its way while the loop branches.
                    core.multiply(u, u, 0.2)
                    for colour in incoming:
                        core.add(u, u, colour)
                    core.multiply(own, u, 0.2)
                for colour in incoming:
                    core.add(u, u, colour)
    return float(layout.launch("more") - layout.launch("few")) / (_MORE_STEPS - _FEW_STEPS)


def _layout(device: emu.Device, cores: tuple[int, int]) -> Any:
    layout = device.layout(cores)
    if not hasattr(layout, "colour"):
        raise emu.WaferbenchError("This benchmark is a wafer's program. Name wse2 or wse3.")
    return layout


def _sides(x: int, y: int) -> list[str]:
    """The sides on which a core has a neighbour."""
    return [side for side, (dx, dy) in _MOVES.items() if {x + dx, y + dy} <= set(range(_MESH))]


def _cycles_a_step(layout: Any) -> float:
    cycles = []
    for steps in (_FEW_STEPS, _MORE_STEPS):
        layout.load("steps", steps)
        cycles.append(layout.launch("main"))
    return float(cycles[1] - cycles[0]) / (_MORE_STEPS - _FEW_STEPS)


@contextmanager
def _indexed_loop(core: Any, name: str, count: int) -> Iterator[Any]:
    """A loop whose index is an integer in memory."""
    index = core.array(name, format="int32")
    core.move(index, 0)
    with core.loop(count):
        yield index
        core.add(index, index, 1)


def _sigmoid(core: Any, x: Any, y: Any, total: Any) -> None:
    core.subtract(total, 0.0, x)
    core.function("exp", total, total)
    core.add(total, total, 1.0)
    core.divide(y, 1.0, total)


def _prefix_sum(core: Any, x: Any, y: Any, total: Any) -> None:
    core.add(total, total, x)
    core.move(y, total)


# What a plain loop does with one element of `x` and of `y`, and with one number beside them.
LOOP_BODIES: dict[str, Callable[[Any, Any, Any, Any], None]] = {
    "saxpy": lambda core, x, y, total: core.fma(y, x, 2.0, y),
    "relu": lambda core, x, y, total: core.maximum(y, x, 0.0),
    "sum": lambda core, x, y, total: core.add(total, total, x),
    "max": lambda core, x, y, total: core.maximum(total, total, x),
    "prefix-sum": _prefix_sum,
    "sigmoid": _sigmoid,
}


def scalar_loop(kernel: str, count: int, device: emu.Device) -> float:
    layout = _layout(device, (1, 1))
    core = layout.program()
    x, y = core.array("x", count, fill=1), core.array("y", count, fill=1)
    total = core.array("total", fill=0)
    with core.task("main"), _indexed_loop(core, "i", count) as i:
        LOOP_BODIES[kernel](core, x[i], y[i], total)
    return float(layout.launch("main"))


def matrix_vector(rows: int, columns: int, device: emu.Device) -> float:
    """A multiply-add for each column. Columns are padded to a multiple of four, in other banks."""
    layout, padded = _layout(device, (1, 1)), rows + -rows % 4
    core = layout.program()
    y = core.array("y", padded + 1, fill=0)[:padded]
    a, x = core.array("a", (columns, padded), fill=1), core.array("x", columns, fill=1)
    with core.task("main"):
        core.keep_loaded(y)
        for column in range(columns):
            core.fma(y, a[column], x[column], y)
    return float(layout.launch("main"))


def library_summa(side: int, tile: Sequence[int], device: emu.Device) -> float:
    """SUMMA on `side` x `side` cores in plain code: two broadcasts, and then nested loops.

    Nothing overlaps, so a step takes as long on a small mesh.
    """
    layout, (rows, depth, columns) = _layout(device, (_MESH, _MESH)), tile
    colours = layout.colour("along rows"), layout.colour("down columns")
    for place in product(range(_MESH), repeat=2):
        core, format = layout.program(at=place), device.options.format or "f32"
        shapes = {"a": (depth, rows), "b": (depth * columns,), "c": (columns, rows)}
        a, b, c = (core.array(name, shape, format, fill=0) for name, shape in shapes.items())
        steps, entry = (core.array(name, format="int32") for name in ("steps", "entry"))
        start = core.task("main")
        with start:
            for colour, panel, onward, hops in zip(
                colours, (a, b), ("east", "south"), place, strict=True
            ):
                beyond = [onward] if hops < _MESH - 1 else []
                ports = (_OPPOSITE[onward], ["ramp", *beyond]) if hops else ("ramp", beyond)
                layout.route(colour, *ports, at=place)
                core.switch(colour, 0)  # The root moves on, so each broadcast sets its routes.
                core.move(*((panel, colour) if hops else (colour, panel)), background=True)
                core.wait()
            core.move(entry, 0)
            with _indexed_loop(core, "k", depth) as k, _indexed_loop(core, "j", columns) as j:
                core.fma(c[j], a[k], b[entry], c[j])
                core.add(entry, entry, 1)
            core.subtract(steps, steps, 1)
            with core.when(steps):
                core.activate(start)
    return side * _cycles_a_step(layout)


def sparse_product(cores: tuple[int, ...], n: int, nonzeros: int, device: emu.Device) -> float:
    """Each core scatters the products of its triples, and a chain adds up each row of cores.

    Rows of cores do not meet. So one is run, with the fullest core of each column.
    """
    (columns, rows), random = cores, np.random.default_rng(device.options.seed)
    height, width = -(-n // rows), -(-n // columns)
    fullest = random.poisson(nonzeros / (rows * columns), (rows, columns)).max(axis=0)
    layout = _layout(device, (columns, 1))
    colours = [layout.colour("even"), layout.colour("odd")]
    for column, count in enumerate(np.maximum(1, fullest).tolist()):
        core, (onward, arriving) = layout.program(at=(column, 0)), colours[:: 1 - column % 2 * 2]
        values, x = core.array("values", count, fill=1), core.array("x", width, fill=1)
        y, where = core.array("y", height, fill=0), core.array("where", 2, "int32")
        triples = [
            core.array(name, count, "int32", fill=random.integers(extent, size=count))
            for name, extent in (("rows", height), ("columns", width))
        ]
        with core.task("main"):
            with _indexed_loop(core, "i", count) as i:
                core.move(where[0], triples[0][i])
                core.move(where[1], triples[1][i])
                core.fma(y[where[0]], values[i], x[where[1]], y[where[0]])
            target = onward if column < columns - 1 else y
            core.add(target, y, arriving) if column else core.move(target, y)
        if column:
            layout.route(arriving, "west", "ramp", at=(column, 0))
        if column < columns - 1:
            layout.route(onward, "ramp", "east", at=(column, 0))
    return float(layout.launch("main"))
