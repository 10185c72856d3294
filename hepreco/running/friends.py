"""Friend trees: the models' outputs, entry by entry beside each input file."""

import awkward as ak
import numpy as np

from hepreco.physics.arrays import Array
from hepreco.physics.collections import EVENT_ID
from hepreco.running.parts import as_part

_JET_INDICES = ("jet_b", "jet_q1", "jet_q2")
_INDICES = (*_JET_INDICES, "electron", "muon")


def entries(events: ak.Array, outputs: dict[str, ak.Array], passed: Array) -> ak.Array:
    """Plain numbers, with NaN for a score that is missing, and -1 for an index, as in NanoAOD."""
    branches = {name: events[name] for name in EVENT_ID if name in events.fields} | {"selected": passed}
    branches |= {name: plain_fields(output) for name, output in outputs.items()}
    return as_part(branches)


def plain_fields(output: ak.Array) -> ak.Array:
    """A model's output with only numbers for fields, as a TTree can hold it."""
    fields: dict[str, ak.Array] = {}
    for field in output.fields:
        if field == "jets":
            fields |= {name: output[field][:, :, slot] for slot, name in enumerate(_JET_INDICES)}
        else:
            fields |= {f"{field}_{part}": output[field][part] for part in output[field].fields} or {
                field: output[field]
            }
    return ak.zip({field: _plain(values, field in _INDICES) for field, values in fields.items()})


def _plain(values: ak.Array, is_index: bool) -> ak.Array:
    return ak.values_astype(ak.fill_none(values, -1 if is_index else np.nan), np.int32 if is_index else np.float32)
