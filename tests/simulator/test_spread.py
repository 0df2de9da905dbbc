"""Default DIII-D simulations against the challenge corpus's published statistics."""

import numpy as np
import pytest

from blindfit.flux.shape import map_scalars
from blindfit.machine import load_machine
from blindfit.physics.simulator import Options, simulate
from blindfit.scoring import envelope_from_truths

# Axis R and Z, elongation, upper and lower triangularity, volume and li.
CORPUS_SPREAD = np.array([0.04, 0.04, 0.10, 0.25, 0.22, 1.3, 0.25])


@pytest.fixture(scope="module")
def simulations():
    machine = load_machine("diii-d")
    return [simulate(machine, 0, index, Options(frames=30, rate=100)) for index in range(100)]


def test_shapes_vary_as_much_as_real_ones(simulations):
    truths = [each.shot.truth for each in simulations]
    psi = np.concatenate([truth.psi for truth in truths])
    scalars = map_scalars(psi, envelope_from_truths(truths), sign=-1)
    assert np.isfinite(scalars).all()
    ratios = scalars.std(axis=0) / CORPUS_SPREAD
    assert (ratios > 0.5).all() and (ratios < 2).all(), ratios


@pytest.mark.parametrize(("label", "low", "high"), [("q95", 2.9, 11.8), ("beta_n", 0.08, 3.3)])
def test_scalars_cover_the_real_percentiles(simulations, label, low, high):
    values = np.concatenate([getattr(each.shot.truth, label) for each in simulations])
    assert values.min() < low and values.max() > high


def test_every_kind_of_discharge_occurs(simulations):
    gaps = []
    for each in simulations:
        axis, lower, upper, _ = each.discharge.points[each.frames[15], :, 2]
        gaps.append((lower - upper) / (axis - max(lower, upper)))
    assert min(gaps) < -0.03 and max(gaps) > 0.03 and np.abs(gaps).min() < 0.005
    for signal in ("ip", "toroidal_field"):
        signs = {np.sign(getattr(each.shot, signal).values.mean()) for each in simulations}
        assert signs == {-1, 1}
    assert {each.programme.h_mode.max() > 0.9 for each in simulations} == {False, True}
    assert len({len(each.shot.thomson[0].r) for each in simulations}) > 5
