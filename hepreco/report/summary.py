"""summary.json: the tables of a run, as numbers."""

import math
from collections import Counter
from dataclasses import asdict
from typing import Any

from hepreco.report.distribution import Histogram, sums_of
from hepreco.report.robustness import robustness
from hepreco.report.stack import stack_of
from hepreco.report.stored import NOMINAL, Results
from hepreco.systems.flavour.rejection import taggers_of, tagging_summary
from hepreco.systems.mc_filter.filtering import Filtering
from hepreco.systems.tops.details import top_details
from hepreco.systems.tops.resolution import resolution_table


def summarise(results: Results) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for dataset in results.datasets.values():
        counts.update(dataset.counts)
    models = results.provenance["models"]
    heavy = {"yields", "histograms", "evaluations", "scan", "examples"}
    return {
        **counts,
        "resolution": {
            group: {
                method: {category: asdict(row) for category, row in rows.items()}
                for method, rows in resolution_table(histograms).items()
            }
            for group, histograms in results.evaluations("tops").items()
        },
        "top_details": {group: top_details(found) for group, found in results.evaluations("tops").items()},
        "robustness": robustness(results),
        "tagging": {
            group: {
                tagger: tagging_summary(histograms, tagger, models.get(tagger, {}).get("working_points", {}))
                for tagger in taggers_of(histograms)
            }
            for group, histograms in results.evaluations("flavour").items()
        },
        "filtering": {
            group: {name: found.summary for name, found in Filtering.each(histograms, models).items()}
            for group, histograms in results.evaluations("filter").items()
        },
        "yields": {region: _yields(results, region) for region in results.regions},
        "datasets": {name: dataset.model_dump(exclude=heavy) for name, dataset in results.datasets.items()},
        "selection": results.provenance["analysis"]["selection"],
        "notes": results.notes,
    }


def _yields(results: Results, region: str) -> dict[str, Any]:
    def measured(histogram: Histogram) -> dict[str, float]:
        return {"value": float(histogram.values()[0]), "error": math.sqrt(sums_of(histogram)[1].sum())}

    stack = stack_of(results, region)
    total = None
    if stack.processes:
        down, up = stack.systematic_errors()
        total = measured(stack.total()) | {"systematic_down": float(down[0]), "systematic_up": float(up[0])}
    return {
        "processes": {group: measured(variations[NOMINAL]) for group, variations in stack.processes.items()},
        "simulation": total,
        "data": None if stack.data is None else round(stack.data.values()[0]),
    }
