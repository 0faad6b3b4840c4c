"""The plots of one run. A function returns None if the run has nothing to show in its plot."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from emu.report.plotting import (
    BLUE,
    GREEN,
    GREY,
    MAX_POINTS,
    ORANGE,
    HeatMap,
    heat_maps,
    panels,
    set_log_scale,
    shortened,
)
from emu.report.stored import StoredRun
from emu.report.summary import PlainSummary
from emu.report.text import with_prefix
from waferio.outputs import Axis, read_outputs

_MAX_MAPS = 6
_MAX_BARS = 10
_MAX_BLOCKS = 2000


def fields(run: StoredRun) -> Figure | None:
    outputs = (output for output in read_outputs(run.folder, MAX_POINTS) if output.values.size > 1)
    maps = [
        HeatMap(f"|{name}|", units or "value", np.abs(values), axes)
        if np.iscomplexobj(values)
        else HeatMap(name, units or "value", values, axes)
        for name, units, values, axes, _ in islice(outputs, _MAX_MAPS)
    ]
    return heat_maps(maps)


def errors(run: StoredRun) -> Figure | None:
    outputs = {output.name: output for output in read_outputs(run.folder, 1)}
    maps = []
    for error_map in run.error_maps[:_MAX_MAPS]:
        if not (shape := error_map.shape[-2:]):
            continue
        output = outputs.get(error_map.name)
        axes = output.axes if output else _index_axes(("row", "column")[-len(shape) :], shape)
        units = f"largest error ({output.units})" if output and output.units else "largest error"
        maps.append(HeatMap(error_map.name, units, error_map.errors, axes, "magma"))
    return heat_maps(maps)


def cores(run: StoredRun) -> Figure | None:
    counters, cycles = run.counters.groups.get("cores"), run.summary.cycles
    if not (counters and cycles):
        return None
    shares = {"Arithmetic": counters["arithmetic"], "Waiting": counters["wait"]}
    maps = [
        _grid(title, "% of the cycles", 100 * values / cycles, "core", "Blues")
        for title, values in shares.items()
    ]
    return heat_maps([*maps, *_link_maps(run)])


def cycles(summary: PlainSummary) -> Figure | None:
    if not (summary.cycles and summary.breakdown):
        return None
    causes = {cause.replace("_", " "): n for cause, n in summary.breakdown.items()}
    charts = {"By cause, the mean over the cores": causes}
    if summary.operations:
        charts["By operation, the busiest core's work"] = summary.operations
    figure, subplots = panels(len(charts), 2.9, across=2)
    for axes, (title, counts) in zip(subplots, charts.items(), strict=True):
        largest = sorted(counts.items(), key=lambda item: -item[1])[:_MAX_BARS]
        _bars(axes, largest, summary.cycles, "Cycles")
        axes.set_title(title)
    return figure


def roofline(summary: PlainSummary) -> Figure | None:
    roof, seconds = summary.roofline, summary.seconds
    if not (roof and roof.bytes_moved and seconds and summary.flops):
        return None
    figure, (axes,) = panels(1, 3.8, across=1)
    intensity, rate = summary.flops / roof.bytes_moved, summary.flops / seconds
    ridges = [peak / roof.bytes_per_second for peak in roof.flops_per_second.values()]
    span = min(intensity, *ridges) / 20, max(intensity, *ridges) * 20
    for (unit, peak), ridge, colour in zip(
        roof.flops_per_second.items(), ridges, (GREEN, BLUE), strict=False
    ):
        heights = span[0] * roof.bytes_per_second, peak, peak
        label = f"{unit}: {with_prefix(peak, 'Flop/s')}"
        axes.plot((span[0], ridge, span[1]), heights, color=colour, label=label)
    label = f"this run: {with_prefix(rate, 'Flop/s')} at {intensity:.2g} flops a byte"
    axes.plot(intensity, rate, "o", color=ORANGE, ms=9, label=label)
    axes.set(xlabel="Flops for each byte of the cores' memory (Flop/B)", ylabel="Rate (Flop/s)")
    set_log_scale(axes, "x", None)
    set_log_scale(axes, "y", "Flop/s")
    slope = with_prefix(roof.bytes_per_second, "B/s")
    axes.legend(title=f"The slope is {slope}", loc="lower right")
    axes.grid()
    return figure


def memory(run: StoredRun) -> Figure | None:
    used, capacity = run.summary.memory, run.summary.capacity_per_core
    if not (used and capacity):
        return None
    blocks = run.counters.groups.get("memory", {})
    has_blocks = bool(len(blocks.get("bytes", ())))
    figure, subplots = panels(2 if has_blocks else 1, 2.9, across=2)
    data = "buffers" if used.dram_bytes else "data"
    parts = {"runtime": used.reserved_bytes, "code": used.code_bytes, data: used.data_bytes}
    parts["free"] = capacity - sum(parts.values())
    _bars(subplots[0], list(parts.items()), capacity, "Bytes")
    subplots[0].set_title(f"The fullest core, of {capacity:,} bytes")
    if has_blocks:
        _addresses(subplots[1], {name: values[:_MAX_BLOCKS] for name, values in blocks.items()})
        subplots[1].set_title(
            f"Its data{' in DRAM' if used.dram_bytes else ''}, through the program"
        )
    return figure


def power(summary: PlainSummary) -> Figure | None:
    if not (summary.compiler and summary.seconds):
        return None
    figure, (axes,) = panels(1, 2.6, across=1)
    watts = summary.compiler.watts
    axes.stairs(watts, np.linspace(0, summary.seconds, len(watts) + 1), color=BLUE, fill=True)
    axes.set(xlabel="Device time (s)", ylabel="Power of the first chip (W)")
    axes.xaxis.set_major_formatter(EngFormatter("s"))
    axes.grid()
    return figure


def _link_maps(run: StoredRun) -> Iterator[HeatMap]:
    links = run.counters.groups.get("links", {})
    if "words" in links:
        west, east, north, south = links["words"]
        along = {"rows": np.maximum(west, east), "columns": np.maximum(north, south)}
        for name, words in along.items():
            yield _grid(f"The busier link along {name}", "32-bit words", words, "router", "YlOrRd")
    elif "between_chips" not in links:
        sent = run.counters.groups["cores"]["words_sent"]
        yield _grid("Sent by each core", "32-bit words", sent, "core", "YlOrRd")
    elif len(words := links["between_chips"]) > 1:
        axes = _index_axes(("from chip", "to chip"), (len(words), len(words)))
        yield HeatMap("Links between chips", "32-bit words", _pooled(words), axes, "YlOrRd", True)


def _index_axes(names: Sequence[str], shape: Sequence[int]) -> list[Axis]:
    return [Axis(name, "", 0, n - 1, n) for name, n in zip(names, shape, strict=True)]


def _grid(title: str, units: str, values: NDArray[Any], noun: str, colours: str) -> HeatMap:
    axes = _index_axes((f"{noun} row", f"{noun} column"), values.shape)
    line = [axis for axis in axes if axis.points > 1]
    return HeatMap(title, units, _pooled(values), line or axes, colours, is_grid=True)


def _pooled(values: NDArray[Any]) -> NDArray[Any]:
    """Downsample by max pooling, so that no hot spot is lost."""
    for axis, extent in enumerate(values.shape):
        starts = np.arange(0, extent, math.ceil(extent / MAX_POINTS))
        values = np.maximum.reduceat(values, starts, axis)
    return values


def _bars(axes: Axes, shown: list[tuple[str, int]], whole: int, unit: str) -> None:
    colours = [GREY if name == "free" else BLUE for name, _ in shown]
    bars = axes.barh(range(len(shown)), [n for _, n in shown], color=colours)
    axes.set_yticks(range(len(shown)), [shortened(name, 28) for name, _ in shown])
    axes.bar_label(bars, [f"{n / whole:.1%}" for _, n in shown], padding=3)
    axes.set(xlabel=unit, xlim=(0, 1.15 * whole), ylim=(max(len(shown), 3) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _addresses(axes: Axes, blocks: Mapping[str, NDArray[Any]]) -> None:
    for is_scratch, (label, colour) in enumerate((("arrays", BLUE), ("scratch", ORANGE))):
        own = {name: values[blocks["is_scratch"] == is_scratch] for name, values in blocks.items()}
        if len(own["bytes"]):
            lives = own["last"] - own["first"] + 1
            style: Any = {"color": colour, "edgecolor": "white", "linewidth": 0.4, "label": label}
            axes.bar(own["first"], own["bytes"], lives, own["address"], align="edge", **style)
    axes.set(xlabel="Statement of the program (a loop counts once)", ylabel="Address (bytes)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
