"""Redraws this folder's figures and tables from the results that are saved in it. No ROOT file is needed.

usage: python plots/redraw.py [FOLDER]
"""

import sys
from pathlib import Path

import systematics
import tops
from page import Page, Saved


def flavour(page):
    saved = Saved("flavour")
    curves = ("tt_roc_light", "tt_roc_c", "zprime_roc_light_high_pt", "zprime_roc_c_high_pt", "tt_fc_scan")
    others = ("tt_b_by_pt", "tt_light_by_pt", "tt_gn2_db", "tt_gn2_origins", "tt_gn2_vertices", "tt_gn2_one_jet")
    page.figures(saved, *(f"taggers_{name}" for name in (*curves, *others)))


def event_filter(page):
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
    "systematics": ("Systematics-aware training", systematics.draw),
    "filter": ("The generator-level filter", event_filter),
}

if __name__ == "__main__":
    for name, (title, draw) in PAGES.items():
        with Page(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent) / name, title) as page:
            draw(page)
