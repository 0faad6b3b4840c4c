"""Tables in the terminal, for the commands."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(headings: tuple[str, ...], rows: Sequence[tuple[object, ...]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*(Text(f"{x:g}" if isinstance(x, float) else str(x)) for x in row))
    console = Console()
    if rows:
        (console if console.is_terminal else Console(width=240)).print(table)
