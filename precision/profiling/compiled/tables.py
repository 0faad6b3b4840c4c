"""What the compiler knows of each function. It travels inside the object files, as JSON."""

import json
import mmap
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from precision.profiling.compiled.llvm_text import Place
from waferio.errors import WaferbenchError

VERSION = 1

# An "assignment" rounds to the storage format. A "call" and the "unfollowed" are only counted.
Kind = Literal["arithmetic", "function", "comparison", "assignment", "call", "unfollowed"]

_MARK = b"waferbench precision tables:"


@dataclass(frozen=True)
class Operation:
    """`name` is an instruction's, a comparison's relation, or a function's.

    `is_own` says of each operand whether it is a result of the same line, and so already rounded.
    """

    kind: Kind
    name: str
    line: int  # Its place in its function's `lines`.
    is_single: bool = False
    is_own: Sequence[bool] = ()


@dataclass
class FunctionTable:
    """Each of the `groups` lists operations that always run together, and so share a counter."""

    key: int
    name: str
    file: str
    symbols: list[str]
    lines: list[Place] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)


def embedded(tables: Iterable[FunctionTable]) -> bytes:
    return _MARK + json.dumps([VERSION, list(map(asdict, tables))]).encode() + b"\0"


def tables_of(executable: Path) -> dict[int, FunctionTable]:
    """Those of an executable and of its shared libraries, by key."""
    listing = subprocess.run(["ldd", executable], capture_output=True, text=True).stdout
    files = [executable, *map(Path, re.findall(r"=> (/.*) \(0x", listing))]
    return {table.key: table for file in files for table in _tables_in(file)}


def _tables_in(path: Path) -> Iterator[FunctionTable]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        texts = re.findall(_MARK + rb"(\[[^\0]*)", content)
    for version, tables in map(json.loads, texts):
        if version != VERSION:
            raise WaferbenchError(f"{path} was built by another waferbench. Build it again.")
        for table in tables:
            table["lines"] = [Place(*place) for place in table["lines"]]
            table["operations"] = [Operation(**own) for own in table["operations"]]
            yield FunctionTable(**table)
