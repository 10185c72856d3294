"""CMS's mass-decorrelated ParticleNet on the large jets of PFNano, through hepreco's runner for weaver exports.

usage: python particlenet.py MODEL.onnx FILE.root    (preprocess.json lies beside the model)
"""

import sys

import awkward as ak
import numpy as np

import hepreco


def for_each_jet(events, collection):
    """The event's whole collection under each of its jets."""
    return ak.cartesian([events.FatJet.pt, collection], nested=True)["1"]


def constituents(events):
    """As events x jets x constituents: the candidates, and their rows of FatJetPFCands."""
    links = for_each_jet(events, events.FatJetPFCands)
    candidates = for_each_jet(events, events.PFCands[events.FatJetPFCands.pFCandsIdx])
    kept = (links.jetIdx == ak.local_index(events.FatJet.pt)) & (candidates.puppiWeight >= 0.01)
    order = ak.argsort(candidates.pt[kept], ascending=False)
    return candidates[kept][order], links[kept][order]


def delta_phi(objects, jets):
    return (objects.phi - jets.phi + np.pi) % (2 * np.pi) - np.pi


def variables(events):
    jets = events.FatJet
    side = ak.where(jets.eta > 0, 1, -1)
    pf, link = constituents(events)
    sv = for_each_jet(events, events.SV)
    sv = sv[np.hypot(sv.eta - jets.eta, delta_phi(sv, jets)) < 0.8]
    sv = sv[ak.argsort(sv.dxySig, ascending=False)]

    def if_tracked(values, otherwise=0):
        return ak.where(pf.d0Err > 0, values, otherwise)

    b_tag_inputs = ("EtaRel", "PtRatio", "PParRatio", "Sip3dVal", "Sip3dSig", "JetDistVal")
    return {
        "pfcand_pt_log_nopuppi": np.log(pf.pt),
        "pfcand_e_log_nopuppi": np.log(pf.energy),
        "pfcand_etarel": side * (pf.eta - jets.eta),
        "pfcand_phirel": delta_phi(pf, jets),
        "pfcand_abseta": abs(pf.eta),
        "pfcand_charge": pf.charge,
        "pfcand_VTX_ass": pf.pvAssocQuality,
        "pfcand_lostInnerHits": pf.lostInnerHits,
        "pfcand_normchi2": if_tracked(np.floor(pf.trkChi2), 999),
        "pfcand_quality": if_tracked(pf.trkQuality),
        "pfcand_dz": if_tracked(pf.dz),
        "pfcand_dzsig": if_tracked(pf.dz / pf.dzErr),
        "pfcand_dxy": if_tracked(pf.d0),
        "pfcand_dxysig": if_tracked(pf.d0 / pf.d0Err),
        **{f"pfcand_btag{name}": if_tracked(link[f"btag{name}"]) for name in b_tag_inputs},
        "sv_pt_log": np.log(sv.pt),
        "sv_mass": sv.mass,
        "sv_etarel": side * (sv.eta - jets.eta),
        "sv_phirel": delta_phi(sv, jets),
        "sv_abseta": abs(sv.eta),
        "sv_ntracks": sv.ntracks,
        "sv_normchi2": sv.chi2,
        "sv_dxy": sv.dxy,
        "sv_dxysig": sv.dxySig,
        "sv_d3d": sv.dlen,
        "sv_d3dsig": sv.dlenSig,
    }


if __name__ == "__main__":
    scores = hepreco.Model.load(sys.argv[1])(variables(hepreco.read(sys.argv[2])))
    scores.label_H_bb.show()
