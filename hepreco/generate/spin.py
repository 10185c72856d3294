"""The spin correlations of a top pair, which Pythia leaves out when it decays the two tops.

In a top's rest frame its charged lepton, or its down-type quark, carries all that the decay knows of the spin. So the
correlated decays are Pythia's independent ones, weighted by 1 - a.C.b, where a and b are those two directions and C is
the correlation matrix of the production. The leading-order matrices are those of Bernreuther, Heisler and Si
(arXiv:1508.05271), in the form of Afik and Munoz de Nova (arXiv:2003.02280).
"""

import math
from typing import NamedTuple

import numpy as np
import pythia8mc

TOP, W_BOSON, GLUON = 6, 24, 21
_FIRST_INCOMING, _FIRST_OUTGOING = 3, 5  # rows of Pythia's hard process
_ROWS_OF_A_DECAYED_PAIR = 10


class Correlations(NamedTuple):
    """The elements of C that are not zero.

    In the pair's rest frame, k is along the top, r is across it towards the beam, and n is normal to both.
    """

    kk: float
    rr: float
    nn: float
    rk: float


def correlations(beta: float, cos_theta: float, *, gluons: bool) -> Correlations:
    """For tops of speed `beta` at an angle theta to the beam, made by two gluons or by a quark and an antiquark."""
    b2, sin2 = beta**2, max(1 - cos_theta**2, 0)
    sin_2theta = 2 * cos_theta * math.sqrt(sin2)
    off_diagonal = math.sqrt(1 - b2) * sin_2theta
    if gluons:
        quartic = 1 + sin2**2
        rate = 1 + 2 * b2 * sin2 - b2**2 * quartic
        kk = b2 * sin_2theta**2 / 2 + b2**2 * quartic - 1
        rr = b2 * (2 - b2) * quartic - 1
        nn = 2 * b2 - b2**2 * quartic - 1
        rk = off_diagonal * b2 * sin2
    else:
        rate = 2 - b2 * sin2
        kk, rr, nn, rk = 2 - (2 - b2) * sin2, (2 - b2) * sin2, -b2 * sin2, off_diagonal
    return Correlations(kk / rate, rr / rate, nn / rate, rk / rate)


class CorrelatedDecays(pythia8mc.UserHooks):
    """Has Pythia decay the same pair again until a decay is accepted, so the tops themselves do not change."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._rng = np.random.default_rng(seed)

    def canVetoResonanceDecays(self) -> bool:
        return True

    def doVetoResonanceDecays(self, process: pythia8mc.Event) -> bool:
        return 2 * self._rng.random() > decay_weight(process)


def decay_weight(process: pythia8mc.Event) -> float:
    """Between 0 and 2, and 1 on average over the decays of any one pair."""
    row = _FIRST_OUTGOING if process[_FIRST_OUTGOING].idAbs() == TOP else _FIRST_OUTGOING + 1  # after a resonance
    if process.size() != row + _ROWS_OF_A_DECAYED_PAIR or process[row].idAbs() != TOP:
        return 1  # further commands have given the tops, or the resonance, other decays
    tops = process[row], process[row + 1]
    if any(process[top.daughter1()].idAbs() != W_BOSON for top in tops):
        return 1
    pair = tops[0].p() + tops[1].p()
    axis = tops[0].p()  # C is the same whichever top, and whichever beam, the axes follow
    axis.bstback(pair)
    directions = []
    for top in tops:
        momentum, analyser = top.p(), _analyser(process, top).p()
        momentum.bstback(pair)
        analyser.bstback(pair)
        analyser.bstback(momentum)
        analyser.rot(0, -axis.phi())
        analyser.rot(-axis.theta(), 0)  # now k is z, r is -x, and n is y
        size = analyser.pAbs()
        directions.append((analyser.pz() / size, -analyser.px() / size, analyser.py() / size))
    (ak, ar, an), (bk, br, bn) = directions
    beta = math.sqrt(max(1 - (tops[0].m() + tops[1].m()) ** 2 / pair.m2Calc(), 0))
    c = correlations(beta, math.cos(axis.theta()), gluons=process[_FIRST_INCOMING].id() == GLUON)
    return float(1 - c.kk * ak * bk - c.rr * ar * br - c.nn * an * bn - c.rk * (ar * bk + ak * br))


def _analyser(process: pythia8mc.Event, top: pythia8mc.Particle) -> pythia8mc.Particle:
    """The charged lepton or down-type quark of the top's W: the daughter whose code is odd."""
    w = process[top.daughter1()]
    first = process[w.daughter1()]
    return first if first.idAbs() % 2 else process[w.daughter2()]
