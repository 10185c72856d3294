"""Histograms for a fit, in a ROOT file that cabinetry and other fitting tools read."""

from pathlib import Path

import uproot

from hepreco.paths import slug
from hepreco.report.stack import stack_of
from hepreco.report.stored import NOMINAL, Results


def write_templates(results: Results, path: Path) -> None:
    """As region/observable/group/variation. Data is the group `data`, and absent from blinded regions."""
    with path.open("w+b") as handle, uproot.recreate(handle) as file:
        for region in results.regions:
            for observable in results.observables:
                stack = stack_of(results, region, observable)
                groups = stack.processes | ({} if stack.data is None else {"data": {NOMINAL: stack.data}})
                file.update(
                    {
                        f"{slug(region)}/{observable}/{slug(group)}/{slug(variation)}": histogram
                        for group, variations in groups.items()
                        for variation, histogram in variations.items()
                    }
                )
