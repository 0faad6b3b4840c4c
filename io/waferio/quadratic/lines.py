"""The lines of a text file that hold something, with their numbers, a block at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

from waferio.csv_cells import FAILED_FORMULA
from waferio.errors import WaferbenchError
from waferio.files import explaining, require_file

Line = tuple[int, str]

BANNER = re.compile(r'"?%+ ?MatrixMarket\b', re.IGNORECASE)
VARTYPE = re.compile(r'"?#.*?vartype\s*[:=]\s*(?:vartype\.)?(\w*)', re.IGNORECASE)
PROGRAM = re.compile(r'"?p[\s,;"]+qubo\b', re.IGNORECASE)

_BLOCK = 1 << 20  # Characters; no line may be much longer.
_MARGINS = " \t,;\x1a"  # Ctrl-Z ends old DOS files.
_COMMENT = re.compile(r'"?(?:[#%]|//|c\b|sep=)', re.IGNORECASE)
_REMARK = re.compile(rf"[\s,;](?!{FAILED_FORMULA.pattern})#.*")
_SPACED = re.compile(r";|[^\s,]\s+[^\s,]")
_NUMERIC = re.compile(r"[-+]?\.?\d|[-+]?(?:nan|inf)$", re.IGNORECASE)


class Lines:
    """A cursor. With `any_c`, every line that starts with a c is a comment."""

    def __init__(self, path: Path, file: TextIO, any_c: bool) -> None:
        self.path = path
        self.last = 0  # The number of the last line taken.
        self.titles: list[Line] = []
        self._any_c = any_c
        self._ahead: list[Line] = []
        self._rest = filter(itemgetter(1), enumerate(chain.from_iterable(self._blocks(file)), 1))

    def peek(self) -> Line | None:
        self._ahead = self._ahead or list(islice(self._rest, 1))
        return self._ahead[0] if self._ahead else None

    def take(self, count: int) -> list[Line]:
        """Fewer at the end of the file."""
        taken = list(islice(chain(self._ahead, self._rest), count))
        if taken:
            self._ahead, self.last = [], taken[-1][0]
        return taken

    def skip_titles(self, until: re.Pattern[str] | None = None) -> Line | None:
        """Stop at numbers, or else take and return a line that matches `until`."""
        while line := self.peek():
            if until and until.match(line[1]):
                return self.take(1)[0]
            if not is_title(line[1]):
                break
            self.titles += self.take(1)
        return None

    def notes(self) -> tuple[str, ...]:
        if not self.titles:
            return ()
        (number, text), more = self.titles[0], len(self.titles) - 1
        others = f", and {more} more above the numbers" if more else ""
        return (f"Passed over line {number}, {quoted(text)}{others}.",)

    def error(self, number: int, message: str) -> WaferbenchError:
        return WaferbenchError(f"{self.path}, line {number}: {message}")

    def missing(self, what: str) -> WaferbenchError:
        """For when `what` should come next."""
        line = self.peek()
        found = f"found {quoted(line[1])}" if line else "the file ends"
        return self.error(
            line[0] if line else max(self.last, 1),
            f"expected {what}, but {found}. Check that the file is whole and in this format.",
        )

    def _blocks(self, file: TextIO) -> Iterator[list[str]]:
        count = 0
        while block := file.read(_BLOCK):
            rest = file.readline(_BLOCK)
            block = (block + rest).removesuffix("\n").replace("\N{MINUS SIGN}", "-")
            texts = [text.strip(_MARGINS).strip() for text in block.split("\n")]
            count += len(texts)
            if len(rest) == _BLOCK:
                raise self.error(count, "the line is over 1 MiB long. Put one term on each line.")
            has_comments = any(letter in block for letter in "#%/cC=")
            yield list(map(self._uncommented, texts)) if has_comments else texts

    def _uncommented(self, text: str) -> str:
        if _COMMENT.match(text) or (self._any_c and text.startswith(("c", "C"))):
            is_kept = BANNER.match(text) or VARTYPE.match(text) or FAILED_FORMULA.match(text)
            return text if is_kept else ""
        return _REMARK.sub("", text).rstrip(_MARGINS) if "#" in text else text


@contextmanager
def open_lines(path: Path, any_c: bool = False) -> Iterator[Lines]:
    require_file(path)
    with explaining("read", path), path.open(encoding="utf-8-sig") as file:
        try:
            yield Lines(path, file, any_c)
        except UnicodeDecodeError:
            raise WaferbenchError(f"{path} is not UTF-8 text. Unpack it, or save it so.") from None


def split_cells(text: str) -> list[str]:
    """Where spaces or semicolons part the cells, a comma is inside a number."""
    cell = r'"[^"]*"|[^\s;]+' if _SPACED.search(text) else r'"[^"]*"|[^\s,]+'
    return [bare for found in re.findall(cell, text) if (bare := found.strip('" '))]


def split_words(text: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', text)


def is_title(text: str) -> bool:
    """A damaged line of numbers is none, so that it is refused and not passed over."""
    numeric = [bool(_NUMERIC.match(word)) for word in split_words(text)]
    if len(numeric) > 3:
        return not (numeric[0] and sum(numeric) > 2)
    return not any(numeric[:1]) and sum(numeric) < 2


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")
