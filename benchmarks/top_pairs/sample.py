"""Events with their selected objects and true tops, and the cuts that the comparisons share."""

from functools import cache, cached_property

import awkward as ak
import numpy as np

import hepreco

FOUR_VECTOR = ("pt", "eta", "phi", "mass")
CHANNELS = {"all-hadronic": 0, "lepton+jets": 1, "dilepton": 2}  # with their numbers of leptons


class Sample:
    def __init__(self, events):
        self.events = events
        self.objects = hepreco.Selection()(events)
        self.truth = hepreco.match_tops(events, self.objects)
        self.n_jets = ak.to_numpy(ak.num(self.objects.jets))

    def where(self, keep):
        return Sample(ak.to_packed(self.events[keep]))

    @cached_property
    def leptons(self):
        """Electrons and muons together."""
        return ak.concatenate(
            [
                ak.zip({name: leptons[name] for name in (*FOUR_VECTOR, "charge")} | {"is_muon": is_muon})
                for leptons, is_muon in ((self.objects.electrons, False), (self.objects.muons, True))
            ],
            axis=1,
        )

    @cached_property
    def true_jets(self):
        """(events, 2, 3) indices into the stored jets, with -1 for none."""
        return jet_indices(self.truth)

    def in_channel(self, channel):
        """The decay is this channel's, with no tau, and just its leptons are selected."""
        n_leptons = CHANNELS[channel]
        n_true = ak.sum((self.truth.decay == "electron") | (self.truth.decay == "muon"), axis=1)
        is_right = (n_true == n_leptons) & (ak.sum(self.truth.hadronic, axis=1) == 2 - n_leptons)
        return ak.to_numpy(is_right & (ak.num(self.leptons) == n_leptons))

    @property
    def has_two_btags(self):
        return ak.to_numpy(ak.sum(self.objects.jets.btag, axis=1) >= 2)

    @property
    def is_fully_matched(self):
        """Each b, and each quark of a hadronic W, has its own selected jet."""
        jets = np.sort(self.true_jets.reshape(-1, 6))
        n_different = ((jets >= 0) & (np.diff(jets, prepend=-1) != 0)).sum(axis=1)
        return n_different == 2 + 2 * ak.to_numpy(ak.sum(self.truth.hadronic, axis=1))


@cache
def selected(path):
    """The events of a file that pass the default selection and have two true tops."""
    every = Sample(hepreco.read(path))
    return every.where(every.objects.passed & (ak.num(every.truth) == 2))


def jet_indices(tops):
    return ak.to_numpy(ak.fill_none(tops.jets, -1))


def same_jets(found, true):
    """(events, found tops, true tops): the same b, and the same W jets in either order."""
    found, true = (np.concatenate([jets[..., :1], np.sort(jets[..., 1:])], axis=-1) for jets in (found, true))
    return (found[:, :, None] == true[:, None]).all(axis=-1)


def numbers(values):
    """With NaN for None."""
    return ak.to_numpy(ak.fill_none(values, np.nan))
