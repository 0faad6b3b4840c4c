"""Tables for the terminal. What is in a cell stays text."""

from collections.abc import Sequence
from typing import Any

_WIDTH_IN_A_PIPE = 240

Rows = Sequence[Sequence[object]]


def print_table(headings: Sequence[str], rows: Rows) -> None:
    """Cells are folded to the terminal's width."""
    from rich.console import Console

    console = Console()
    if rows:
        (console if console.is_terminal else Console(width=_WIDTH_IN_A_PIPE)).print(
            _table(headings, rows)
        )


def table_text(headings: Sequence[str], rows: Rows) -> str:
    from rich.console import Console

    console = Console(width=_WIDTH_IN_A_PIPE, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(_table(headings, rows))
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _table(headings: Sequence[str], rows: Rows) -> Any:
    from rich.table import Table
    from rich.text import Text

    table = Table(*headings, box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*(Text(f"{x:g}" if isinstance(x, float) else str(x)) for x in row))
    return table
