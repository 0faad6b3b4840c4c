"""SHA-256 digests of what a program computes.

They are the same in every process, and on any number of ranks. A record is described by all its
fields but its labels, so a new field is covered from the start. A field at its default is left
out, so adding one keeps the digests in users' saved runs valid.
"""

import dataclasses
import hashlib
from collections.abc import Mapping
from enum import Enum
from functools import cache, lru_cache
from numbers import Rational, Real
from typing import Any

import numpy as np

from emu.ir.operations import Repeat
from emu.ir.statement import LABEL
from emu.ir.trees import OpenTree
from precision.kernel.graph import Graph, Node, Signature, SourceLine

# The fields of records that change no value. Nor does any field that holds a `SourceLine`.
_LABELS: dict[type, set[str]] = {
    # Policies and regions have had their effect by now: it is in each node's operation.
    Signature: {"surroundings", "minds_its_range"},
    Node: {"number", "scope", "function", "regions", "literal", "guard"},
    Graph: {"name", "written"},
    OpenTree: {"choose"},  # It follows from the statement and the machine.
}


def digest(subject: object) -> str:
    """The digest of statements, or of any nest of records, sequences, arrays and numbers."""
    return _sha256(_Describer().text(subject).encode())


@lru_cache(maxsize=256)
def graph_digest(graph: Graph) -> str:
    """The digest of a kernel. A node's number counts only where it seeds random bits."""
    seeds = [node.number for node in graph.nodes if node.operation.draws]
    return _sha256(f"{_Describer().record(graph)}{seeds}".encode())


class _Describer:
    """Turns values into unambiguous text.

    Variables, nodes and other records that are compared by identity are numbered as they are first
    met, and named by that number from then on. So the text holds the wiring between them.
    """

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def text(self, value: Any) -> str:
        if isinstance(value, Enum):
            return value.name
        if value is None or isinstance(value, str | int):
            return repr(value)
        if isinstance(value, Graph):
            return graph_digest(value)
        if dataclasses.is_dataclass(value):
            return self._numbered(value) if _has_identity(value) else self.record(value)
        if isinstance(value, tuple | list):
            return f"({','.join(map(self.text, value))})"
        if isinstance(value, Mapping):
            return self.text(frozenset(map(self.text, value.items())))
        if isinstance(value, set | frozenset):
            return f"{{{','.join(sorted(map(self.text, value)))}}}"
        if isinstance(value, np.ndarray):
            return f"{value.dtype.str}{value.shape}{_sha256(np.ascontiguousarray(value))}"
        if isinstance(value, np.bool_ | Rational):
            return str(value)
        if isinstance(value, Real):
            return float(value).hex()
        raise TypeError(f"A {type(value).__name__} has no digest. Describe it, or call it a label.")

    def record(self, record: Any) -> str:
        parts = []
        for name, default in _described_fields(type(record)):  # type: ignore[arg-type]
            value = getattr(record, name)
            if not isinstance(value, SourceLine) and (text := self.text(value)) != default:
                parts.append(f"{name}={text}")
        # Time tiling depends on the ranks, and must not show.
        name = "Repeat" if isinstance(record, Repeat) else type(record).__name__
        return f"{name}({','.join(parts)})"

    def _numbered(self, record: Any) -> str:
        if record in self._numbers:
            return f"#{self._numbers[record]}"
        self._numbers[record] = len(self._numbers)
        return self.record(record)


@cache
def _described_fields(kind: type) -> list[tuple[str, str | None]]:
    """The name of each field that may change a value, and the text of its default."""
    labels = _LABELS.get(kind, set())
    return [
        (field.name, _default_text(field))
        for field in dataclasses.fields(kind)
        if field.name not in labels and field.metadata != LABEL
    ]


def _default_text(field: dataclasses.Field[Any]) -> str | None:
    if field.default_factory is not dataclasses.MISSING:
        return _Describer().text(field.default_factory())
    return None if field.default is dataclasses.MISSING else _Describer().text(field.default)


def _has_identity(record: object) -> bool:
    return type(record).__eq__ is object.__eq__


def _sha256(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()
