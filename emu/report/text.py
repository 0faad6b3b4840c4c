"""Numbers and labelled rows, formatted for people."""

import math
import textwrap
from collections.abc import Iterable, Iterator

_LABEL_WIDTH = 11
_LINE_WIDTH = 100
_PREFIXES = dict(zip(range(-4, 7), "pnµm_kMGTPE", strict=True))


def labelled_lines(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Wrap each row's text in a column beside its label."""
    margin = " " * (_LABEL_WIDTH + 2)
    for label, text in rows:
        indent = f"  {label:<{_LABEL_WIDTH - 1}} "
        for paragraph in text.splitlines():
            yield from textwrap.wrap(
                paragraph,
                _LINE_WIDTH,
                initial_indent=indent,
                subsequent_indent=margin,
                break_long_words=False,
                break_on_hyphens=False,
            )
            indent = margin


def with_prefix(value: float, unit: str) -> str:
    """Format a value with three digits and an SI prefix: 13.1 TFlop/s. Long times are in hours."""
    if unit == "s" and value >= 999.5:
        return f"{float(f'{value / 3600:.3g}'):,g} h"
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(value) / 3), -4), 6) if value > 0 else 0
    return f"{value / 1000.0**power:.3g} {_PREFIXES[power].strip('_')}{unit}"
