"""Everything in a results folder that is made from results.json."""

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from hepreco.progress import progress_bar
from hepreco.report import canvas
from hepreco.report.data_mc import data_mc_plots
from hepreco.report.scans import scan_plots
from hepreco.report.stored import Results
from hepreco.report.summary import summarise
from hepreco.report.tables import tables_of
from hepreco.report.templates import write_templates
from hepreco.systems.flavour.figures import tagger_plots
from hepreco.systems.mc_filter.figures import filter_plots
from hepreco.systems.tops.figures import top_plots


def figures(results: Results, summary: dict[str, Any]) -> Iterator[canvas.Plot]:
    """Draw them inside `canvas.styled`."""
    yield from top_plots(results)
    yield from tagger_plots(results)
    yield from scan_plots(results, summary["robustness"])
    yield from filter_plots(results)
    yield from data_mc_plots(results)


def write_report(results: Results, folder: Path, *, plots: bool = True) -> None:
    """Write the summary, tables, fit templates, figures and report.html."""
    summary = summarise(results)
    (folder / "summary.json").write_text(json.dumps(summary, indent=1, allow_nan=False))
    tables = tables_of(summary, results.data_label)
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
        table.write_latex(folder / f"{name}.tex")
    write_templates(results, folder / "templates.root")

    sections: dict[str, list[tuple[str, str]]] = {}
    with canvas.styled(results.style), progress_bar("Figures", None) as advance:
        for plot in figures(results, summary) if plots else ():
            plot.save(folder)
            sections.setdefault(plot.section, []).append((plot.name, plot.caption))
            advance(1)

    template = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string(template).render(
        summary=summary, tables=tables, sections=sections, provenance=results.provenance
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
