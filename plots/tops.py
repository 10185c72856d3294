"""The top models beside the published Covariant Particle Transformer, and further studies of them."""

import numpy as np
from page import Saved

from hepreco.report import canvas
from hepreco.report.distribution import percent
from hepreco.report.text_table import TextTable

QUANTITIES = {"pt": r"$p_\mathrm{T}$", "rapidity": "$y$", "phi": r"$\phi$"}
COLUMNS = ["pT", "rapidity", "phi"]
SIZES = (2, 10, 50, 200)
# From S. Qiu, S. Han, X. Ju, B. Nachman and H. Wang, 1 November 2022, in percent. A fraction of tops comes first.
TALK_TTH = {
    "all": (100.0, 12.1, 16.9, 8.4),
    "reconstructable": (23.9, 7.2, 7.0, 4.8),
    "not reconstructable": (76.1, 13.9, 20.9, 9.8),
}
TALK_TTTT = {
    "all": (100.0, 20.6, 22.4, 12.6),
    "reconstructable": (25.3, 16.0, 14.2, 9.0),
    "not reconstructable": (74.7, 22.3, 25.6, 14.0),
}
TALK_PROCESSES = {"ttH": (12.1, 16.9, 8.4), "tt": (15.7, 18.0, 12.0), "ttW": (19.6, 20.4, 15.3)}
TALK_METHODS = {
    "truth triplets": (5.6, 3.2, 2.7, 7.4),
    "a GNN's triplets": (9.1, 6.7, 5.4, 7.9),
    "CPT": (7.0, 7.0, 4.7, 0.4),
}
SOURCE = "Qiu et al. (NLO)"
WIDE = "cpt-ttH-wide (also soft and forward jets)"


def resolution(saved, process, method, category="all", quantities=QUANTITIES):
    found = saved.summary["resolution"][process][method][category].resolution
    return [percent(found[q]) for q in quantities]


def by_category(saved, process, models, published):
    rows = []
    for category, numbers in published.items():
        rows.append([category, SOURCE, *numbers])
        for method, label in models.items():
            fraction = 100 * saved.summary["resolution"][process][method][category].fraction
            rows.append([category, label, fraction, *resolution(saved, process, method, category)])
    return TextTable("", f"Resolution on {process}, in %", ["tops", "model", "fraction of tops", *COLUMNS], rows)


def draw(page):
    talk, models = Saved("tops_talk"), {"cpt_ttH": "cpt-ttH", "cpt_ttH_wide": WIDE}
    page.text(
        "A resolution is the median of |predicted - true| / |true|. The published numbers are from the talk on the "
        "Covariant Particle Transformer (CPT) by S. Qiu, S. Han, X. Ju, B. Nachman and H. Wang, 1 November 2022. "
        "Their samples and ours are at particle level, with the same selection, but theirs are at next-to-leading "
        "order (NLO) and ours at leading order (LO), which has fewer hard extra jets. So a smaller number here does "
        "not show a better model. cpt-ttH-wide also sees jets that their model does not."
    )
    page.heading("ttH at particle level")
    page.table(by_category(talk, "ttH", models, TALK_TTH))
    page.figures(talk, *(f"tops_ttH_cpt_ttH_{kind}_{q}" for kind in ("distribution", "response") for q in QUANTITIES))

    page.heading("Against finding triplets")
    methods = {"truth_triplets": "truth triplets", "chi_square": "the chi-square's triplets"} | models
    rows = [[SOURCE, name, *numbers] for name, numbers in TALK_METHODS.items()]
    rows += [
        ["hepreco (LO)", label, *resolution(talk, "ttH", m, "reconstructable", [*QUANTITIES, "mass"])]
        for m, label in methods.items()
    ]
    page.table(TextTable("", "Resolution on reconstructable tops in ttH, in %", ["", "method", *COLUMNS, "mass"], rows))
    page.text(
        "The mass column is there only because the published table has one. The networks give every top nearly the "
        "mass that they were trained on, so their 0.4% is the top's natural width, and measures nothing."
    )
    page.table(talk.tables["triplets"])

    page.heading("Trained on ttH, tested on other processes")
    rows = []
    for process, numbers in TALK_PROCESSES.items():
        rows += [
            [process, SOURCE, *numbers],
            *([process, label, *resolution(talk, process, m)] for m, label in models.items()),
        ]
    page.table(TextTable("", "Resolution on all tops, in %", ["process", "model", *COLUMNS], rows))

    page.heading("Four tops")
    four = Saved("tops_four")
    page.table(by_category(four, "tttt", {"cpt_tttt": "cpt-tttt"}, TALK_TTTT))
    page.figures(four, "tops_tttt_cpt_tttt_response_pt", "tops_tttt_cpt_tttt_resolution_pt")

    architectures(page, talk)
    further_studies(page, talk, four)


def architectures(page, talk):
    page.heading("The architecture")
    saved = Saved("tops_baselines")
    names = {"covariant": "CPT", "non_covariant": "Non-covariant", "gcn": "GCN", "deep_sets": "DeepSets"}
    found = {label: resolution(saved, "ttH", f"{name}_200k") for name, label in names.items()}
    title = "Resolution on ttH, in %, after equal training times on 200,000 events."
    page.table(TextTable("", title, ["network", *COLUMNS], [[label, *row] for label, row in found.items()]))
    with page.figure(talk, "architectures", "resolution of each architecture", [r"$t\bar{t}H$"]) as (axes, entries):
        for place, (label, row) in enumerate(found.items()):
            values, errors = canvas.unpacked(row)
            style = {"color": canvas.COLOURS[place], "hatch": ("", "//", "..", "xx")[place]}
            entries.append((axes.bar(np.arange(3) + 0.2 * place - 0.3, values, 0.2, yerr=errors, **style), label))
        axes.set(xticks=range(3), xticklabels=QUANTITIES.values(), ylabel="Resolution [%]")
        axes.tick_params(axis="x", which="both", length=0)

    for column, (quantity, symbol) in enumerate(QUANTITIES.items()):
        with page.figure(
            talk, f"covariance_{quantity}", f"{quantity}: resolution against training events", [r"$t\bar{t}H$"]
        ) as (axes, entries):
            for name, colour, marker in zip(
                ("covariant", "non_covariant"), canvas.COLOURS, canvas.MARKERS, strict=False
            ):
                values, errors = canvas.unpacked([resolution(saved, "ttH", f"{name}_{n}k")[column] for n in SIZES])
                entries.append(
                    (axes.errorbar(np.multiply(SIZES, 1000), values, errors, color=colour, marker=marker), names[name])
                )
            line = axes.axhline(TALK_PROCESSES["ttH"][column], color="black", linestyle="--", linewidth=1)
            entries.append((line, "Qiu et al. (NLO, 7M events)"))
            axes.set(xscale="log", xlabel="Events generated for training", ylabel=f"Resolution in {symbol} [%]")


def further_studies(page, talk, four):
    page.heading("cpt, on the fast detector simulation")
    detector = Saved("tops")
    page.table(detector.tables["resolution"], only=lambda row: row[2] in ("all", "reconstructable"))
    page.table(detector.tables["triplets"])
    page.figures(
        detector, "tops_tt_cpt_resolution_pt", "tops_tt_cpt_bias_pt", "tops_tt_cpt_response_pt", "tops_tt_cpt_*_pair_*"
    )

    page.heading("Top pairs, by decay channel")
    for name in ("pair_width", "pair_jets", "pair_coverage", "pair_spin"):
        page.table(detector.tables[name], only=lambda row: row[0] == "tt")
    page.figures(detector, "pairs_tt_cpt_mass_*", "pairs_tt_cpt_c_hel_dilepton")

    page.heading("Uncertainties and probabilities")
    rows = []
    for saved in (detector, talk, four):
        for process, methods in saved.summary["top_details"].items():
            rows += [
                [process, name, *map(_spans, found["coverage"].values())]
                for name, found in methods.items()
                if "coverage" in found
            ]
    title = "True tops within the 68% intervals, in %: of all, and the least and most in a bin of predicted pT"
    page.table(TextTable("", title, ["process", "model", *COLUMNS], rows))
    page.figures(detector, "tops_tt_cpt_coverage_*", "tops_tt_cpt_probabilities")

    page.heading("Fine-tuning to another detector")
    page.table(Saved("tops_fine_tuning").tables["resolution"], only=lambda row: row[2] == "all")


def _spans(coverage):
    bins = [100 * fraction.value for fraction in coverage.by_predicted_pt if fraction]
    return f"{100 * coverage.all.value:.1f} ({min(bins):.1f} to {max(bins):.1f})"
