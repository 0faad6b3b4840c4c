"""A problem's text: its comments and titles, lines that declare counts, and lines of numbers."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.quadratic.terms import MAX_TERMS, MAX_VARIABLES, Kind, Terms
from waferio.readers.cells import FAILED_FORMULA, Row, decimal_mark, to_number
from waferio.readers.selection import left_out
from waferio.readers.text_blocks import BLOCK_BYTES, cut

VARIABLES = range(1, MAX_VARIABLES + 1)
TERMS = range(MAX_TERMS + 1)

_BATCH = 1 << 14
_MARGINS = " \t,;\x1a"  # Ctrl-Z ends old DOS files.
_REMARK = re.compile(rf"[\s,;](?!{FAILED_FORMULA.pattern})#.*")
_SPACED = re.compile(r";|[^\s,]\s+[^\s,]")
_NUMERIC = re.compile(r"[-+]?\.?\d|[-+]?(?:nan|inf)$", re.IGNORECASE)


class Lines:
    """A cursor, `at` one of the `texts`: the lines that are neither blank nor comments.

    A comment starts with #, % or //, or as `comment` does. `blocks` limits how much is read.
    """

    def __init__(self, path: Path, comment: str = r"c\b", blocks: int | None = None) -> None:
        self.path, self.at, self.comments = path, 0, dict[int, str]()
        self._titles, self._declarations = set[int](), set[int]()  # The numbers of their lines.
        starts = rf'(?!{FAILED_FORMULA.pattern})"?(?i:[#%]|//|sep=|{comment})'
        is_comment, texts = re.compile(starts).match, list[str]()
        for block, content in islice(cut(path, BLOCK_BYTES), blocks):
            texts += [x.strip(_MARGINS).strip() for x in content.removesuffix("\n").split("\n")]
            may_have_comments = any(letter in content for letter in "#%/=cCnN")
            for index in range(block.above, len(texts)) if may_have_comments else ():
                if is_comment(text := texts[index]):
                    self.comments[index + 1], texts[index] = text, ""
                elif "#" in text:
                    texts[index] = _REMARK.sub("", text).rstrip(_MARGINS)
        self.numbers = np.flatnonzero(list(map(bool, texts))) + 1
        self.texts = list(filter(None, texts))

    @property
    def text(self) -> str:
        """The line at the cursor, which is empty at the end of the file."""
        return self.texts[self.at] if self.at < len(self.texts) else ""

    def error(self, message: str, at: int | None = None) -> WaferbenchError:
        place = min(self.at if at is None else at, len(self.texts) - 1)
        number = self.numbers[place] if self.texts else 1
        return WaferbenchError(f"{self.path}, line {number}: {message}")

    def unexpected(self, what: str, at: int | None = None) -> WaferbenchError:
        text = self.text if at is None else self.texts[at]
        found = f"found {text[:40]!r}" if text else "the file ends"
        return self.error(f"expected {what}, but {found}. Correct the file, or get it whole.", at)

    def skip(self) -> None:
        self._titles.add(self.numbers[self.at])
        self.at += 1

    def skip_titles(self) -> None:
        while is_title(self.text):
            self.skip()

    def program(self, start: str, form: str, limits: Mapping[str, range]) -> list[int]:
        """The counts on the line, below any titles, whose first words match `start`."""
        while not (found := re.match(f"(?i){start} (.*)", " ".join(split_words(self.text)))):
            if not is_title(self.text):
                raise self.unexpected(f"`{form} {' '.join(limits).upper()}`")
            self.skip()
        return self.counts(limits, found[1].split())

    def declared(self, name: str, pattern: str) -> str | None:
        """The group of `pattern` in the one comment that has it, which is then not left out."""
        matches = {n: re.match(pattern, text, re.IGNORECASE) for n, text in self.comments.items()}
        found = [(number, match[1]) for number, match in matches.items() if match]
        if len(found) > 1:
            raise WaferbenchError(f"{self.path}, line {found[1][0]}: a second {name}. Keep one.")
        self._declarations.update(number for number, _ in found)
        return found[0][1] if found else None

    def counts(self, limits: Mapping[str, range], cells: list[str] | None = None) -> list[int]:
        """The line at the cursor, or these `cells` of it, as one count for each name."""
        if len(cells := cells or split_cells(self.text)) != len(limits):
            raise self.unexpected(f"a line that counts the {' and the '.join(limits)}")
        counts = []
        for cell, (name, allowed) in zip(cells, limits.items(), strict=True):
            count = to_number(cell, ".")
            if count is None or not count.is_integer() or int(count) not in allowed:
                raise self.error(
                    f"the count of {name} is {cell[:40]!r}, and must be a whole number from "
                    f"{allowed[0]} to {allowed[-1]:,}. Correct it, or give a smaller problem."
                )
            counts.append(int(count))
        self.at += 1
        return counts

    def table(self, layout: str, count: int | None = None) -> NDArray[np.float64]:
        """The next `count` lines, or all that are left, which have numbers such as `layout`."""
        left = range(self.at, len(self.texts))[:count]
        parts = [self._parse(left[n : n + _BATCH], layout) for n in range(0, len(left), _BATCH)]
        self.at += len(left)
        if len(left) < (count or 0):
            raise self.error(
                f"the file ends after {len(left)} of the {count} lines `{layout}` that it calls "
                "for. Get the whole file, or correct that count."
            )
        return np.concatenate([np.empty((0, len(layout.split()))), *parts])

    def require(self, values: NDArray[Any], is_good: NDArray[np.bool_], complaint: str) -> None:
        """`values` are one or more columns of the last table."""
        if not is_good.all():
            place = np.argwhere(~is_good)[0]
            at = self.at - len(values) + place[0]
            raise self.error(f"{values[tuple(place)]:.16g} {complaint}. Correct it.", at)

    def terms(self, kind: Kind, indices: range, layout: str, count: int | None = None) -> Terms:
        """A table whose first two columns are `indices`. With no third, the weights are 1."""
        table = self.table(layout, count)
        pairs = table[:, :2]
        is_good = (pairs >= indices.start) & (pairs < indices.stop) & (pairs == np.floor(pairs))
        self.require(pairs, is_good, f"is not a whole number from {indices[0]} to {indices[-1]}")
        rows, columns = (column.astype(np.int64) - indices.start for column in pairs.T)
        weights = table[:, 2].copy() if table.shape[1] > 2 else np.ones(len(table))
        return Terms(kind, len(indices), rows, columns, weights, maximize=kind == "maxcut")

    def finish(self) -> tuple[str, ...]:
        """Refuse what is left over, and give notes on the lines that were left out."""
        if self.text:
            raise self.unexpected("no more lines than the file's counts call for")
        numbers = sorted(self._titles.union(self.comments) - self._declarations)
        return left_out("line", list(map(str, numbers)), "titles or comments")

    def _parse(self, batch: range, layout: str) -> NDArray[np.float64]:
        texts, width = self.texts[batch.start : batch.stop], len(layout.split())
        delimiter = next((letter for letter in ";," if letter in texts[0]), None)
        if delimiter != ";" or "." not in "".join(texts):  # There, a point may group thousands.
            with suppress(ValueError):
                values = np.loadtxt(texts, delimiter=delimiter, comments=None, ndmin=2)
                if values.shape == (len(texts), width) and np.isfinite(values).all():
                    return values
        rows = [Row(self.numbers[at], split_cells(self.texts[at])) for at in batch]
        mark = decimal_mark(self.path, rows, delimiter or " ")
        numbers = [[to_number(cell, mark) for cell in row.cells] for row in rows]
        for at, row in zip(batch, numbers, strict=True):
            if len(row) != width or any(x is None or not math.isfinite(x) for x in row):
                raise self.unexpected(f"`{layout}` in finite numbers such as 1{mark}5", at)
        return np.array(numbers)


def split_cells(text: str) -> list[str]:
    """Where spaces or semicolons part the cells, a comma is inside a number."""
    cell = r'"[^"]*"|[^\s;]+' if _SPACED.search(text) else r'"[^"]*"|[^\s,]+'
    return [bare for found in re.findall(cell, text) if (bare := found.strip('" '))]


def split_words(text: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', text)


def is_title(text: str) -> bool:
    """A damaged line of numbers is no title, so that it is refused and not passed over."""
    numeric = [bool(_NUMERIC.match(word)) for word in split_words(text)]
    if len(numeric) > 3:
        return not (numeric[0] and sum(numeric) > 2)
    return bool(text) and not any(numeric[:1]) and sum(numeric) < 2
