"""The spin correlations of generated top pairs, looked at in the hard process."""

import numpy as np
import pytest
import vector
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hepreco.generate import hard_process, pythia, spin
from hepreco.generate.block import Generation
from hepreco.generate.plan import plan


def pairs(process, n_events, **settings):
    """The pair, the top in its rest frame, and the directions of the two analysers in their tops' frames."""
    setup = plan(process, n_events, Generation(**settings), filtered=False).setup
    hook = spin.CorrelatedDecays(7) if setup.settings.spin_correlations else None
    made = pythia.make((*setup.production, *setup.shower, *hard_process.STOP_EARLY), n_events, 7, None, hook=hook)
    hard = hard_process.hard_rows(made.record)
    momenta = vector.array({name: hard[name] for name in ("px", "py", "pz", "e")})
    mother = hard["id"][hard.offsets[hard.event] + hard["mother1"]]
    pair = momenta[hard["id"] == 6] + momenta[hard["id"] == -6]
    tops = [momenta[hard["id"] == code].boostCM_of(pair) for code in (6, -6)]
    analysers = [momenta[(mother == code) & (hard["id"] % 2 == 1)].boostCM_of(pair) for code in (24, -24)]
    return pair, tops[0], *(a.boostCM_of(top).to_3D().unit() for a, top in zip(analysers, tops, strict=True))


def test_the_standard_model_correlations_leave_the_pair_alone():
    """The values of D are Sherpa's at leading order. The tolerances are 2.5 times both samples' uncertainty."""
    pair, top, a, b = pairs("tt", 30_000)
    assert -3 * a.dot(b).mean() == pytest.approx(-0.20, abs=0.035)
    assert -3 * a.dot(b)[pair.mass < 400].mean() == pytest.approx(-0.47, abs=0.07)
    plain_pair, plain_top, a, b = pairs("tt", 10_000, spin_correlations=False)
    assert -3 * a.dot(b).mean() == pytest.approx(0, abs=0.045)
    assert stats.ks_2samp(pair.mass, plain_pair.mass).pvalue > 0.01
    assert stats.ks_2samp(top.costheta, plain_top.costheta).pvalue > 0.01


def test_a_vector_resonance_gives_a_spin_triplet_along_the_off_diagonal_axis():
    """There, quark annihilation aligns the spins fully (Parke and Shadmi), which fixes the sign of C_rk."""
    pair, top, a, b = pairs("tt-resonance", 8000, resonance_mass=420)
    assert np.quantile(pair.mass, [0.25, 0.5, 0.75]) == pytest.approx([417.9, 420, 422.1], abs=0.6)
    assert -3 * a.dot(b).mean() == pytest.approx(1 / 3, abs=0.05)
    k, beam = top.to_3D().unit(), vector.obj(x=0, y=0, z=1)
    axis = (k.scale((top.gamma - 1) * k.z) + beam).unit()
    assert -9 * np.mean(a.dot(axis) * b.dot(axis)) == pytest.approx(1, abs=0.09)


def test_heavy_pairs_reach_4_tev():
    counts = np.histogram(pairs("tt-heavy", 1000)[0].mass, np.linspace(1500, 4000, 6))[0]
    assert counts.sum() == 1000
    assert counts.min() > 100


@given(st.floats(0, 0.999), st.floats(-1, 1), st.booleans())
def test_the_density_matrix_is_positive(beta, cos_theta, gluons):
    c = spin.correlations(beta, cos_theta, gluons=gluons)
    x, y, z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
    density = np.eye(4) + c.kk * np.kron(z, z) + c.rr * np.kron(x, x) + c.nn * np.kron(y, y)
    assert np.linalg.eigvalsh(density + c.rk * (np.kron(x, z) + np.kron(z, x))).min() > -1e-9
