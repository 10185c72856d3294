"""What the shower must do for an LHE file, so that no emission is counted twice. A file that needs more is refused."""

import re
from dataclasses import dataclass

from hepreco.errors import HeprecoError
from hepreco.generate.lhe import LheFile

_START_AT_THE_EVENT_SCALE = ("SpaceShower:pTmaxMatch = 1", "TimeShower:pTmaxMatch = 1")
# The shower that MadGraph5_aMC@NLO subtracts from its matrix elements; see "aMC@NLO Matching" in Pythia's manual.
_MC_AT_NLO = (
    *_START_AT_THE_EVENT_SCALE,
    "SpaceShower:MEcorrections = off",
    "TimeShower:MEcorrections = off",
    "TimeShower:globalRecoil = on",
    "TimeShower:globalRecoilMode = 2",
    "TimeShower:limitPTmaxGlobal = on",
    "TimeShower:nMaxGlobalRecoil = 1",
    "TimeShower:nMaxGlobalBranch = 1",
    "TimeShower:weightGluonToQuark = 1",
)
_KT_JET_MATCHING = (
    "JetMatching:merge = on",
    "JetMatching:scheme = 1",
    "JetMatching:setMad = off",
    "JetMatching:jetAlgorithm = 2",
    "JetMatching:slowJetPower = 1",
    "JetMatching:coneRadius = 1",
    "JetMatching:etaJetMax = 1000",
)
_NO_MERGING, _MLM, _FXFX = 0, 1, 3  # MadGraph's ickkw


@dataclass(frozen=True)
class Matching:
    commands: tuple[str, ...] = ()
    vetoes_jets: bool = False
    """Whether events are dropped when the shower's jets do not match the file's partons."""


def matching_for(file: LheFile, asked: dict[str, str]) -> Matching:
    """`asked` holds the user's Pythia commands, by their names in lower case."""
    card = file.run_card
    if re.search(r"powheg[- ]box|powheg\.input", file.header, re.IGNORECASE):
        if any(asked.get(name) != "1" for name in ("spaceshower:ptmaxmatch", "timeshower:ptmaxmatch")):
            raise HeprecoError(
                "is from POWHEG and needs a vetoed shower, which Pythia's Python package lacks; to start the shower at "
                f"each event's scale, which is less exact, set pythia: {list(_START_AT_THE_EVENT_SCALE)}"
            )
        return Matching()
    scheme = _number(card, "ickkw")
    if scheme not in (_NO_MERGING, _MLM, _FXFX) or max(_number(card, "ktdurham"), _number(card, "ptlund")) > 0:
        raise HeprecoError(
            "needs CKKW-L or UNLOPS merging (see ickkw, ktdurham and ptlund in its header); only MLM and FxFx are done"
        )
    commands = _nlo_commands(card)
    if scheme == _NO_MERGING:
        return Matching(commands)
    name, cut = ("MLM", _number(card, "xqcut")) if scheme == _MLM else ("FxFx", _number(card, "ptj"))
    if not {"jetmatching:qcut", "jetmatching:njetmax"} <= asked.keys():
        raise HeprecoError(
            f"holds several jet multiplicities, which need {name} matching; give the matching scale (above the file's "
            f"cut of {cut:g} GeV) and the highest multiplicity, as pythia: ['JetMatching:qCut = {2 * cut:g}', "
            "'JetMatching:nJetMax = N']"
        )
    if float(asked["jetmatching:qcut"]) <= cut:
        raise HeprecoError(f"JetMatching:qCut must be above the file's cut of {cut:g} GeV")
    own = (
        ("Beams:setProductionScalesFromLHEF = on", f"JetMatching:clFact = {_number(card, 'alpsfact') or 1}")
        if scheme == _MLM
        else ("JetMatching:doFxFx = on", f"JetMatching:qCutME = {cut}")
    )
    flavours = f"JetMatching:nQmatch = {_number(card, 'maxjetflavor') or 4:g}"
    return Matching((*commands, *_KT_JET_MATCHING, flavours, *own), vetoes_jets=True)


def _nlo_commands(card: dict[str, str]) -> tuple[str, ...]:
    if "parton_shower" not in card:  # only the run card of an NLO calculation names one
        return ()
    if card["parton_shower"].upper() != "PYTHIA8":
        raise HeprecoError(f"is matched to the shower of {card['parton_shower']}; make it with parton_shower = PYTHIA8")
    if card.get("mcatnlo_delta", "false").lower().strip(".").startswith("t"):
        raise HeprecoError("needs MC@NLO-Delta matching, which is not done; make it with mcatnlo_delta = False")
    return _MC_AT_NLO


def _number(card: dict[str, str], name: str) -> float:
    try:
        return float(card.get(name, "0").lower().replace("d", "e"))
    except ValueError:
        raise HeprecoError(f"the run card in its header has '{card[name]}' for {name}") from None
