"""The filters' numbers, tables and figures."""

from collections.abc import Iterator
from functools import cached_property

from hepreco.report.summary import Gallery, Summary
from hepreco.report.text_table import Cell, TextTable
from hepreco.systems.mc_filter.filtering import Filtering, KsTest


class FilterSummary(Summary):
    task = "filter"

    @cached_property
    def filters(self) -> dict[tuple[str, str], Filtering]:
        """By process and filter."""
        return {
            (group, name): found
            for group, histograms in self.evaluations.items()
            for name, found in Filtering.each(histograms, self.models).items()
        }

    @cached_property
    def tests(self) -> dict[tuple[str, str], dict[str, dict[str, KsTest]]]:
        """By process and filter, variable, and method."""
        return {key: {v: found.ks_tests(v) for v in found.card["variables"]} for key, found in self.filters.items()}

    def numbers(self) -> dict[str, object]:
        numbers: dict[str, dict[str, object]] = {group: {} for group in self.evaluations}
        for (group, name), found in self.filters.items():
            numbers[group][name] = {
                "retention": found.retention,
                "auc": found.auc,
                "effective_events": found.effective_events(),
                "methods": {method: found.gain(method) for method in found.methods},
                "variables": {
                    variable: {method: test._asdict() for method, test in tests.items()}
                    | {"seen": found.card["variables"][variable]["reweighted"]}
                    for variable, tests in self.tests[group, name].items()
                },
            }
        return {"filtering": numbers}

    def tables(self) -> Iterator[TextTable]:
        gains: list[list[Cell]] = []
        biases: list[list[Cell]] = []
        for key, found in self.filters.items():
            for method in found.methods:
                gain = found.gain(method)
                cells = [100 * gain.simulated, gain.effective_events, 100 * gain.yield_ratio, gain.speedup]
                gains.append([*key, 100 * found.retention, 100 * found.auc, method, *cells])
            for variable, tests in self.tests[key].items():
                seen = "yes" if found.card["variables"][variable]["reweighted"] else "no"
                biases += [[*key, variable, seen, method, *test] for method, test in tests.items()]
        header = ["process", "filter", "retention (%)", "AUC (%)", "method"]
        header += ["simulated (%)", "effective events", "yield (%)", "speedup"]
        title = "Filtering: the gain at equal effective sample size (a cut alone is biased)"
        yield TextTable("speedup", title, header, gains, in_terminal=True)
        header = ["process", "filter", "variable", "seen by the trees", "method", "distance", "p-value"]
        title = "Filtering: Kolmogorov-Smirnov tests against the full sample, with resampled p-values"
        yield TextTable("bias", title, header, biases)

    def galleries(self) -> Iterator[Gallery]:
        from hepreco.systems.mc_filter.figures import filter_gallery

        for (group, name), found in self.filters.items():
            yield filter_gallery(self.results.style, group, name, found)


SUMMARY = FilterSummary
