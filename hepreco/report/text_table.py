"""A table, for the terminal, the report, CSV and LaTeX."""

import csv
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hepreco.report.distribution import Measured
from hepreco.report.names import distinct

Cell = str | int | float | Measured | None
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # they would be read as options of a line break
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class TextTable:
    name: str
    """Its files' name, without the suffix."""
    title: str
    header: list[str]
    rows: list[list[Cell]]
    """None is a blank cell."""
    in_terminal: bool = False

    def text_rows(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.rows]

    @cached_property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and are aligned to the right."""
        return [any(not isinstance(row[i], str) for row in self.rows) for i in range(len(self.header))]

    def write_csv(self, path: Path) -> None:
        """Full precision, with each uncertainty in a column of its own."""
        columns: list[tuple[str, list[Cell]]] = []
        for heading, *cells in zip(self.header, *self.rows, strict=True):
            columns.append((heading, [cell.value if isinstance(cell, Measured) else cell for cell in cells]))
            if any(isinstance(cell, Measured) for cell in cells):
                columns.append((f"{heading} error", [c.error if isinstance(c, Measured) else None for c in cells]))
        rows = [distinct(heading for heading, _ in columns), *zip(*(cells for _, cells in columns), strict=True)]
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(_inert, row) for row in rows)

    def write_latex(self, path: Path) -> None:
        header, *rows = (
            " & ".join(text.translate(str.maketrans(_LATEX)) for text in row) + r" \\"
            for row in (self.header, *self.text_rows())
        )
        columns = "".join("r" if is_numeric else "l" for is_numeric in self.numeric)
        lines = [
            f"% {self.title}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
        ]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _text(cell: Cell) -> str:
    """An uncertainty has two digits, and its value as many decimals. Any other number has at least three digits."""
    if isinstance(cell, Measured):
        decimals = _decimals(cell.error, 2) if cell.error else _decimals(cell.value, 3)
        return f"{cell.value:.{decimals}f} ± {cell.error:.{decimals}f}"
    if isinstance(cell, float):
        return f"{cell:.{_decimals(cell, 3)}f}"
    return "" if cell is None else str(cell)


def _decimals(number: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(abs(number)))) if 0 < abs(number) < math.inf else 0


def _inert(cell: Cell) -> Cell:
    """Spreadsheets would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell
