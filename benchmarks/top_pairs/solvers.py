"""The pair's mass and spin angle: the model beside the analytic dilepton solution and the lepton+jets fit."""

import awkward as ak
import numpy as np
import vector
from sample import FOUR_VECTOR, numbers, selected
from uncertainty import central_range, compared

import hepreco

FUNCTIONS = {"lepton+jets": "lepton_jets", "dilepton": "dilepton"}  # also the files' names
FEWEST_JETS = {"lepton+jets": 4, "dilepton": 2}
MOST_JETS = 6  # the hardest, for the solvers


def accuracy(given):
    rows, solved_fractions = [], []
    for channel, function in FUNCTIONS.items():
        sample = events_of(given, channel)
        tops = _as_tops(channel, sample, given.peers.solved(function, *inputs(channel, sample)))
        ours, theirs, true = (
            hepreco.top_pair(sample.events, each) for each in (given.model(sample.events), tops, sample.truth)
        )
        is_solved = ~np.isnan(numbers(tops.pt)[:, 0])
        solved_fractions.append(f"{is_solved.mean():.1%} of {channel}")
        fewest, n_jets = FEWEST_JETS[channel], sample.n_jets
        groups = {"all": n_jets > 0, fewest: n_jets == fewest, f"{fewest + 1} or more": n_jets > fewest}
        for name, digits in {"mass": 0, "c_hel" if channel == "dilepton" else "delta_abs_y": 3}.items():
            # Where the model has no answer it counts as guessing zero, so that it cannot gain by leaving events out.
            residuals = np.nan_to_num([numbers(pair[name]) for pair in (ours, theirs)]) - numbers(true[name])
            for label, group in groups.items():
                kept = group & is_solved
                rows.append([channel, name, label, kept.sum(), *compared(central_range, *residuals[:, kept], digits)])
    title = f"q84 - q16 of the residual, in the events that the solver solves: {' and '.join(solved_fractions)}"
    yield title, ["channel", "observable", "jets", "events", "model", "solver", "model - solver"], rows


def events_of(given, channel):
    sample = selected(given.files / f"{FUNCTIONS[channel]}.root")
    charges_fit = ak.to_numpy(abs(ak.sum(sample.leptons.charge, axis=1)) < 2)
    enough_jets = sample.n_jets >= FEWEST_JETS[channel]
    return sample.where(sample.in_channel(channel) & sample.has_two_btags & charges_fit & enough_jets)


def inputs(channel, sample):
    """The solver's arguments."""
    jets = ak.pad_none(sample.objects.jets, MOST_JETS, clip=True)
    leptons, met = _momenta(_by_charge(sample.leptons)), sample.objects.met
    missing = np.stack([numbers(met.pt * np.cos(met.phi)), numbers(met.pt * np.sin(met.phi))], axis=1).astype(float)
    return [*leptons.swapaxes(0, 1), _momenta(jets), ak.to_numpy(ak.fill_none(jets.btag, False)), missing]


def _by_charge(leptons):
    return leptons[ak.argsort(leptons.charge, ascending=False)]


def _momenta(objects):
    """(events, slots, 4) of px, py, pz and energy, with zeros for an empty slot."""
    vectors = vector.array({name: np.nan_to_num(numbers(objects[name])).astype(float) for name in FOUR_VECTOR})
    return np.stack([vectors.px, vectors.py, vectors.pz, vectors.energy], axis=-1)


def _as_tops(channel, sample, solution):
    """The solver's first top is that of the first lepton."""
    momenta = vector.array(dict(zip(("px", "py", "pz", "energy"), solution[:2].T, strict=True)))
    leptons = _by_charge(sample.leptons)
    fields = {name: getattr(momenta, name) for name in FOUR_VECTOR}
    fields["charge"] = numbers(leptons.charge[:, :1]) * [1, -1]
    tops = ak.from_regular(
        ak.zip({name: ak.from_numpy(np.ascontiguousarray(v), regulararray=True) for name, v in fields.items()})
    )
    return ak.with_field(tops, leptons, "analyser") if channel == "dilepton" else tops
