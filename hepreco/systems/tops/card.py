"""Top reconstruction: selected objects in, tops out."""

from typing import Literal

import awkward as ak
import numpy as np

from hepreco.batching import Network, run_batches
from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat, offsets_of
from hepreco.physics.collections import EVENT_ID, event_ids
from hepreco.physics.kinematics import pseudorapidity
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.physics.top_records import as_awkward as as_awkward
from hepreco.physics.top_records import vector_columns
from hepreco.systems.card import Card
from hepreco.systems.tops import posterior
from hepreco.systems.tops.inputs import COLUMNS, KIND, MAX_OBJECTS, Kind, covariant_features, top_pair_features
from hepreco.systems.tops.products import SLOTS, choose_products

PAIR_OUTPUTS = ("tops", "products", "details", "w", "neutrino", "posterior", "posterior_axes")
TOP_FIELDS = (*FOUR_VECTOR, "rapidity")
DETAILS = ("p_hadronic", "p_reconstructable", "pt_error", "rapidity_error", "phi_error")
PAIR_DETAILS = (*DETAILS, "p_jets", "p_down", "charge", "products_mass")
COVERAGE = 0.68  # of a prediction plus and minus its uncertainty
TOP_MASS, W_MASS = 172.5, 80.4


class TopCard(Card):
    """Feature version 2 is the top-pair network's. Version 1 is that of the covariant networks and the baselines."""

    task: Literal["tops"] = "tops"
    feature_version: int = 2
    outputs: tuple[str, ...] = ("tops", "details", "roles")

    @property
    def needs(self) -> str:
        return f"jets with b-tags, and MET; leptons and photons if stored; at most {MAX_OBJECTS} objects an event"

    @property
    def has_posterior(self) -> bool:
        return "posterior" in self.outputs

    def branches(self) -> set[str]:
        return set(EVENT_ID) if self.has_posterior else set()

    def number_of_tops(self, network: Network) -> int:
        return int(self._on_one_jet(network)["tops"].shape[1])

    def apply(
        self, network: Network, events: ak.Array, selection: Selection, *, draws: int = 0, seed: int = 0
    ) -> ak.Array:
        return as_awkward(self.predict_table(network, events, selection(events), selection, draws=draws, seed=seed))

    def predict(self, network: Network, objects: Objects, *, draws: int = 0, seed: int = 0) -> ak.Array:
        return as_awkward(self._run(network, self.features(objects), _keys_of(objects), draws, seed))

    def predict_table(
        self,
        network: Network,
        events: ak.Array,
        objects: Objects,
        selection: Selection,
        wanted: Array | None = None,
        *,
        draws: int = 0,
        seed: int = 0,
    ) -> Table:
        """The tops of the `wanted` events as flat columns, which `as_awkward` turns into what users get."""
        inputs = self.features(objects, wanted)
        keys = _lasting_keys(events) if draws and "event" in events.fields else _keys_of(objects)
        return self._run(network, inputs, keys, draws, seed)

    def features(self, objects: Objects, wanted: Array | None = None) -> Table:
        return covariant_features(objects, wanted) if self.feature_version == 1 else top_pair_features(objects, wanted)

    def _run(self, network: Network, inputs: Table, keys: list[Array], draws: int, seed: int) -> Table:
        for name, number in (("draws", draws), ("seed", seed)):
            if not isinstance(number, int | np.integer) or not 0 <= number < 2**63:
                raise HeprecoError(f"{name} must be a whole number, 0 or more, and not {number!r}")
        if draws and not self.has_posterior:
            raise HeprecoError("this model has no posterior to draw from; 'cpt' has, and models that start from it")

        def decoded(batch: Array, outputs: dict[str, Array], starts: Array) -> dict[str, Array]:
            if self.feature_version == 1:
                return _covariant_columns(outputs, starts, inputs)
            drawn = posterior.draw(outputs, [key[batch] for key in keys], draws, seed) if draws else {}
            return _pair_columns(outputs, starts) | {f"draws_{name}": values for name, values in drawn.items()}

        # No events at all give the columns' types, also where there is nothing else to run.
        no_events, example = np.zeros(0, np.int64), self._on_one_jet(network)
        empty = decoded(no_events, {name: output[:0] for name, output in example.items()}, no_events)
        usable, n_tops = inputs.counts > 0, example["tops"].shape[1]
        place = np.cumsum(usable) - 1
        columns = {name: np.empty((usable.sum(), *like.shape[1:]), like.dtype) for name, like in empty.items()}
        for batch, outputs in run_batches(network, inputs):
            for name, values in decoded(batch, outputs, inputs.offsets[batch]).items():
                columns[name][place[batch]] = values
        columns = {name: column.reshape(-1, *column.shape[2:]) for name, column in columns.items()}
        if "products" in columns:
            columns = _with_products(columns, inputs)
        return Table(offsets_of(n_tops * usable), columns)

    def _on_one_jet(self, network: Network) -> dict[str, Array]:
        rows = [[30, 0, 0, 0, Kind.JET, -1, 0], [30, 0, 0, 0, Kind.MET, -1, 0]]
        n_columns = KIND + 1 if self.feature_version == 1 else len(COLUMNS)
        return network({"objects": np.array([rows], np.float32)[..., :n_columns].copy()})


def _lasting_keys(events: ak.Array) -> list[Array]:
    """The same under every variation of the jets' energies. A jet's direction tells apart events of one number."""
    return [*event_ids(events), flat(ak.fill_none(ak.max(events["Jet"]["phi"], axis=1), 0))]


def _keys_of(objects: Objects) -> list[Array]:
    """Where events have no numbers, the bits of their MET tell them apart for the draws."""
    return [flat(objects.met.pt), flat(objects.met.phi)]


def _named(values: Array, names: tuple[str, ...], prefix: str = "") -> dict[str, Array]:
    return {prefix + name: values[..., column] for column, name in enumerate(names)}


def _covariant_columns(outputs: dict[str, Array], starts: Array, inputs: Table) -> dict[str, Array]:
    """As (events, tops, ...). `products` holds rows of `inputs`, or -1. The baselines give only four-vectors."""
    px, py, y, mass = np.moveaxis(outputs["tops"], -1, 0).astype(float, order="C")
    pt = np.sqrt(px * px + py * py)
    columns = {"pt": pt, "eta": pseudorapidity(pt, y, mass), "phi": np.arctan2(py, px), "mass": mass, "rapidity": y}
    if "details" in outputs:
        columns |= _named(outputs["details"], DETAILS)
        columns["products"] = choose_products(outputs["roles"], starts, inputs["objects"])
    return columns


def _pair_columns(outputs: dict[str, Array], starts: Array) -> dict[str, Array]:
    products = outputs["products"]
    return (
        _named(outputs["tops"].astype(float), TOP_FIELDS)
        | _named(outputs["details"], PAIR_DETAILS)
        | _named(outputs["w"], FOUR_VECTOR, "w_")
        | _named(outputs["neutrino"], FOUR_VECTOR, "neutrino_")
        | {"products": np.where(products >= 0, products + starts[:, None, None], -1)}
    )


def _with_products(columns: dict[str, Array], inputs: Table) -> dict[str, Array]:
    """Turns rows of `inputs` into the objects' own indices, and blanks what a top lacks the products for."""
    rows = columns.pop("products").reshape(-1, len(SLOTS))
    index = np.where(rows >= 0, inputs["index"][rows], -1)
    _, down, up, lepton = rows.T
    lepton_kind = inputs["objects"][lepton, KIND]
    columns["jets"] = index[:, :3]
    columns |= {
        kind.name.lower(): np.where(lepton_kind == kind, index[:, 3], -1) for kind in (Kind.ELECTRON, Kind.MUON)
    }
    if "products_mass" not in columns:
        return columns
    has_b, has_down, has_up, has_lepton = rows.T >= 0
    mass, neutrino = columns.pop("products_mass"), {name: columns[f"neutrino_{name}"] for name in FOUR_VECTOR}
    analyser, has_analyser = np.where(has_lepton, lepton, down), has_lepton | has_down
    if "draws_chance" in columns:  # each of the W's jets is the analyser as often as it is the down-type one
        is_other = (has_down & has_up)[:, None] & (columns.pop("draws_chance") > columns["p_down"][:, None])
        drawn = inputs["objects"][np.where(is_other, up[:, None], analyser[:, None]), : len(FOUR_VECTOR)]
        columns |= vector_columns("draws_analyser", _named(drawn, FOUR_VECTOR), has_analyser[:, None])
    return columns | {
        "charge": columns["charge"].astype(np.int8),
        "p_down": np.where(has_down & has_up, columns["p_down"], np.nan),
        "jets_mass": np.where(has_b & has_down & has_up, mass, np.nan),
        "lepton_b_mass": np.where(has_b & has_lepton, mass, np.nan),
        **vector_columns("neutrino", neutrino, has_lepton),
        **vector_columns("analyser", _named(inputs["objects"][analyser], FOUR_VECTOR), has_analyser),
    }


CARD = TopCard
