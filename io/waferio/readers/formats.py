"""Telling a file's format, by the one table of them in `formats.toml`. Nothing falls through."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from waferio.errors import WaferbenchError
from waferio.files import COMPRESSIONS, compression_of, open_unpacked

_HEAD_BYTES = 1 << 16
_COMMENTS = r"(?:\s*+(?:[#%\\]|c\b).*\n)*+\s*"


@dataclass(frozen=True)
class Format:
    """A format is known by its `signature`, or else by its `suffixes`.

    `arrays` is the module of this package that reads arrays from it, and `problems` is its
    --input-format in apps.qubo. A format with neither is refused, with a `loader` or a `way_out`.
    """

    name: str
    signature: str = ""
    suffixes: str = ""
    arrays: str = ""
    problems: str = ""
    is_text: bool = False
    loader: str = ""
    way_out: str = "Give a file of arrays; this one holds a problem for apps.qubo."

    def refusal(self, path: Path) -> WaferbenchError:
        by_loader = f"Load it with {self.loader}, and save the values with numpy.save."
        way_out = by_loader if self.loader else self.way_out
        return WaferbenchError(f"{path} is {self.name}, which is not read here. {way_out}")

    def starts(self, head: bytes) -> bool:
        pattern = self.signature.replace("{comments}", _COMMENTS).encode()
        return bool(pattern and re.match(pattern, head))


@cache
def formats() -> dict[str, Format]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: Format(name, **facts) for name, facts in table.items()}


def identify(path: Path) -> Format:
    """A file's format, which is one that some application reads. Any other is refused by name."""
    if any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray")):
        return formats()["Zarr"]
    if path.suffix == ".parquet" and path.is_dir():
        raise WaferbenchError(f"{path} is a folder of Parquet files. Join them with pandas.")
    with open_unpacked(path) as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    suffix = (Path(path.stem) if path.suffix in COMPRESSIONS else path).suffix.lower()
    signed = next((format for format in formats().values() if format.starts(head)), None)
    named = next((x for x in formats().values() if suffix in x.suffixes.split()), None)
    if named and named.arrays and not signed:
        raise WaferbenchError(f"{path} does not start as {named.name} files do. Save it again.")
    # Of two names, the suffix's is the closer: an Excel workbook is a zip archive too.
    is_read = signed and (signed.arrays or signed.problems)
    format = (named if named and not named.arrays and not is_read else signed) or formats()["text"]
    if format.name == "text" and b"\0" in head:
        readable = ", ".join(format.name for format in formats().values() if format.arrays)
        raise WaferbenchError(
            f"{path} has NUL bytes, and is in no known format. Give one of: {readable}. For raw "
            "values, use numpy.fromfile and numpy.save."
        )
    if not (format.arrays or format.problems):
        raise format.refusal(path)
    if not format.is_text and compression_of(path):
        raise WaferbenchError(f"{path} is {format.name}, compressed. Unpack it first.")
    return format
