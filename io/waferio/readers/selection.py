"""What a user says about a file: FILE:NAME[INDEX], --header, --columns and --skip-columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from waferio.errors import WaferbenchError, unknown_name
from waferio.readers.store import Store, view

Header = Literal["yes", "no"] | None

LISTED = 20  # A note names so many rows or columns, and counts the rest.

_SPAN = re.compile(r"(-?\d{1,18})?:(-?\d{1,18})?(?::(-?[1-9]\d{0,17})?)?")


class NoSuchColumnError(WaferbenchError):
    """A name, or a choice of columns, does not suit a file."""


@dataclass(frozen=True)
class Selection:
    """Columns are given by their names, or by their numbers from 0, or as a range such as 2:5."""

    header: Header = None
    columns: tuple[str, ...] = ()
    skip_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, header: Header, *lists: Sequence[str | int]) -> "Selection":
        """Each list may also be one string, with commas."""
        if header not in (None, "yes", "no"):
            raise WaferbenchError(f'header is {header!r}. Give "yes" or "no".')
        parts = (x.split(",") if isinstance(x, str) else x for x in lists)
        return cls(header, *(tuple(filter(None, (str(x).strip() for x in part))) for part in parts))

    @property
    def has_columns(self) -> bool:
        return bool(self.columns or self.skip_columns)

    def choose(self, origin: object, names: Sequence[str], usual: Sequence[int]) -> list[int]:
        """The columns to read, of all that have these `names`. By default, the `usual` ones."""
        chosen = [n for column in self.columns for n in _find(origin, names, column)] or usual
        skipped = {n for column in self.skip_columns for n in _find(origin, names, column)}
        if self.has_columns and skipped.issuperset(chosen):
            raise NoSuchColumnError(f"{origin} has no other columns of numbers. Skip fewer.")
        return [n for n in chosen if n not in skipped]


def _find(origin: object, names: Sequence[str], column: str) -> Sequence[int]:
    for spell in (str, str.casefold):
        found = [n for n, name in enumerate(names) if spell(name) == spell(column)]
        if len(found) > 1:
            raise WaferbenchError(f"{origin} has several columns {column!r}. Give one's number.")
        if found:
            return found
    if (part := _part(column)) is None:
        if not any(names):
            raise NoSuchColumnError(
                f"{origin} has no names for its columns. Give {column!r} as a number from 0; or, "
                "if the first row has the names, give --header yes."
            )
        offered = [name for name in names if name][:100]
        raise NoSuchColumnError(f"{origin}: {unknown_name('column', column, offered)}")
    if numbers := _within(len(names), part):
        return numbers
    raise NoSuchColumnError(f"{origin} has no column {column}. Count from 0 to {len(names) - 1}.")


def indexed(origin: object, store: Store, index: str) -> Store:
    """`index` is NumPy's basic indexing, without its brackets."""
    texts = [text.strip() for text in index.removesuffix(",").split(",")]
    at = texts.index("...") if "..." in texts else len(texts)
    texts[at : at + 1] = [":"] * (len(store.shape) - len(texts) + (at < len(texts)))
    parts = [part for text in texts if (part := _part(text)) is not None]
    picks = dict(enumerate(map(_within, store.shape, parts)))
    if not (len(texts) == len(parts) == len(store.shape) and all(picks.values())):
        raise WaferbenchError(
            f"{origin}: [{index}] takes nothing from shape {store.shape}. Give whole numbers and "
            "slices within that shape, as in NumPy: [0], [-1, 2:5] or [..., ::2]."
        )
    return view(store, picks, [n for n, part in enumerate(parts) if isinstance(part, slice)])


def _part(text: str) -> int | slice | None:
    if span := _SPAN.fullmatch(text.replace(" ", "")):
        return slice(*(end and int(end) for end in span.groups()))
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None


def _within(extent: int, part: int | slice) -> range:
    if isinstance(part, slice):
        return range(extent)[part]
    return range(part % extent, part % extent + 1) if -extent <= part < extent else range(0)


def column_name(names: Sequence[str], number: int) -> str:
    return repr(names[number]) if names and names[number] else f"{number} (from 0)"


def left_out(kind: str, items: Sequence[str], reason: str, count: int = 0) -> tuple[str, ...]:
    """A note on the rows or columns that were not read, if any. `count` may exceed the `items`."""
    count = count or len(items)
    more = f" and {count - LISTED:,} more" if count > LISTED else ""
    listed = f"{kind}{'s' if count > 1 else ''} {', '.join(items[:LISTED])}{more}"
    return (f"Left out {listed}: {reason}.",) if count else ()
