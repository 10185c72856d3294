"""Histograms of predicted against true top pairs, for each decay channel."""

from functools import partial
from typing import Any

import hist
import numpy as np

from hepreco.physics.arrays import Array
from hepreco.physics.selection import Objects
from hepreco.physics.table import Table
from hepreco.physics.top_pair import pair_observables
from hepreco.physics.truth import DECAYS
from hepreco.report.distribution import Histogram
from hepreco.report.weighted import codes, histogram
from hepreco.systems.tops.card import COVERAGE
from hepreco.systems.tops.pair_summary import CHANNELS, DRAWS, OBSERVABLES

_FEWEST_JETS = np.array([6, 4, 2])  # for no, one and two leptons
_DILEPTON, _OTHER = CHANNELS.index("dilepton"), CHANNELS.index("other")
_FINE_COSINE = hist.axis.Regular(200, -1 - 1e-9, 1 + 1e-9, name="c_hel")
# Quantiles are read off this, in units of each observable's scale, so bins are about 4% of their distance from zero.
_RESIDUAL_EDGES = 0.02 * np.sinh(np.linspace(-6, 6, 301))
_NO_YES = ("no", "yes")


def pair_histograms(tops: Table, true: Table, objects: Objects, weights: Array) -> dict[str, Histogram]:
    """For the events with two predicted and two true tops. `true` is of `label_tops`, on the jets of `objects`."""
    events = np.flatnonzero((tops.counts == 2) & (true.counts == 2))
    if not len(events):
        return {}
    tops, true = tops.of_events(events), true.of_events(events)
    channel = _channels(true, objects, events)

    def filled(kept: Array, *columns: tuple[Any, Array]) -> Histogram:
        by_channel = (codes("channel", CHANNELS), channel), *columns
        return histogram(weights[events][kept], *((axis, values[kept]) for axis, values in by_channel))

    estimates, truths, histograms = pair_observables(tops), pair_observables(true), {}
    for name, observable in OBSERVABLES.items():
        estimate, truth = estimates[name], truths[name]
        known, binned = ~np.isnan(estimate + truth), partial(hist.axis.Regular, *observable.bins)
        residuals = hist.axis.Variable(observable.scale * _RESIDUAL_EDGES, name="residual")
        histograms[f"pairs/{name}/residual"] = filled(known, (residuals, estimate - truth))
        histograms[f"pairs/{name}/response"] = filled(
            known, (binned(name="true"), truth), (binned(name="predicted"), estimate)
        )
    if "jets" in tops.columns:
        is_matched, is_right = _assignments(tops, true, objects.table("jets")["index"])
        if "p_jets" in tops.columns:
            has_three = (tops["jets"] >= 0).all(axis=1)
            right = codes("right", _NO_YES), is_right.ravel()[has_three].astype(int)
            stated = hist.axis.Regular(10, 0, 1 + 1e-9, name="probability"), tops["p_jets"][has_three]
            histograms["p_jets"] = histogram(weights[events][tops.event[has_three]], right, stated)
        # Without charges, nothing says which of two b jets went with which lepton.
        is_matched &= (channel != _OTHER) & ("charge" in tops.columns or channel != _DILEPTON)
        histograms["pairs/right"] = filled(is_matched, (codes("right", _NO_YES), is_right.all(axis=1).astype(int)))
    c_hel = {"true": truths["c_hel"], "predicted": estimates["c_hel"]}
    if "draws_pt" in tops.columns:
        kept = channel != _OTHER
        draws = pair_observables(tops.of_events(np.flatnonzero(kept)), "draws_")
        histograms |= _draws(draws, {name: v[kept] for name, v in truths.items()}, channel[kept], weights[events][kept])
        c_hel["draws"] = np.full(len(events), np.nan)
        c_hel["draws"][kept] = draws["c_hel"].mean(axis=1)
    has_d = (channel == _DILEPTON) & ~np.isnan(estimates["c_hel"] + truths["c_hel"])
    for source, values in c_hel.items():
        histograms[f"pairs/d/{source}"] = histogram(weights[events][has_d], (_FINE_COSINE, values[has_d]))
    return histograms


def _channels(true: Table, objects: Objects, events: Array) -> Array:
    """A channel's events have its decay, just its leptons selected, and enough jets for the conventional methods."""
    n_leptons = true.count(np.isin(true["decay"], [DECAYS.index("electron"), DECAYS.index("muon")]))
    n_selected = (objects.table("electrons").counts + objects.table("muons").counts)[events]
    fits = (n_leptons + true.count(true["hadronic"]) == 2) & (n_selected == n_leptons)
    return np.where(fits & (objects.table("jets").counts[events] >= _FEWEST_JETS[n_leptons]), n_leptons, _OTHER)


def _assignments(tops: Table, true: Table, index: Array) -> tuple[Array, Array]:
    """Whether each event is fully matched, and whether each predicted top has a true one's b and its W's two jets."""
    wanted = np.append(index, -1)[true["jets"]]
    ordered = np.sort(wanted.reshape(-1, 6))
    n_different = ((ordered >= 0) & (np.diff(ordered, prepend=-1) != 0)).sum(axis=1)
    ours, theirs = (np.column_stack([j[:, 0], np.sort(j[:, 1:])]).reshape(-1, 2, 3) for j in (tops["jets"], wanted))
    same = (ours[:, :, None] == theirs[:, None]).all(axis=-1)
    if "charge" in tops.columns:
        same_charge = tops["charge"].reshape(-1, 2, 1) == true["charge"].reshape(-1, 1, 2)
        same &= same_charge | (true.count(true["hadronic"]) > 0)[:, None, None]
    return n_different == 2 + 2 * true.count(true["hadronic"]), same.any(axis=2)


def _draws(draws: dict[str, Array], truths: dict[str, Array], channel: Array, weights: Array) -> dict[str, Histogram]:
    histograms = {}
    for name, observable in OBSERVABLES.items():
        known = ~np.isnan(draws[name][:, 0] + truths[name])
        values, weight, by_channel = draws[name][known], weights[known], codes("channel", CHANNELS)
        place = (values < truths[name][known, None]).sum(axis=1)
        # If the draws are right, each place of the truth among them is as likely. Two places are partly inside.
        inside = (DRAWS + 1) * np.diff(np.linspace(-0.5, 0.5, DRAWS + 2).clip(-COVERAGE / 2, COVERAGE / 2))[place]
        columns = (by_channel, np.tile(channel[known], 2)), (codes("covered", _NO_YES), np.repeat([0, 1], len(place)))
        histograms[f"pairs/{name}/covered"] = histogram((weight * [1 - inside, inside]).ravel(), *columns)
        # An event's draws are not independent entries, so those in one bin are filled as one.
        axis = hist.axis.Regular(*observable.bins, name="drawn")
        places = np.arange(len(values))[:, None] * axis.extent + np.digitize(values, axis.edges)
        distinct, count = np.unique(places, return_counts=True)
        event, place = np.divmod(distinct, axis.extent)
        centres = np.concatenate([[-np.inf], axis.centers, [np.inf]])
        drawn = (by_channel, channel[known][event]), (axis, centres[place])
        histograms[f"pairs/{name}/draws"] = histogram(weight[event] * count / DRAWS, *drawn)
    return histograms
