"""Which jets belong to which top: the model beside HyPER and hepreco's chi-square, in accuracy and time."""

import statistics
import time

import awkward as ak
import numpy as np
import solvers
from sample import FOUR_VECTOR, jet_indices, same_jets, selected
from uncertainty import compared, measured, percent

from hepreco.systems.tops.chi_square import best_pairs

FILES = {"all-hadronic": ("hadronic.root", 6), "lepton+jets": ("lepton_jets.root", 4)}  # with the fewest jets
REPEATS = 5


def accuracy(given):
    rows = []
    for channel, (_, fewest) in FILES.items():
        sample = _fully_matched(given, channel)
        found = jet_indices(given.model(sample.events)), _hyper(given.peers, channel, sample), _chi_square(sample)
        ours, hyper, chi_square = (_wholly_right(jets, sample.true_jets) for jets in found)
        n_jets = sample.n_jets
        groups = {"all": n_jets > 0, fewest: n_jets == fewest, fewest + 1: n_jets == fewest + 1}
        for label, kept in (groups | {f"{fewest + 2} or more": n_jets >= fewest + 2}).items():
            figures = [*compared(percent, ours[kept], hyper[kept]), measured(percent, chi_square[kept])]
            rows.append([channel, label, kept.sum(), *figures])
    header = ["channel", "jets", "events", "model", "HyPER", "model - HyPER", "chi-square"]
    yield "Fully matched events that are wholly right, in %", header, rows


def speed(given):
    """The model's time includes its selection. The others get their inputs ready made."""
    rows = []
    for channel in FILES:
        sample = _fully_matched(given, channel)
        function, calls = _hyper_calls(given.peers, channel, sample)
        times = _microseconds(
            len(calls),
            lambda sample=sample: given.model(sample.events),
            lambda function=function, calls=calls: [function(*arguments) for arguments in calls],
        )
        rows.append([channel, "HyPER", len(calls), *(f"{t:.0f}" for t in times), f"{times[1] / times[0]:.1f}"])
    for channel, function in solvers.FUNCTIONS.items():
        sample = solvers.events_of(given, channel)
        (ours,) = _microseconds(len(sample.events), lambda sample=sample: given.model(sample.events))
        some = [array[:200] for array in solvers.inputs(channel, sample)]
        with np.errstate(all="ignore"):
            (theirs,) = _microseconds(200, lambda f=function, some=some: getattr(given.peers.classical, f)(*some))
        rows.append([channel, "classical", len(sample.events), f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.1f}"])
    yield "CPU time an event, in microseconds", ["channel", "peer", "events", "model", "peer", "ratio"], rows


def _microseconds(n_events, *functions):
    """The functions take turns, so a change in the machine's pace hits them alike. The first round is not counted."""

    def once(function):
        start = time.process_time()
        function()
        return 1e6 * (time.process_time() - start) / n_events

    rounds = [[once(function) for function in functions] for _ in range(REPEATS + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def _fully_matched(given, channel):
    sample = selected(given.files / FILES[channel][0])
    return sample.where(sample.in_channel(channel) & sample.has_two_btags & sample.is_fully_matched)


def _wholly_right(found, true):
    return same_jets(found, true).any(axis=1).all(axis=1)


def _hyper_calls(peers, channel, sample):
    """HyPER's function, and each event's arguments to it."""
    jets, ends = ak.flatten(sample.objects.jets), np.cumsum(sample.n_jets)[:-1]
    vectors = np.stack([ak.to_numpy(jets[name]) for name in FOUR_VECTOR], axis=1).astype(float)
    columns = [np.split(vectors, ends), np.split(ak.to_numpy(jets.btag), ends)]
    if channel == "all-hadronic":
        return peers.hyper.all_hadronic, list(zip(*columns, strict=True))
    lepton, met = sample.leptons[:, 0], sample.objects.met
    columns.append(np.stack([ak.to_numpy(lepton[name]) for name in FOUR_VECTOR], axis=1))
    columns += [values.tolist() for values in (lepton.charge, lepton.is_muon, met.pt, met.phi)]
    return peers.hyper.lepton_jets, list(zip(*columns, strict=True))


def _hyper(peers, channel, sample):
    function, calls = _hyper_calls(peers, channel, sample)
    found = np.full((len(calls), 2, 3), -1)
    for event, (arguments, index) in enumerate(zip(calls, sample.objects.jets["index"].tolist(), strict=True)):
        for top, jets in enumerate(map(np.atleast_1d, function(*arguments))):
            found[event, top, : len(jets)] = np.take(index, jets)
    return found


def _chi_square(sample):
    return best_pairs(sample.objects)["jets"].reshape(-1, 2, 3)
