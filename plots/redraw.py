"""Redraws this folder's figures and tables from the results that are saved in it. No ROOT file is needed.

usage: python plots/redraw.py [FOLDER]
"""

import sys
from pathlib import Path

import systematics
import tops
from page import Page, Saved


def flavour(page):
    page.text(
        "All taggers were trained and evaluated on hepreco's fast simulation. Its tracks are simpler than a real "
        "detector's, so the curves compare the taggers with each other, and not with those of ATLAS or CMS. "
        "A rejection is 1 over the fraction of c or light jets that pass."
    )
    saved = Saved("flavour")
    curves = ("tt_roc_light", "tt_roc_c", "zprime_roc_light_high_pt", "zprime_roc_c_high_pt", "tt_fc_scan")
    others = ("tt_b_by_pt", "tt_light_by_pt", "tt_gn2_db", "tt_gn2_origins", "tt_gn2_vertices", "tt_gn2_one_jet")
    page.figures(saved, *(f"taggers_{name}" for name in (*curves, *others)))
    page.heading("On a worse tracker than any in the training")
    page.text("`gn2_short` is the same network after a quarter of an hour of training on the default tracker alone.")
    page.figures(saved, "taggers_tt_worn_tracker_roc_light", "taggers_tt_worn_tracker_roc_c")
    page.table(saved.tables["working_points"], only=lambda row: row[0] != "zprime" and str(row[2]) == "70")


def flavour_baseline(page):
    page.text("Both were trained on the same jets of varied trackers: `gn2` for 69 minutes, and deep sets for 40.")
    page.figures(Saved("flavour_baseline"), "taggers_tt_roc_light", "taggers_tt_roc_c")


def flavour_architectures(page):
    page.text(
        "All had the same 1.4 million jets of the default tracker, and 13 to 15 minutes of one core. "
        "`gn2_no_aux` is `gn2_short` without the heads for tracks."
    )
    curves = ("tt_roc_light", "tt_roc_c", "zprime_roc_light_high_pt", "zprime_roc_c_high_pt")
    page.figures(Saved("flavour_architectures"), *(f"taggers_{name}" for name in curves))


def event_filter(page):
    page.text(
        "Upsilon(4S) events that pass hepreco's imitation of a Belle II skim. That skim is easier to predict than the "
        "real one, so these speedups cannot be compared with Belle II's. A plain cut on the filter's score biases "
        "the sample; sampling by the score, or reweighting after the cut, is meant to remove that bias."
    )
    labels = {
        "Mbc": r"$M_\mathrm{bc}$ [GeV]",
        "deltaE": r"$\Delta E$ [GeV]",
        "missingEnergy": "Missing energy [GeV]",
        "missingMass2": "Missing mass squared [GeV$^2$]",
        "missingMomentum": "Missing momentum [GeV]",
        "photonEnergy": "Energy in photons [GeV]",
        "tagSize": "Particles in the tag",
        "nTracks": "Number of tracks",
        "nPhotons": "Number of photons",
    }
    page.figures(Saved("filter"), "filter_*", x_labels=labels)


PAGES = {
    "tops": ("Top regression", tops.draw),
    "flavour": ("Flavour tagging", flavour),
    "flavour_baseline": ("Flavour tagging: gn2 and deep sets", flavour_baseline),
    "flavour_architectures": ("Flavour tagging: architectures", flavour_architectures),
    "systematics": ("Systematics-aware training", systematics.draw),
    "filter": ("The generator-level filter", event_filter),
}

if __name__ == "__main__":
    for name, (title, draw) in PAGES.items():
        with Page(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent) / name, title) as page:
            draw(page)
