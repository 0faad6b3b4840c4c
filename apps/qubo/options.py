"""The command line of the solver."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

import emu
from apps.common import FormatName, TableOptions
from waferio.quadratic import MAX_VARIABLES, InputFormat, Kind

Variant = Literal["discrete", "ballistic", "heated", "heated-ballistic"]

MAX_AGENTS = 1 << 16

_ABOUT_A_FILE = ("input_format", "problem", "kind", "header", "columns", "skip_columns")


class Settings(emu.Options):
    """Those of a search, wherever its problem comes from."""

    variant: Variant = Field("discrete", description="heated is the discrete one, with heat.")
    agents: int = Field(32, ge=1, le=MAX_AGENTS, description="Trajectories that run side by side.")
    steps: int | None = Field(
        None, ge=1, lt=2**31, description="In a round. By default they grow, up to 4000."
    )
    rounds: int | None = Field(
        None,
        ge=1,
        lt=2**31,
        description="By default 30; with --target 200; with --time-limit as many as it allows.",
    )
    time_limit: float | None = Field(None, gt=0, description="Stop after so many seconds.")
    target: float | None = Field(None, description="Stop at this value, or a better one.")
    moves: int | None = Field(
        None, ge=0, le=10**6, description="Of each agent's tabu search. By default up to 500."
    )
    dt: float | None = Field(
        None, gt=0, le=2, description="The longest time step. By default, one that is stable."
    )
    storage: Literal["auto", "dense", "sparse"] = Field(
        "auto", description="Of the couplings. By default sparse, unless they are many and dense."
    )
    couplings: FormatName = Field(None, description="The couplings' format. By default --format.")


class Options(Settings, TableOptions):
    """Solve a QUBO, Ising or max-cut problem by simulated bifurcation on an emulated machine."""

    positional: ClassVar[str | None] = "file"
    alternatives = (("file", *_ABOUT_A_FILE), ("size",), ("largest",))

    file: Path | None = Field(None, description="The problem. It may be given without --file.")
    input_format: InputFormat | None = Field(None, description="By default, from the content.")
    problem: int | None = Field(None, ge=1, description="Which one of an OR-Library file.")
    kind: Kind | None = Field(None, description="What the file's terms mean. By default, its own.")
    size: int | None = Field(
        None,
        ge=1,
        le=MAX_VARIABLES,
        description="Cut a complete graph of so many nodes, with random weights of 1 and -1.",
    )
    largest: bool = Field(False, description="Estimate the largest --size that fits the machine.")
    maximize: bool = Field(False, description="Seek the greatest value, whatever the file says.")
    minimize: bool = Field(False, description="Seek the least value, whatever the file says.")

    @field_validator("input_format", "kind", "variant", "storage", mode="before")
    @classmethod
    def _in_lower_case(cls, name: object) -> object:
        return name.strip().lower() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.maximize and self.minimize:
            raise emu.WaferbenchError("Give --maximize or --minimize, not both.")
        if bool(self.file) + bool(self.size) + self.largest > 1:
            raise emu.WaferbenchError("Give one of FILE, --size and --largest.")
        if self.largest and self.storage == "sparse":
            raise emu.WaferbenchError("--largest is of a dense problem. Leave out --storage.")
        given = [f"--{name.replace('_', '-')}" for name in _ABOUT_A_FILE if getattr(self, name)]
        if given and not self.file:
            raise emu.WaferbenchError(f"Options such as {given[0]} need a FILE. Give one.")
        return self
