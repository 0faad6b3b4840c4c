"""The measured benchmarks. Each function takes a row's parameters, and gives its programs."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import emu
from apps import fft, gemm, stencil
from apps.common import discard, uniform
from apps.validation import wafer_programs
from apps.validation.programs import ByHand, Programs, Recorded, counts
from waferio.errors import unknown_name

_STEPS = 100
_MESH = 4
_TILE_SIDE = 32  # Of a Tensix tile.
_MOST_IN_A_CORE = _MOST_CORES = 1 << 20


def _input(device: emu.Device, *shape: int, format: str | None = None) -> emu.Array:
    return device.read(uniform(shape, device.options.seed), shape, format=format)


def _scheduled(record: Callable[..., object], **schedule: str) -> Programs:
    """An application's program, with the measured one's schedule and with its own."""
    return Programs(Recorded(partial(record, **schedule)), Recorded(record))


def _gemm(form: str, shape: str) -> Callable[..., None]:
    if shape.lower().count("x") != form.count("x"):
        raise emu.WaferbenchError(f"shape={shape} does not suit this benchmark. Give {form}.")
    return partial(gemm.record, shape=shape)


def _unwritten(record: Callable[..., object], why: str, **options: Any) -> Programs:
    return Programs(None, Recorded(record, options), why)


def _gemv_allreduce(shape: str, group: str | None = None) -> Programs:
    groups = {"group": group} if group else {}
    return _scheduled(_gemm("MxK", shape), algorithm="two-phase", **groups)


def _matvec(shape: str) -> Programs:
    rows, columns = counts("shape", shape, 2)
    by_hand = ByHand(partial(wafer_programs.matrix_vector, rows, columns))
    return Programs(by_hand, Recorded(_gemm("MxK", shape), {"cores": (1, 1)}))


def _library_summa(cores: str, shape: str) -> Programs:
    columns, rows = counts("cores", cores, 2)
    if columns != rows:
        raise emu.WaferbenchError(f"cores={cores} is not square. Give {rows}x{rows}.")
    tile = [math.ceil(extent / rows) for extent in counts("shape", shape, 3)]
    by_hand = ByHand(partial(wafer_programs.library_summa, rows, tile))
    return Programs(by_hand, Recorded(_gemm("MxKxN", shape), {"cores": (columns, rows)}))


def _chain_reduce(words: str) -> Programs:
    def record(device: emu.Device, **how: Any) -> None:
        columns, rows = device.options.core_counts or (1, 1)
        if columns == rows == 1:
            raise emu.WaferbenchError("A chain needs cores= such as 8x1.")
        vectors = _input(device, *counts("words", words), rows, columns)
        device.write(device.sum(vectors, 2 if columns > 1 else 1, everywhere=False, **how), discard)

    return _scheduled(record, algorithm="chain")


def _seismic_stencil(shape: str, steps: str) -> Programs:
    """Its authors give the shape as x, y and z."""
    zyx = "x".join(shape.lower().split("x")[::-1])
    record = partial(stencil.record, kernel="wave25", shape=zyx, steps=steps, boundary="fixed")
    return _unwritten(record, "The measured program adds its neighbours' columns as they arrive.")


def _star_on_the_api(width: int, height: int, radius: int) -> Recorded:
    @emu.kernel
    def star(u: emu.Value) -> emu.Value:
        rings = (u[-r, 0] + u[r, 0] + u[0, -r] + u[0, r] for r in range(1, radius + 1))
        return sum((0.1 / r * ring for r, ring in enumerate(rings, 1)), 0.2 * u)

    def record(device: emu.Device) -> None:
        start = _input(device, _MESH * height, _MESH * width)
        device.write(device.repeat(_STEPS, lambda _, u: star(u), start), discard)

    return Recorded(record, {"cores": (_MESH, _MESH)}, _STEPS)


def _star(tile: str, radius: str) -> Programs:
    (width, height), (reach,) = counts("tile", tile, 2), counts("radius", radius)
    if reach > min(width, height):
        raise emu.WaferbenchError(
            f"radius={radius} reaches past a {tile} tile. Give a larger tile."
        )
    by_hand = ByHand(partial(wafer_programs.star, width, height, reach))
    return Programs(by_hand, _star_on_the_api(width, height, reach))


def _star_on_points(tile: str = "1x1", radius: str = "1") -> Programs:
    if (tile.lower(), radius) != ("1x1", "1"):
        raise emu.WaferbenchError(
            "star-2d-point has tile=1x1 and radius=1. Use star-2d for others."
        )
    return Programs(ByHand(wafer_programs.star_on_points), _star_on_the_api(1, 1, 1))


_ON_VECTORS: dict[str, Callable[[emu.Device, emu.Array, emu.Array], emu.Array]] = {
    "saxpy": lambda device, x, y: emu.kernel(lambda a, b: emu.fma(a, 2.0, b))(x, y),
    "relu": lambda device, x, y: emu.kernel(lambda a: emu.maximum(a, 0.0))(x),
    "sum": lambda device, x, y: device.sum(x),
    "max": lambda device, x, y: device.max(x),
    "prefix-sum": lambda device, x, y: device.scan(emu.kernel(operator.add), 0.0, x),
    "sigmoid": lambda device, x, y: emu.kernel(lambda a: 1 / (1 + emu.exp(-a)))(x),
}


def _one_core(kernel: str, n: str, code: str = "scalar") -> Programs:
    kernel, (count,) = kernel.lower(), counts("n", n)
    if kernel not in _ON_VECTORS:
        raise unknown_name("kernel", kernel, _ON_VECTORS)
    if code.lower() not in ("scalar", "optimised"):
        raise unknown_name("code", code, ("scalar", "optimised"))

    def record(device: emu.Device) -> None:
        x, y = _input(device, count), _input(device, count)
        device.write(_ON_VECTORS[kernel](device, x, y), discard)

    automatic = Recorded(record, {"cores": (1, 1)})
    if code.lower() == "optimised":
        return Programs(None, automatic, "The measured program's text is not known.")
    return Programs(ByHand(partial(wafer_programs.scalar_loop, kernel, count)), automatic)


def _spmv(cores: str, n: str, nonzeros: str, launch_floor: str = "0") -> Programs:
    """`launch_floor` is a separate measurement, of an empty launch, and is added."""
    grid = counts("cores", cores, 2)
    (size,) = counts("n", n)
    (entries,) = counts("nonzeros", nonzeros)
    (floor,) = (0,) if launch_floor == "0" else counts("launch_floor", launch_floor)
    if math.prod(grid) > _MOST_CORES:
        raise emu.WaferbenchError(f"No wafer has {cores} cores. Give fewer.")
    if entries > size**2:
        raise emu.WaferbenchError(f"n={n} has no room for {entries:,} nonzeros. Give fewer.")
    if entries > _MOST_IN_A_CORE * math.prod(grid):
        raise emu.WaferbenchError(f"{entries:,} nonzeros do not fit {cores} cores. Give fewer.")
    by_hand = ByHand(
        lambda device: floor + wafer_programs.sparse_product(grid, size, entries, device)
    )

    def record(device: emu.Device) -> None:
        matrix = device.sparse(emu.SparsePattern((size, size), nonzeros=entries))
        device.write(matrix @ _input(device, size), discard)

    return Programs(by_hand, Recorded(record, {"cores": grid}))


_TILE_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "maximum": lambda a, b: emu.maximum(a, b),
    "minimum": lambda a, b: emu.minimum(a, b),
    "abs": lambda a, b: abs(a),
    "square": lambda a, b: a * a,
    "sqrt": lambda a, b: emu.sqrt(a),
    "reciprocal": lambda a, b: 1 / a,
    "exp": lambda a, b: emu.exp(a),
    "log": lambda a, b: emu.log(a),
    "sine": lambda a, b: emu.sin(a),
    "cosine": lambda a, b: emu.cos(a),
    "tanh": lambda a, b: emu.tanh(a),
    "sigmoid": lambda a, b: 1 / (1 + emu.exp(-a)),
}


def _tile_op(op: str, tiles: str, format: str = "bf16") -> Programs:
    """Kernels read a block format, and write bf16."""
    if op.lower() not in _TILE_OPERATIONS:
        raise unknown_name("op", op, _TILE_OPERATIONS)
    shape = _TILE_SIDE * counts("tiles", tiles)[0], _TILE_SIDE

    def record(device: emu.Device) -> None:
        a, b = (_input(device, *shape, format=format) for _ in range(2))
        device.write(emu.kernel(_TILE_OPERATIONS[op.lower()])(a, b), discard)

    program = Recorded(record, {"cores": (1, 1), "format": _computed_in(format)})
    return Programs(program, program)


def _computed_in(format: str) -> str:
    return "bf16" if format.lower().startswith("bfp") else format


def _ttnn_exp(shape: str) -> Programs:
    def record(device: emu.Device) -> None:
        device.write(emu.kernel(emu.exp)(_input(device, *counts("shape", shape, 2))), discard)

    return Programs(Recorded(record, {"memory": "dram"}), Recorded(record))


def _softmax(cores: str, n: str) -> Programs:
    """The measured program deals out rows of tiles, so a core has whole rows, along z here."""
    (columns, rows), (size,) = counts("cores", cores, 2), counts("n", n)
    exp = emu.kernel(lambda x, largest: emu.exp(x - largest))

    def record(shape: tuple[int, ...], axis: int, device: emu.Device) -> None:
        x = _input(device, *shape)
        powers = exp(x, device.max(x, axis, keepdims=True))
        device.write(powers * (1 / device.sum(powers, axis, keepdims=True)), discard)

    tile_rows = math.ceil(size / _TILE_SIDE)
    share = math.ceil(tile_rows / (columns * rows))
    busy = math.ceil(tile_rows / share)
    down = math.ceil(busy / columns)
    across = math.ceil(busy / down)
    dealt = partial(record, (size, down, across * share * _TILE_SIDE), 0)
    schedule = {"cores": (across, down), "memory": "dram", "optimize": "off"}
    automatic = Recorded(partial(record, (size, size), 1), {"cores": (columns, rows)})
    return Programs(Recorded(dealt, schedule), automatic)


def _fft_1d(n: str) -> Programs:
    why = "The measured program reorders its data with the RISC-V cores at each stage."
    return _unwritten(partial(fft.record, shape=n), why)


def probed_product(parameters: Mapping[str, str]) -> Recorded:
    """The product of a `gemm-multicast` or an `attention-product` row, as a user would write it."""
    shape = parameters.get("shape") or "{n}x{depth}x{n}".format_map(parameters)
    (rows, depth, columns), format = counts("shape", shape, 3), parameters.get("format", "bf16")

    def record(device: emu.Device) -> None:
        a = _input(device, rows, depth, format=format)
        b = _input(device, depth, columns, format=format)
        device.write(a @ b, discard)

    return Recorded(record, {"format": _computed_in(format)})


def _inexpressible(lack: str) -> Callable[..., Programs]:
    return lambda **parameters: Programs(None, None, f"It needs {lack}.")


BENCHMARKS: dict[str, Callable[..., Programs]] = {
    "gemm-cannon": lambda shape: _scheduled(_gemm("MxKxN", shape), algorithm="cannon"),
    "gemm-summa": lambda shape: _scheduled(_gemm("MxKxN", shape), algorithm="summa"),
    "gemv-allreduce": _gemv_allreduce,
    "gemv-library": lambda shape: _scheduled(_gemm("MxK", shape), algorithm="chain"),
    "summa-library": _library_summa,
    "gemv-best": lambda shape: _unwritten(_gemm("MxK", shape), "Its cores are not known."),
    "matvec": _matvec,
    "chain-reduce": _chain_reduce,
    "fft": lambda shape: _unwritten(partial(fft.record, shape=shape), "Its transposes differ."),
    "stencil-25pt": _seismic_stencil,
    "star-2d": _star,
    "star-2d-point": _star_on_points,
    "one-core": _one_core,
    "spmv": _spmv,
    "tile-op": _tile_op,
    "ttnn-exp": _ttnn_exp,
    "softmax": _softmax,
    "fft-1d": _fft_1d,
    "ising": _inexpressible("its cores and its layout, which are not published"),
    "smiles-transformer": _inexpressible("a front end for neural networks, which waferbench lacks"),
}
