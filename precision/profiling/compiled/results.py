"""The numbers that a compiled program prints or writes, as named arrays."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError

Results = dict[str, NDArray[Any]]

RAW_FORMATS = {"f64": np.float64, "f32": np.float32}

_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:0x[\da-f.]+p[-+]?\d+|(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+|(?<=\.\d{4})[-+]\d{3})?"
    r"|nan\b|inf(?:inity)?\b)|(?<=\d)-\d*\.\d+(?:[ed][-+]?\d+)?",
    re.I,
)
# In a column's name: a label before its number, a unit after it, or a time of day.
_RATE = r"flop|[kmg]i?b/s|lups\b"
_TIMING = re.compile(
    rf"(?:elapsed|wall[ _-]?(?:clock|time)|cpu|\btook\b|run ?time|timing|timer|{_RATE}"
    r"|\btime (?:in|for|per|taken|spent|used)\b|[(\[]sec\w*[)\]])[^#,;]*\[#\]"
    r"|\b(?:wall|sec(?:ond)?s|time(?: ?\(m?s\))?)[ :=]*\[#\]"
    rf"|\[#\] ?(?:[mun]?sec(?:ond)?s?\b|ms\b(?! ?=)|(?:[kmgt]?(?:{_RATE}))\S*(?! ?[:=]? ?#)(?!\w))"
    r"|\[#\] : # : #|# : \[#\] : #|# : # : \[#\]",
    re.I,
)
_LONGEST_HEADER = 100  # Bytes of a record of sizes or a title, which is passed over.
_LONGEST_ROW = 16  # A line of bare numbers with more is part of one array, and has no columns.


def in_text(text: str, source: str) -> Results:
    """Lines with the same words make a table, and each of its columns is an array."""
    tables = defaultdict[str, list[list[str]]](list)
    for line in text.splitlines():
        if numbers := _NUMBER.findall(line):
            words = " ".join(_NUMBER.sub(" # ", line).split())
            if len(numbers) > _LONGEST_ROW and not re.search(r"\w", words):
                tables["# # ..."] += ([number] for number in numbers)
            else:
                tables[words].append(numbers)
    return {
        f"{source} {_pointed_at(words, place)!r}": _column(column)
        for words, rows in tables.items()
        for place, column in enumerate(zip(*rows, strict=False))
    }


def is_timing(name: str) -> bool:
    """Whether the words round a column's number say that it comes from a clock."""
    return bool(_TIMING.search(name.partition(" ")[2]))


def _column(words: Sequence[str]) -> NDArray[Any]:
    """Of integers, if all are written as such."""
    are_integers = all(re.fullmatch(r"[-+]?\d{1,15}", word) for word in words)
    return np.array(list(map(_value, words))).astype(int if are_integers else float)


def _pointed_at(words: str, place: int) -> str:
    """Such as "step # mass [#]" for the second number."""
    pieces = words.split("#")
    return "#".join(pieces[: place + 1]) + "[#]" + "#".join(pieces[place + 1 :])


def _value(word: str) -> float:
    if "x" in word.lower():
        return float.fromhex(word)
    return float(re.sub(r"(?<=\d)(?=[-+])", "e", word.lower().replace("d", "e")))


def in_file(path: Path, name: str, raw_format: str | None = None) -> Results:
    """A file of bare floats has no result unless its `raw_format` is given."""
    content = path.read_bytes()
    if raw_format:
        return {name: _raw(content, name, raw_format)}
    if content.startswith(b"\x93NUMPY"):
        return {name: np.load(path)}
    if content.startswith((b"CDF", b"\x89HDF")):
        arrays = _in_netcdf(path) if content.startswith(b"CDF") else _in_hdf5(path)
        return {f"{name}:{key}": values for key, values in arrays if values.dtype.kind in "fc"}
    return {} if b"\0" in content else in_text(content.decode(errors="replace"), name)


def _raw(content: bytes, name: str, format: str) -> NDArray[Any]:
    dtype, records = np.dtype(RAW_FORMATS[format]), _fortran_records(content, "little")
    if not records and (records := _fortran_records(content, "big")):
        dtype = dtype.newbyteorder(">")
    records = records or [content]
    whole = [own for own in records if len(own) % dtype.itemsize == 0]
    longest = max((len(own) for own in records if len(own) % dtype.itemsize), default=0)
    if not whole or longest > _LONGEST_HEADER:
        raise WaferbenchError(
            f"{name} has a stretch of {longest:,} bytes, which is no array of {format}. Write the "
            "floats in records or a file of their own."
        )
    return np.frombuffer(b"".join(whole), dtype).astype(float)


def _fortran_records(content: bytes, order: Literal["little", "big"]) -> list[bytes]:
    """Each lies between two copies of its length. Empty if the file is not made of such."""
    records, start = [], 0
    while start < len(content):
        marker = content[start : start + 4]
        end = start + 4 + int.from_bytes(marker, order)
        if end == start + 4 or content[end : end + 4] != marker:
            return []
        records.append(content[start + 4 : end])
        start = end + 4
    return records


def _in_netcdf(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    import netCDF4

    with netCDF4.Dataset(path) as file:
        yield from ((name, np.ma.filled(own[...], 0)) for name, own in file.variables.items())


def _in_hdf5(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    import h5py

    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        datasets = ((name, file[name]) for name in names if isinstance(file[name], h5py.Dataset))
        yield from ((name, np.asarray(dataset[()])) for name, dataset in datasets)
