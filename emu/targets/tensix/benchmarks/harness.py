"""What the benchmarks share: reading their options, and extrapolating long runs."""

import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict

from emu.machines.catalogue import load_machine
from emu.machines.schema import Machine, TensixMachine
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.costs import tile_bytes
from precision.formats import BlockFormat, FloatFormat, Format, HeldBlock, IntegerFormat, any_format
from waferio.errors import WaferbenchError
from waferio.toml_files import validate


def _extents(count: int, form: str) -> AfterValidator:
    def checked(text: str) -> str:
        if not re.fullmatch("x".join([r"[1-9][0-9]{0,8}"] * count), text):
            raise ValueError(f"should be {form}")
        return text

    return AfterValidator(checked)


Cores = Annotated[str, _extents(2, "columns x rows, such as 8x8")]
Shape = Annotated[str, _extents(3, "MxKxN, such as 512x256x512")]


class Options(BaseModel):
    """A benchmark's own parameters."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


R = TypeVar("R", bound=Options)


def read_options(model: type[R], parameters: Mapping[str, str]) -> tuple[R, dict[str, str]]:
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


def paged_by_tiles(machine: TensixMachine, format: Format) -> Chip:
    """The machine's chip with DRAM pages of one tile, as in the vendor's tensors."""
    page = machine.parameters.page_bytes.model_copy(update={"value": tile_bytes(format)})
    return Chip(machine.parameters.model_copy(update={"page_bytes": page}))


def counts(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split("x")))


def extrapolated(cycles: Callable[[int], float], count: float, most: int) -> float:
    """The time of `count` repetitions. Over `most`, it is extrapolated from two shorter runs."""
    if count <= most:
        return cycles(math.ceil(count))
    short = 1 << most.bit_length() - 2
    first, second = cycles(short), cycles(2 * short)
    return first + (second - first) * (count / short - 1)
