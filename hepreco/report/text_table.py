"""A table, for the terminal, the report, CSV and LaTeX."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

from hepreco.report.distribution import Measured

Cell = str | int | float | Measured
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
    title: str
    header: list[str]
    rows: list[list[Cell]]

    def text_rows(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        return not all(isinstance(row[column], str) for row in self.rows)

    def to_text(self) -> str:
        rows = [self.header, *self.text_rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{'>' if self.is_numeric(column) else '<'}{width}" for column, width in enumerate(widths)]
        return "\n".join([self.title, *("  ".join(map(format, row, formats)) for row in rows)])

    def write_csv(self, path: Path) -> None:
        """Full precision, with each uncertainty in a column of its own."""
        has_error = [any(isinstance(row[i], Measured) for row in self.rows) for i in range(len(self.header))]
        header: list[Cell] = [
            c for name, e in zip(self.header, has_error, strict=True) for c in (name, f"{name} error")[: 1 + e]
        ]
        rows = [[c for cell, e in zip(row, has_error, strict=True) for c in _pair(cell)[: 1 + e]] for row in self.rows]
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([_inert(cell) for cell in row] for row in (header, *rows))

    def write_latex(self, path: Path) -> None:
        header, *rows = (
            " & ".join(text.translate(str.maketrans(_LATEX)) for text in row) + r" \\"
            for row in (self.header, *self.text_rows())
        )
        columns = "".join("r" if self.is_numeric(i) else "l" for i in range(len(self.header)))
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
    if isinstance(cell, Measured):
        decimals = max(0, 1 - math.floor(math.log10(cell.error))) if cell.error > 0 else 0
        return f"{cell.value:.{decimals}f} ± {cell.error:.{decimals}f}"
    if isinstance(cell, float):
        return f"{cell:.1f}" if abs(cell) >= 1 else f"{cell:.2g}"
    return str(cell)


def _pair(cell: Cell) -> tuple[Cell, Cell]:
    return (cell.value, cell.error) if isinstance(cell, Measured) else (cell, "")


def _inert(cell: Cell) -> Cell:
    """Spreadsheets would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell
