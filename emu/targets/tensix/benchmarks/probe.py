"""What the benchmarks share: reading a row's parameters, and playing kernels."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict

from emu.machines.catalogue import load_machine
from emu.machines.schema import Machine, TensixMachine
from emu.machines.system import System
from emu.targets.rounds.program import element_bytes
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.costs import TILE_VALUES
from emu.targets.tensix.noc.commands import Kernels, Tile
from precision.formats import BlockFormat, FloatFormat, Format, HeldBlock, IntegerFormat, any_format
from waferio.errors import WaferbenchError
from waferio.toml_files import validate

Segment = Sequence[Kernels]  # By core.


def _extents(count: int, form: str) -> AfterValidator:
    def checked(text: str) -> str:
        if not re.fullmatch("x".join([r"[1-9][0-9]{0,8}"] * count), text):
            raise ValueError(f"should be {form}")
        return text

    return AfterValidator(checked)


Cores = Annotated[str, _extents(2, "columns x rows, such as 8x8")]
Shape = Annotated[str, _extents(3, "MxKxN, such as 512x256x512")]


class Row(BaseModel):
    """A benchmark's own parameters."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


R = TypeVar("R", bound=Row)


def read_row(model: type[R], parameters: Mapping[str, str]) -> tuple[R, dict[str, str]]:
    """The benchmark's own parameters, and the rest, which override the machine's."""
    own = {key: text.lower() for key, text in parameters.items() if key in model.model_fields}
    rest = {key: text for key, text in parameters.items() if key not in own}
    return validate(model, own, lambda key: f"{key}="), rest


def tensix_machine(name: str, overrides: Mapping[str, str]) -> TensixMachine:
    if not isinstance(machine := _machine(name, ()), TensixMachine):
        raise WaferbenchError(f"{machine.name} has no such network. Name a Tenstorrent machine.")
    changed = _machine(name, tuple(overrides.items()))
    assert isinstance(changed, TensixMachine)
    return changed


@lru_cache(maxsize=32)
def _machine(name: str, overrides: tuple[tuple[str, str], ...]) -> Machine:
    return load_machine(name, dict(overrides))


def tile_format(machine: TensixMachine, name: str) -> FloatFormat:
    format = any_format(name)
    if isinstance(format, IntegerFormat) or format not in map(any_format, machine.formats):
        raise WaferbenchError(
            f"{machine.name} has no {format.name}. Choose from {', '.join(machine.formats)}."
        )
    return HeldBlock.of(format) if isinstance(format, BlockFormat) else format


def tile_bytes(format: Format) -> int:
    return round(TILE_VALUES * element_bytes(format))


def paged_by_tiles(machine: TensixMachine, format: Format) -> Chip:
    """In the vendor's tensors, a page of DRAM is one tile."""
    page = machine.parameters.page_bytes.model_copy(update={"value": tile_bytes(format)})
    return Chip(machine.parameters.model_copy(update={"page_bytes": page}))


def counts(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split("x")))


def play(
    chip: Chip,
    cores: Sequence[Tile],
    segments: Sequence[Segment],
    playlist: Sequence[int] = (0,),
    system: System | None = None,
    staggered: bool = False,
) -> NDArray[np.float64]:
    """When each core ends. All start at 0, or if `staggered` one after another."""
    from emu.targets.tensix.noc.score import Score  # Numba: only its users pay for it.
    from emu.targets.tensix.noc.timing import Performance
    from emu.targets.tensix.noc.ways import Ways

    score = Score(Ways(chip, system or System("", chip.parameters, 1), cores))
    for segment in segments:
        score.add(segment)
    starts = np.arange(len(cores)) * chip.parameters.start_interval_cycles.value * staggered
    ends: NDArray[np.float64] = Performance(score).play(playlist, starts).max(axis=1)
    return ends


def extrapolated(cycles: Callable[[int], float], count: float, most: int) -> float:
    """The time of `count` repetitions. For over `most`, the line through two shorter runs."""
    if count <= most:
        return cycles(math.ceil(count))
    short = 1 << most.bit_length() - 2
    first, second = cycles(short), cycles(2 * short)
    return first + (second - first) * (count / short - 1)
