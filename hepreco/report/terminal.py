"""Tables and the end of a run, in the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

from hepreco.report.text_table import TextTable

if TYPE_CHECKING:
    from hepreco.report.page import Report


def show(report: "Report", folder: Path) -> None:
    """Print the report's main tables, its counts, and where to find the rest."""
    for table in report.tables.values():
        if table.in_terminal:
            show_table(table)
    _console().print(f"\n{report.headline}\nReport: {folder / 'report.html'}")


def show_table(table: TextTable) -> None:
    columns = [
        Column(_printable(heading), justify="right" if is_numeric else "left")
        for heading, is_numeric in zip(table.header, table.numeric, strict=True)
    ]
    shown = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in table.text_rows():
        shown.add_row(*map(_printable, row))
    _console().print(f"\n{table.title}", shown, sep="\n")


def _console() -> Console:
    """Names are never markup, and the width is so large that no number is ever cut or wrapped."""
    return Console(markup=False, emoji=False, highlight=False, width=1_000_000)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
