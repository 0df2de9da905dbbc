"""The fit's parts against finite differences and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blindfit
from blindfit.flux.topology import locate
from blindfit.physics.fit import PRIORS
from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.frames import frames_of, lagging_current
from blindfit.physics.fit.model import Guess, Model
from blindfit.physics.fit.newton import held, solve
from blindfit.physics.fit.plasma import MODES
from blindfit.physics.fit.setting import setting_of
from blindfit.physics.fit.thomson import find_chords, read_frame
from blindfit.physics.fit.unknowns import Evidence
from blindfit.physics.simulator import simulate_shot


@pytest.mark.parametrize("machine", ["diii-d", "mast"])
@pytest.mark.parametrize("column", [at.PEAKING, at.BETA, at.STRAY, at.COILS + 4])
def test_the_plasmas_response_matches_finite_differences(machine, column):
    inputs = blindfit.align(simulate_shot(machine, 3, frames=5))
    setting = setting_of(inputs.machine)
    frame, first = frames_of(inputs, setting, PRIORS.errors)[2], Model(setting, PRIORS)
    found = solve(first, frame, first.no_evidence(), held(first, frame, first.no_evidence()))
    model = Model(setting, PRIORS)
    _, responses = model.expand_about(frame, found)
    local = model.linearise(found, responses.probe_r, responses.probe_z)
    size = 1e-3 / np.abs(local.change[:, column]).max()
    moments = size * model.moments(found, responses, local)[:MODES, column]
    modes = np.linalg.solve(responses.response.overlap, moments)
    predicted = np.tensordot(modes, model.maps[-1 - MODES : -1], 1)
    push = np.float32(size * model.scale[column]) * model.maps[column - at.PROFILE]

    def flux(psi):
        topology = locate(psi, setting.chamber, *found.topology.axis[:2])
        model.plasma(frame, Guess(psi, topology, found.unknowns))
        return model.plasma_flux().copy()

    actual = (flux(found.psi + push) - flux(found.psi - push)) / 2
    assert np.std(predicted - actual) < 0.2 * np.std(actual)


@given(st.integers(0, 1000))
def test_fading_evidence_is_the_kalman_prediction(seed):
    rng = np.random.default_rng(seed)
    rows, kept, identity = rng.normal(size=(3, 5)), rng.uniform(size=5), np.eye(5)
    evidence = Evidence(rows.T @ rows, rows.T @ rng.normal(size=3))
    covariance = np.linalg.inv(identity + evidence.precision)
    faded = evidence.faded(kept)
    later = np.linalg.inv(identity + faded.precision)
    np.testing.assert_allclose(
        later, np.outer(kept, kept) * covariance + np.diag(1 - kept**2), atol=1e-9
    )
    np.testing.assert_allclose(later @ faded.pull, kept * (covariance @ evidence.pull), atol=1e-9)


def test_the_core_lags_a_ramp_by_its_decay_time():
    time = np.linspace(0, 3, 3001)
    lagging = lagging_current(time, 1e6 * time, np.full(time.size, 0.2), 0.0)
    assert lagging[-1] == pytest.approx(1e6 * (3 - 0.2), rel=1e-3)


def test_channels_are_grouped_into_chords():
    r = np.concatenate([np.full(20, 1.94), np.linspace(1.5, 1.9, 8)])
    z = np.concatenate([np.linspace(0.8, 0.1, 20), np.full(8, -0.06)])
    order = np.random.default_rng(1).permutation(28)
    chords = find_chords(r[order], z[order], setting_of(blindfit.load_machine("diii-d")))
    assert chords.starts.tolist() == [0, 20, 28]
    assert (np.diff(chords.along[:20]) > 0).all()
    np.testing.assert_allclose(np.abs(chords.to_z), [1] * 20 + [0] * 8, atol=1e-9)


@given(st.floats(1.25, 1.42), st.integers(0, 119))
def test_a_spike_does_not_move_the_boundarys_marks(outer, spike):
    setting, r = setting_of(blindfit.load_machine("mast")), np.linspace(0.25, 1.5, 120)
    inside = 0.5 + 0.5 * np.tanh(np.minimum(r - 0.33 - 0.01, outer - 0.01 - r) / 0.012)
    te, ne = 5 + 800 * inside**2, 1e18 + 3e19 * inside
    te[spike] = 12e3
    reading = read_frame(find_chords(r, 0 * r, setting), te, ne, 0.0, 0.4, setting, PRIORS.errors)
    assert reading.marks == 2
    np.testing.assert_allclose(np.sort(reading.r[:2]), [0.33, outer], atol=0.015)
