"""Each model's performance at each point of a robustness scan, as its own system measures it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from hepreco.paths import slug
from hepreco.report.distribution import percent
from hepreco.report.stored import NOMINAL, Results
from hepreco.report.summary import Gallery, Metrics, Plot, Summary
from hepreco.report.text_table import TextTable

SHARED_EVENTS = "The same events serve at every point, so the points' statistical uncertainties are correlated."


def point_name(variation: str, size: float) -> str:
    return f"{variation}={size!r}"


@dataclass(frozen=True)
class Point:
    variation: str
    size: float
    metrics: Metrics


class Robustness(Summary):
    task = "robustness"

    def __init__(self, results: Results, systems: Sequence[Summary]) -> None:
        super().__init__(results)
        self._system_of = {model: system for system in systems for model in system.models}
        scan = results.provenance["analysis"].get("scan", {})
        points = {NOMINAL: (NOMINAL, 0.0)} | {point_name(v, s): (v, s) for v, sizes in scan.items() for s in sizes}
        self.points: dict[str, dict[str, list[Point]]] = {}
        """For each process and model, the nominal point and then the scan's."""
        for group in results.groups:
            for model, system in self._system_of.items():
                for name, (variation, size) in points.items():
                    if metrics := system.scan_metrics(group, model, name):
                        self.points.setdefault(group, {}).setdefault(model, []).append(Point(variation, size, metrics))

    def numbers(self) -> dict[str, object]:
        return {"robustness": self.points}

    def tables(self) -> list[TextTable]:
        tables: dict[str, TextTable] = {}
        for group, models in self.points.items():
            for model, points in models.items():
                system = self._system_of[model]
                layout, header = system.scan_table, ["process", "model", "variation", "size", *points[0].metrics]
                empty = TextTable(layout.name, layout.title, header, [], layout.in_terminal)
                tables.setdefault(system.task, empty).rows.extend(
                    [group, model, point.variation, point.size, *map(percent, point.metrics.values())]
                    for point in points
                )
        return list(tables.values())

    def galleries(self) -> Iterator[Gallery]:
        from hepreco.report.scans import draw_scan

        for group, models in self.points.items():
            plots = []
            for model, points in models.items():
                y_label = self._system_of[model].scan_table.y_label
                for variation in dict.fromkeys(point.variation for point in points if point.variation != NOMINAL):
                    draw = partial(draw_scan, self.results.style, group, model, variation, points, y_label)
                    name = f"robustness_{slug(group)}_{model}_{variation}"
                    plots.append(Plot(name, f"{model} against {variation}", draw))
            yield Gallery(f"Robustness on {group}", SHARED_EVENTS, plots)
