"""Histograms for a fit, in a ROOT file that cabinetry and other fitting tools read."""

from pathlib import Path

import hist
import numpy as np
import uproot

from hepreco.paths import slug
from hepreco.report.stack import stacks_of
from hepreco.report.stored import NOMINAL, Results


def write_templates(results: Results, path: Path) -> None:
    """As region/observable/group/variation. Data is the group `data`, and absent from blinded regions."""
    with path.open("w+b") as handle, uproot.recreate(handle) as file:
        for observable in results.observables:
            for region, stack in stacks_of(results, observable):
                templates = {} if stack.data is None else {f"data/{NOMINAL}": stack.data}
                for group, variation in np.ndindex(stack.sumw.shape[:2]):
                    template = hist.Hist(stack.axis, storage=hist.storage.Weight())
                    template[...] = np.stack([stack.sumw[group, variation], stack.sumw2[group, variation]], axis=-1)
                    templates[f"{slug(stack.processes[group])}/{slug(stack.variations[variation])}"] = template
                file.update({f"{slug(region)}/{observable}/{key}": found for key, found in templates.items()})
