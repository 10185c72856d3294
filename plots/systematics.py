"""The shipped classifier's scan, classifiers trained in several ways, the fit, and the set-up of Matorras et al."""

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
    "nominal": "nominal",
    "smeared": "smeared",
    "augmented": "augmented",
    "steady_scores": "steady scores",
    "steady": "steady",
}
SET_UPS = {
    "ours": "Our set-up",
    "talk": "Laboratory momenta, fast simulation",
    "talk_particles": "Laboratory momenta, no detector",
}
VARIATIONS = {"jet_scale": "Shift of the jet scale [%]", "jet_resolution": "Further jet resolution [%]"}
RESET, FIXED, BACKGROUND = "signal, cut set again", "signal, fixed cut", "background yield, fixed cut"
Y_LABELS = {RESET: "Signal efficiency at 1% background [%]", BACKGROUND: "Background at a fixed cut / nominal"}


class Study:
    def __init__(self):
        self._points = defaultdict(dict)
        for row in json.loads((RESULTS / "systematics.json").read_text()):
            self._points[row["set_up"], row["algorithm"], row["training"]][row["variation"], row["size"]] = row

    def models(self, set_up):
        return [model for model in self._points if model[0] == set_up]

    def sizes(self, model, variation):
        return sorted({0, *(size for name, size in self._points[model] if name == variation)})

    def at(self, model, variation="nominal", size=0, metric=RESET):
        """In %. The nominal background is 1%, so its value is also the ratio to the nominal one."""
        return Measured(*np.multiply(100, self._points[model][variation if size else "nominal", size][metric]))


def draw(page):
    saved, study = Saved("ttdm"), Study()
    page.text(
        "The signal is a top pair with a 100 GeV invisible scalar, and the background is dileptonic ttbar. Each "
        "classifier's cut leaves 1% of the background. When the jets are shifted, a *fixed cut* stays where it was, as "
        "it would in an analysis that does not know of the shift. The *background yield* there also counts the events "
        "that enter or leave the selection. A *cut set again* leaves 1% of the shifted background, and shows only how "
        "much separating power is left."
    )
    page.heading("The shipped classifier")
    page.table(saved.tables["classification"])
    page.figures(saved, "classification_*", "robustness_*", "selected_ttdm_score")

    page.heading("Each training")
    page.text(
        "All have the inputs and the training samples of `ttdm`, and only the MLP works out masses from those inputs. "
        "*Augmented* is a jet scale of 0.2 and a resolution of 0.1. *Steady scores* adds the penalty `scores: 0.1` to "
        "that, and *steady* adds `yields: 0.03`. The steady MLP is `ttdm`. Each model is trained once. "
        "The uncertainties are those of the test samples, which all rows share."
    )
    page.table(efficiencies(study, "ours"))
    curves = [(model, TRAININGS[model[2]], None) for model in study.models("ours") if model[1] == "mlp"]
    for metric, name in ((BACKGROUND, "background"), (RESET, "signal")):
        against_size(page, saved, study, f"trainings_{name}", curves, "jet_scale", metric, ["MLP"])

    fits = json.loads((RESULTS / "systematics_fit.json").read_text())
    page.heading("The fit")
    page.text(
        "The signal strength, whose true value is 1, is fitted to each MLP's score in 140/fb. The jet scale has a "
        "prior of 10%, and the background's size is free. The simulation's finite size is in the likelihood, and each "
        "pseudo-experiment draws its own simulation as well as its own data."
    )
    page.table(uncertainties(fits))
    page.table(coverages(fits))
    page.text(
        "The next fit takes a usual shortcut, in 10/fb. Its templates join the simulation's counts at neighbouring "
        "scales and count as exact, and its data are drawn from the same simulation. The last column repeats it with "
        "the noise taken out of those counts."
    )
    page.table(naive_biases(fits))

    page.heading("The set-up of Matorras et al.")
    page.text(
        "The inputs are px, py and pz of two jets and two leptons, and MET's px and py. Each training has 4,000 "
        "generated events of each process. *Smeared* is a jet resolution of 0.2. Without a detector, MET is exact "
        "until the jets are varied."
    )
    for set_up in ("talk", "talk_particles"):
        page.table(efficiencies(study, set_up))
        curves = [(model, ALGORITHMS[model[1]], model[2] == "smeared") for model in study.models(set_up)]
        lines = [SET_UPS[set_up], "Solid: nominal training", "Dashed: with 20% smearing"]
        for variation in VARIATIONS:
            against_size(page, saved, study, f"{set_up}_{variation}", curves, variation, RESET, lines)

    page.heading("The top model")
    scan = Saved("tops_scan")
    page.table(scan.tables["robustness_tops"])
    page.figures(scan, "robustness_*")


def efficiencies(study, set_up):
    columns = {
        "signal": ("nominal", 0, RESET),
        "background, -20%": ("jet_scale", -0.2, BACKGROUND),
        "background, +20%": ("jet_scale", 0.2, BACKGROUND),
        "signal, +20%, fixed cut": ("jet_scale", 0.2, FIXED),
        "cut set again: +20%": ("jet_scale", 0.2, RESET),
        "+50%": ("jet_scale", 0.5, RESET),
        "50% resolution": ("jet_resolution", 0.5, RESET),
    }
    rows = [
        [ALGORITHMS[model[1]], TRAININGS[model[2]], *(study.at(model, *point) for point in columns.values())]
        for model in study.models(set_up)
    ]
    title = f"{SET_UPS[set_up]}: signal efficiencies in %, and the background yield at a fixed cut over the nominal one"
    return TextTable("efficiencies", title, ["algorithm", "training", *columns], rows)


def against_size(page, saved, study, name, curves, variation, metric, lines):
    """`curves` has each one's model, its label, and whether it is dashed. Those of one label have one colour."""
    labels = list(dict.fromkeys(label for _, label, _ in curves))
    with page.figure(saved, name, f"{lines[0]}: {metric} against {variation}", lines) as (axes, entries):
        for model, label, is_dashed in curves:
            index, sizes = labels.index(label), study.sizes(model, variation)
            style = {"color": canvas.COLOURS[index], "marker": canvas.MARKERS[index], "markersize": 6}
            style |= {"linestyle": "--", "markerfacecolor": "white"} if is_dashed else {}
            values, errors = canvas.unpacked([study.at(model, variation, size, metric) for size in sizes])
            drawn = axes.errorbar(np.multiply(sizes, 100), values, errors, **style)
            entries += [] if is_dashed else [(drawn, label)]
        axes.set(xlabel=VARIATIONS[variation], ylabel=Y_LABELS[metric])
        axes.margins(x=0.06)


def uncertainties(fits):
    keys = ("error", "error_with_known_scale", "error_with_unlimited_simulation")
    rows = [[TRAININGS[training], *(f"{found[key]:.2f}" for key in keys)] for training, found in fits.items()]
    header = ["training", "total", "with the scale known", "with the simulation taken as exact"]
    return TextTable("uncertainties", "The expected uncertainty on the signal strength", header, rows)


def mean(found):
    return Measured(found["mean"], found["spread"] / found["experiments"] ** 0.5)


def coverage(found, level):
    fraction = found[f"coverage_{level}"]
    return Measured(100 * fraction, 100 * np.sqrt(fraction * (1 - fraction) / found["experiments"]))


def coverages(fits):
    rows = []
    for training, found in fits.items():
        cases = [(f"{case['scale']:+.0%}", case) for case in found["experiments"]]
        for label, case in [*cases, ("+0%, simulation taken as exact", found["simulation_taken_as_exact"])]:
            widths = (f"{case[key]:.2f}" for key in ("spread", "error"))
            rows.append([TRAININGS[training], label, mean(case), *widths, coverage(case, 68), coverage(case, 95)])
    header = ["training", "true scale", "mean fit", "spread", "mean uncertainty", "68% coverage", "95% coverage"]
    return TextTable("coverages", "Pseudo-experiments", header, rows)


def naive_biases(fits):
    rows = [
        [TRAININGS[training], f"{noisy['scale']:+.0%}", f"{noisy['error']:.2f}", mean(noisy), mean(smooth)]
        for training, found in fits.items()
        for noisy, smooth in zip(found["naive"][::2], found["naive"][1::2], strict=True)
    ]
    header = ["training", "true scale", "mean uncertainty", "mean fit", "without the noise"]
    return TextTable("biases", "Pseudo-experiments with raw templates", header, rows)
