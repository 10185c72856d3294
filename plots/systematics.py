"""Classifiers trained with and without augmentation, the shipped classifier's scan, and the fit."""

import json
from collections import defaultdict

import numpy as np
from page import RESULTS, Saved

from hepreco.report import canvas
from hepreco.report.distribution import Measured
from hepreco.report.text_table import TextTable

ALGORITHMS = {
    "mlp": "MLP",
    "mlp-small": "Small MLP",
    "bdt": "BDT",
    "svm": "SVM",
    "linear": "Linear",
    "fisher": "Fisher",
}
TRAININGS = {
    "none": "none",
    "smear_5": "smear 5%",
    "smear_20": "smear 20%",
    "smear_50": "smear 50%",
    "scale_20": "scale 20%",
}
VARIATIONS = {"jet_scale": "Shift of the jet scale [%]", "jet_resolution": "Further jet resolution [%]"}
RESET, FIXED, BACKGROUND = "signal, cut set again", "signal, fixed cut", "background, fixed cut"
EFFICIENCY = "Signal efficiency at 1% background [%]"


class Study:
    def __init__(self):
        self._seeds = defaultdict(list)
        for row in json.loads((RESULTS / "systematics.json").read_text()):
            self._seeds[row["mass"], row["algorithm"], row["training"], row["variation"], row["size"]].append(row)
        self.trainings = list(dict.fromkeys(key[:3] for key in self._seeds))

    def sizes(self, variation):
        return sorted({0, *(key[4] for key in self._seeds if key[3] == variation)})

    def at(self, model, variation="nominal", size=0, metric=RESET):
        """The mean over the seeds, and its uncertainty."""
        values = [100 * row[metric] for row in self._seeds[*model, variation if size else "nominal", size]]
        return Measured(np.mean(values), max(np.std(values, ddof=1) / len(values) ** 0.5, 0.01))


def minus(a, b):
    return Measured(a.value - b.value, np.hypot(a.error, b.error))


def draw(page):
    saved, study = Saved("ttdm"), Study()
    page.text(
        "The signal is a top pair with dark matter, and the background is dileptonic ttbar, both in hepreco's fast "
        "simulation. Each classifier's cut leaves 1% of the background. When the jets are shifted, a *fixed cut* stays "
        "where it was, as it would in an analysis that does not know of the shift, and the background changes. A *cut "
        "set again* leaves 1% of the shifted background, and shows only how much separating power is left."
    )
    page.heading("The shipped classifier")
    page.table(saved.tables["classification"])
    page.figures(saved, "classification_*", "robustness_*", "selected_ttdm_score")

    page.heading("Each algorithm")
    page.text(
        "Augmentation adds smeared or scaled copies of the events to the training. In the tables, +20% and +50% are "
        "shifts of the jet scale. The last four columns compare with the same algorithm without augmentation, with "
        "the cut set again: the points of efficiency that are lost on nominal events, and those gained on shifted ones."
    )
    for mass in (100, 10, 500):
        page.table(efficiencies(study, mass))
        for variation in VARIATIONS:
            against_size(page, saved, study, mass, variation)
    page.heading("The size of the smearing")
    for shift in (0.2, 0.5):
        against_smearing(page, saved, study, shift)

    page.heading("The fit")
    page.table(fits(json.loads((RESULTS / "systematics_fit.json").read_text())))

    page.heading("The top model")
    page.text("These results are of an earlier cpt, with the network of cpt-ttH and trained on one detector.")
    scan = Saved("tops_scan")
    page.table(scan.tables["robustness_tops"])
    page.figures(scan, "robustness_*")


def efficiencies(study, mass):
    rows = []
    for model in (model for model in study.trainings if model[0] == mass):
        plain, high = (*model[:2], "none"), ("jet_scale", 0.2)
        shifts = [high, ("jet_scale", 0.5), ("jet_resolution", 0.5)]
        row = [ALGORITHMS[model[1]], TRAININGS[model[2]], study.at(model)]
        row += [study.at(model, *high, metric) for metric in (FIXED, BACKGROUND, RESET)]
        changes = [
            minus(study.at(plain), study.at(model)),
            *(minus(study.at(model, *s), study.at(plain, *s)) for s in shifts),
        ]
        rows.append(row + ([""] * len(changes) if model == plain else changes))
    header = ["algorithm", "augmentation", "nominal", "+20%: fixed cut", "its background", "+20%: cut set again"]
    header += ["cost on nominal", "recovered at +20%", "at +50%", "at 50% resolution"]
    title = f"A {mass} GeV mediator: efficiencies in %. Uncertainties are from three seeds, and at least 0.01."
    return TextTable("efficiencies", title, header, rows)


def styles():
    for (algorithm, label), colour, marker in zip(ALGORITHMS.items(), canvas.COLOURS, canvas.MARKERS, strict=False):
        yield algorithm, label, {"color": colour, "marker": marker, "markersize": 6}


def against_size(page, saved, study, mass, variation):
    sizes, lines = (
        study.sizes(variation),
        [f"{mass} GeV mediator", "Solid: nominal training", "Dashed: with 20% smearing"],
    )
    with page.figure(saved, f"algorithms_{mass}_{variation}", f"{mass} GeV: against {variation}", lines) as (
        axes,
        entries,
    ):
        for algorithm, label, style in styles():
            for training, own in (("smear_20", {"linestyle": "--", "markerfacecolor": "white"}), ("none", {})):
                values, errors = canvas.unpacked([study.at((mass, algorithm, training), variation, s) for s in sizes])
                drawn = axes.errorbar(np.multiply(sizes, 100), values, errors, **style | own)
            entries.append((drawn, label))
        axes.set(xlabel=VARIATIONS[variation], ylabel=EFFICIENCY)
        axes.margins(x=0.06)


def against_smearing(page, saved, study, shift):
    smearings, lines = (
        {0: "none", 5: "smear_5", 20: "smear_20", 50: "smear_50"},
        ["100 GeV mediator", f"Jets {shift:.0%} too high"],
    )
    with page.figure(saved, f"smearing_{100 * shift:.0f}", f"{lines[1]}: against the smearing", lines) as (
        axes,
        entries,
    ):
        for algorithm, label, style in styles():
            values, errors = canvas.unpacked(
                [study.at((100, algorithm, t), "jet_scale", shift) for t in smearings.values()]
            )
            entries.append((axes.errorbar(list(smearings), values, errors, **style), label))
        axes.set(xlabel="Smearing in training [%]", ylabel=EFFICIENCY)
        axes.margins(x=0.06)


def fits(results):
    rows = []
    for training, found in results.items():
        rows.append([training, "0", f"{found['error']:.3f}", f"{found['error_with_known_scale']:.3f}", "", "", ""])
        for shifted in found["shifted"]:
            n, shares = shifted["experiments"], (shifted["coverage_68"], shifted["coverage_95"])
            coverage = [Measured(100 * share, 100 * np.sqrt(share * (1 - share) / n)) for share in shares]
            mean = Measured(shifted["mean"], shifted["spread"] / n**0.5)
            rows.append([training, f"{shifted['scale']:+.0%}", f"{shifted['error']:.3f}", "", mean, *coverage])
    header = [
        "training",
        "true scale",
        "uncertainty",
        "with the scale known",
        "mean fit",
        "68% coverage",
        "95% coverage",
    ]
    return TextTable("fits", "The signal strength, whose true value is 1, in 10/fb", header, rows)
