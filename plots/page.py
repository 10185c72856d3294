"""Saved results, and a folder of figures with a README that shows them beside their tables."""

import lzma
import re
import tempfile
import textwrap
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import hepreco
from hepreco.report import canvas
from hepreco.report.page import Report
from hepreco.report.summary import Plot
from hepreco.systems import SYSTEMS

RESULTS = Path(__file__).with_name("results")


class Saved:
    def __init__(self, name):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "results.json").write_bytes(lzma.decompress((RESULTS / f"{name}.json.xz").read_bytes()))
            self.results = hepreco.Results.load(folder)
        self.report = Report(self.results, [system.summary for system in SYSTEMS])
        self.summary, self.tables = self.report.numbers(), self.report.tables


class Page:
    def __init__(self, folder, title):
        self._folder = folder
        note = (
            "Made by `make plots`. [The manual](../../docs/performance.md) describes the samples and has more numbers."
        )
        self._lines = [f"# {title}", "", note, ""]

    def __enter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            text = re.sub(r"\n{3,}", "\n\n", "\n".join(self._lines)).rstrip()
            (self._folder / "README.md").write_text(text + "\n", encoding="utf-8")

    def heading(self, text):
        self._lines += ["", f"## {text}", ""]

    def text(self, paragraph):
        self._lines += [textwrap.fill(paragraph, 120, break_on_hyphens=False), ""]

    def table(self, table, only=lambda row: True):
        rule = ["---:" if is_numeric else "---" for is_numeric in table.numeric]
        rows = [text for text, row in zip(table.text_rows(), table.rows, strict=True) if only(row)]
        title = table.title.replace("|", "\\|")
        self._lines += ["", title, "", *(f"| {' | '.join(row)} |" for row in (table.header, rule, *rows)), ""]

    def figures(self, saved, *patterns, x_labels=None):
        """Those of a run's own figures whose names match."""
        plots = [plot for gallery in saved.report.galleries() for plot in gallery.plots]
        for pattern in patterns:
            for plot in [plot for plot in plots if fnmatch(plot.name, pattern)] or _missing(pattern):
                self._add(saved, replace(plot, draw=partial(_relabelled, plot.draw, x_labels or {})))

    @contextmanager
    def figure(self, saved, name, caption, lines=()):
        """Yields the axes, and a list for the legend's entries."""
        with canvas.styled(saved.results.style):
            (figure, axes), entries = canvas.frame(), []
            yield axes, entries
            canvas.finish_simulation(axes, saved.results.style, "simulation", list(lines), entries)
            self._add(saved, Plot(name, caption, lambda: figure))

    def _add(self, saved, plot):
        for name, content in canvas.render(saved.results.style, plot).items():
            (self._folder / name).write_bytes(content)
        self._lines.append(
            f'<a href="{plot.name}.pdf"><img src="{plot.name}.png" width="330" alt="{plot.caption}"></a>'
        )


def _relabelled(draw, x_labels):
    figure = draw()
    for axes in figure.axes:
        axes.xaxis.label.set_text(x_labels.get(axes.get_xlabel(), axes.get_xlabel()))
    return figure


def _missing(pattern):
    raise SystemExit(f"the saved results have no figure {pattern}")
