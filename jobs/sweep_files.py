"""A sweep's file, and the points that it spans."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from emu.machines.catalogue import is_machine_file, load_machine
from emu.options import TRANSIENT, Options
from jobs.orders import Order
from jobs.targets import Target
from waferio.errors import WaferbenchError, unknown_name
from waferio.studies import Value
from waferio.toml_files import read_toml, validate

VERSION = 1
MOST_POINTS = 10_000

_READY = Path(__file__).with_name("sweeps")
_SET = "set."
_OWN = [
    "resume",
    *(
        x.alias or k
        for k, x in Options.model_fields.items()
        if x.json_schema_extra == TRANSIENT and k != "dump"
    ),
]

Settings = dict[str, Any]  # By option, or by set.PARAMETER.


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    run: str
    title: str = ""
    ranks: int = Field(1, ge=1)
    options: Settings = {}
    vary: Settings = {}
    cases: list[Settings] = []


class SweepPoint(NamedTuple):
    order: Order
    options: dict[str, Value]  # Those that vary.
    case: str | None


@dataclass(frozen=True)
class Sweep:
    title: str
    ranks: int
    dimensions: dict[str, list[Value]]
    cases: list[str]
    points: list[SweepPoint]


def ready_sweeps() -> list[str]:
    return sorted(path.stem for path in _READY.glob("*.toml"))


def read_sweep(name: str) -> Sweep:
    """A file, or one of the ready sweeps."""
    if not (name.lower().endswith(".toml") or name in ready_sweeps()):
        raise unknown_name("sweep", name, [*ready_sweeps(), "FILE.toml"])
    path = _READY / f"{name}.toml" if name in ready_sweeps() else Path(name)
    file = validate(_File, read_toml(path, VERSION), lambda key: f"{path}: {key}")
    try:
        return _spanned(file, path)
    except WaferbenchError as error:
        raise WaferbenchError(f"{path}: {error}") from None


def as_flags(settings: Settings) -> list[str]:
    """A list of numbers is one value, such as a shape. One of texts repeats its flag."""
    flags = []
    for key, value in sorted(settings.items()):
        flag = key.replace("_", "-")
        if key.startswith(_SET):
            flags.append(f"--set={key.removeprefix(_SET)}={_spelt(value)}")
        elif isinstance(value, bool):
            is_on = value != flag.startswith("no-")
            flags.append(f"--{'' if is_on else 'no-'}{flag.removeprefix('no-')}")
        elif isinstance(value, list) and all(isinstance(each, str) for each in value):
            flags += [f"--{flag}={each}" for each in value]
        else:
            flags.append(f"--{flag}={_spelt(value)}")
    return flags


def _spanned(file: _File, path: Path) -> Sweep:
    directory = path.absolute().parent
    fixed, varied, cases = _flat(file.options), _flat(file.vary), list(map(_flat, file.cases))
    for key, values in varied.items():
        if not (isinstance(values, list) and values):
            raise WaferbenchError(f"{key} under [vary] needs a list of values, such as [1, 2].")
        if any(key in each for each in (fixed, *cases)):
            raise WaferbenchError(f"{key} is both under [vary] and elsewhere. Remove one.")
        varied[key] = list({_spelt(each): each for each in values}.values())
    count = math.prod(map(len, varied.values())) * max(1, len(cases))
    if count > MOST_POINTS:
        raise WaferbenchError(
            f"The sweep has {count:,} points, and the limit is {MOST_POINTS:,}. Give fewer values, "
            "or split it."
        )
    named = {", ".join(f"{k}={_spelt(x)}" for k, x in case.items()): case for case in cases}
    chosen = [
        (name if cases else None, case | dict(zip(varied, values, strict=True)))
        for (name, case), *values in product(named.items() or [("", {})], *varied.values())
    ]
    target = Target.named(file.run, directory)
    _check(target, [fixed | own for _, own in chosen], directory)
    points = [
        SweepPoint(
            Order(target=target, arguments=as_flags(fixed | own), directory=directory),
            {key: _spelt(value) for key, value in own.items()},
            name,
        )
        for name, own in chosen
    ]
    dimensions = {key: list(map(_spelt, values)) for key, values in varied.items()}
    return Sweep(file.title or path.stem, file.ranks, dimensions, list(named), points)


def _flat(table: Mapping[str, Any]) -> Settings:
    flat: Settings = {}
    for spelling, value in _pairs(table):
        key = spelling.lower().replace("-", "_")
        if key in flat:
            raise WaferbenchError(f"{key} is given twice, in two spellings. Remove one.")
        flat[key] = value
    return flat


def _pairs(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value


def _spelt(value: Any) -> Value:
    if isinstance(value, list):
        return ",".join(map(str, value))
    is_plain = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)


def _check(target: Target, points: list[Settings], directory: Path) -> None:
    """Names, and the values of the common options. An application checks its own when it runs."""
    parameters: dict[str, None] = {}
    for name in dict.fromkeys(
        str(each.get("machine", Options.model_fields["machine"].default)) for each in points
    ):
        machine = load_machine(str(directory / name) if is_machine_file(name) else name)
        parameters |= dict.fromkeys(_SET + key for key, _ in machine.parameters)
    known = [*(flag[2:].replace("-", "_") for flag in target.flags), *parameters]
    for key in dict.fromkeys(key for each in points for key in each):
        if key in _OWN:
            raise WaferbenchError(f"The sweep sets {key} for each point itself. Remove it.")
        if key not in known:
            raise unknown_name("key", key, known)
    common = {
        (k, repr(x)): x for each in points for k, x in each.items() if k in Options.model_fields
    }
    for (key, _), value in common.items():
        validate(Options, {key: value}, str)
