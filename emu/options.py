"""The options common to every run. A script adds its own in a subclass."""

import re
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from emu.command_line import parse_options
from emu.targets.common.probes import Probes, parse_cut, parse_flip, parse_upset
from precision.formats import float_format, rounding_mode

# These say what to do with a run and not what it is, so `run.toml` leaves them out.
TRANSIENT: dict[str, Any] = {"transient": True}


class Options(BaseModel):
    """Run on an emulated machine. Each option is also a key of a --config file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)
    # Groups of options that exclude each other: a flag from one drops the others from a file.
    alternatives: ClassVar[tuple[tuple[str, ...], ...]] = ()
    positional: ClassVar[str | None] = None  # The option that may be given without its flag.
    other_flags: ClassVar[str] = ""  # What to say of a flag that is none of the options.
    times_lines: ClassVar[bool] = False  # Whether the summary gives the cycles of each source line.

    machine: str = Field("wse2", description="A name from `python -m emu machines`, or FILE.toml.")
    set: tuple[str, ...] = Field(
        (), description="KEY=VALUE: override a machine parameter. Repeatable."
    )
    chips: int | None = Field(
        None, ge=1, description="How many chips to use. By default one, or all of a named system."
    )
    cores: str | None = Field(
        None, description="WxH cores, of all chips together. By default, the fastest found to fit."
    )
    spread: str = Field(
        "auto",
        description="Shape long vectors for WxH cores, for any, or off. By default, for --cores.",
    )
    wrap: Literal["auto", "long", "folded"] = Field(
        "auto", description="Close a periodic axis by one long route, or fold it into a ring."
    )
    overlap: Literal["auto", "on", "off"] = Field(
        "auto", description="Compute each tile's interior while its halo travels."
    )
    block: int | None = Field(
        None,
        ge=0,
        description="Stream halos this many levels at a time; 0 for never. By default, to fit.",
    )
    memory: Literal["dram"] | None = Field(
        None, description="dram: keep arrays in DRAM. By default they go there only to fit."
    )
    optimize: Literal["off", "on", "search"] = Field(
        "on", description="Straightforward code; optimised code; or a search for a schedule too."
    )
    schedule: Path | None = Field(None, description="Repeat the schedule in this TOML file.")
    fast_math: bool = Field(
        False, description="Let the compiler change bits: contract, reassociate, use narrow units."
    )
    engine: Literal["fast", "cycle"] = Field(
        "fast",
        description="Compiled values and a timer, or every core and wavelet, cycle by cycle.",
    )
    format: str | None = Field(None, description="Number format. By default f32; on host, f64.")
    rounding: str = Field(
        "nearest-even",
        description="nearest-even, nearest-away, toward-zero, up, down or stochastic.",
    )
    seed: int = Field(
        0, ge=0, lt=2**63, description="Seeds random numbers and stochastic rounding."
    )
    estimate: bool = Field(False, description="Give fit, time and energy, and compute no values.")
    profile: bool = Field(False, description="Rank the source lines by their error against f64.")
    policy: Path | None = Field(
        None, description="A TOML file that gives functions, regions and lines their own formats."
    )
    trace: bool = Field(False, description="Write a timeline for Perfetto, trace.json.")
    dump: bool = Field(
        False,
        description="Write each stage of the compiler as text, in the run folder's stages/.",
        json_schema_extra=TRANSIENT,
    )
    cut: tuple[str, ...] = Field(
        (), description="X,Y,SIDE: cut the link out of a core, in the cycle engine. Repeatable."
    )
    flip: tuple[str, ...] = Field(
        (), description="X,Y,SIDE,N,BIT: flip a bit of the link's N-th wavelet. Repeatable."
    )
    upset: str | None = Field(
        None, description="TERM,COLUMN,BIT: flip a bit of that weight in an LPU's matrix units."
    )
    out: Path | None = Field(
        None,
        description="The run folder. By default a new one under runs/.",
        json_schema_extra=TRANSIENT,
    )
    force: bool = Field(
        False, description="Overwrite the run in --out.", json_schema_extra=TRANSIENT
    )
    resumable: bool = Field(
        False,
        description="On USR1, save the run in --out and exit with 75. The same command goes on.",
        json_schema_extra=TRANSIENT,
    )
    config: Path | None = Field(
        None, description="A TOML file of options. Flags win.", json_schema_extra=TRANSIENT
    )
    as_json: bool = Field(
        False,
        alias="json",
        description="Print the summary as JSON, and nothing else, on stdout.",
        json_schema_extra=TRANSIENT,
    )

    @classmethod
    def from_args(cls, argv: list[str] | None = None, *, defaults: Path | None = None) -> Self:
        """Parse the command line. Flags win over --config, and that over the `defaults` file."""
        return parse_options(cls, argv, defaults)

    def completed(self, *, is_f64: bool) -> Self:
        """A subclass fills in here the defaults that depend on the arithmetic.

        A device calls it once the format is settled, and `run.toml` records what it returns.
        `is_f64` says that neither the format nor any rule of the policy is narrower.
        """
        return self

    @property
    def core_counts(self) -> tuple[int, int] | None:
        return _counts(self.cores) if self.cores else None

    @property
    def spread_counts(self) -> tuple[int, int] | None:
        return _counts(self.spread) if "x" in self.spread else None

    @property
    def overrides(self) -> dict[str, str]:
        pairs = (pair.split("=", 1) for pair in self.set)
        return {key.strip().replace("-", "_"): value.strip() for key, value in pairs}

    @property
    def probes(self) -> Probes:
        cuts, flips = tuple(map(parse_cut, self.cut)), tuple(map(parse_flip, self.flip))
        return Probes(cuts, flips, self.trace, parse_upset(self.upset) if self.upset else None)

    @field_validator("upset")
    @classmethod
    def _spell_upset(cls, upset: str | None) -> str | None:
        return upset and ",".join(map(str, parse_upset(upset)))

    @field_validator("cut", "flip", mode="before")
    @classmethod
    def _spell_faults(cls, faults: Any, info: ValidationInfo) -> Any:
        listed = [faults] if isinstance(faults, str) else faults
        for fault in listed if isinstance(listed, tuple | list) else ():
            (parse_cut if info.field_name == "cut" else parse_flip)(str(fault))
        return listed

    @field_validator("cores", mode="before")
    @classmethod
    def _spell_cores(cls, cores: Any) -> Any:
        text = "x".join(map(str, cores)) if isinstance(cores, tuple | list) else str(cores)
        counts = re.fullmatch(r"\s*([1-9]\d{0,8})\s*[xX×,]\s*([1-9]\d{0,8})\s*", text)  # noqa: RUF001
        if cores is not None and counts is None:
            raise ValueError("should be columns x rows, such as 128x128")
        return counts and f"{counts[1]}x{counts[2]}"

    @field_validator("spread", mode="before")
    @classmethod
    def _spell_spread(cls, spread: Any) -> Any:
        word = "off" if spread is False else str(spread).lower()
        try:
            return word if word in ("auto", "any", "off") else cls._spell_cores(spread)
        except ValueError:
            raise ValueError("should be auto, any, off, or columns x rows") from None

    @field_validator("set", mode="before")
    @classmethod
    def _spell_overrides(cls, overrides: Any) -> Any:
        if isinstance(overrides, dict):
            return [f"{key}={value}" for key, value in overrides.items()]
        pairs = [overrides] if isinstance(overrides, str) else overrides
        if isinstance(pairs, tuple | list) and not all("=" in str(pair) for pair in pairs):
            raise ValueError("each should be KEY=VALUE, such as hop_cycles=2")
        return pairs

    @field_validator("overlap", "optimize", mode="before")
    @classmethod
    def _spell_switch(cls, switch: Any) -> Any:
        return ("on" if switch else "off") if isinstance(switch, bool) else switch

    @field_validator("format")
    @classmethod
    def _spell_format(cls, name: str | None) -> str | None:
        return None if name is None else float_format(name).name

    @field_validator("rounding")
    @classmethod
    def _spell_rounding(cls, name: str) -> str:
        return rounding_mode(name).value


def _counts(cores: str) -> tuple[int, int]:
    columns, rows = cores.split("x")
    return int(columns), int(rows)
