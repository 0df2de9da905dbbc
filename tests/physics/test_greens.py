import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from blindfit.machine import Conductor
from blindfit.machine.greens import (
    circuit_flux,
    conductor_flux,
    filaments,
    mutual_inductance,
    ring_flux,
)
from blindfit.runtime.arrays import MU0

radii, heights = st.floats(0.1, 5), st.floats(-3, 3)
BOX = [(1, -1), (2, -1), (2, 1), (1, 1)]


@given(radii, radii, st.floats(0.05, 3))
def test_a_ring_obeys_biot_savart_and_reciprocity(r, ring_r, z):
    def potential(phi):
        return np.cos(phi) / np.sqrt(r**2 + ring_r**2 + z**2 - 2 * r * ring_r * np.cos(phi))

    expected = MU0 / (2 * np.pi) * r * ring_r * quad(potential, 0, np.pi)[0]
    assert ring_flux(r, z, ring_r, 0.0) == pytest.approx(expected, rel=1e-6, abs=0)
    assert ring_flux(ring_r, 0.0, r, z) == pytest.approx(expected, rel=1e-6, abs=0)


@given(st.floats(0.5, 3), heights)
def test_the_field_on_a_rings_axis(ring_r, z):
    field = MU0 * ring_r**2 / (2 * (ring_r**2 + z**2) ** 1.5)
    assert 2 * ring_flux(0.005, z, ring_r, 0.0) / 0.005**2 == pytest.approx(field, rel=1e-3, abs=0)


def test_the_field_in_the_middle_of_a_solenoid():
    solenoid = Conductor(r=0.3, z=0, width=0.001, height=4, turns=200)
    flux = conductor_flux([solenoid], np.array([0.02]), np.array([0.0]), 0.02)
    assert 2 * flux / 0.02**2 == pytest.approx(MU0 * 200 / np.hypot(4, 0.6), rel=1e-4)


@pytest.mark.parametrize(
    ("angles", "r_by_z", "z_by_r"), [({"angle1": 45}, 0, 1), ({"angle2": 135}, -1, 0)]
)
def test_sheared_conductors_lean_as_documented(angles, r_by_z, z_by_r):
    upright = filaments(Conductor(r=2, z=1, width=0.2, height=0.3), 0.05)
    r, z, _ = filaments(Conductor(r=2, z=1, width=0.2, height=0.3, **angles), 0.05)
    assert r == pytest.approx(upright[0] + r_by_z * (upright[1] - 1))
    assert z == pytest.approx(upright[1] + z_by_r * (upright[0] - 2))


@pytest.mark.parametrize("side", [0.01, 0.1])
def test_the_inductance_of_a_square_ring_is_maxwells(make_machine, side):
    ring = {"r": 2.5, "z": 0, "width": side, "height": side, "resistance": 1e-3}
    inductance = mutual_inductance(make_machine(BOX, [(0.5, 1.0)], passive=[ring]))
    assert inductance[0, 0] == pytest.approx(
        MU0 * 2.5 * (np.log(20 / (0.44705 * side)) - 2), rel=3e-3
    )
    assert inductance[1, 0] == pytest.approx(2 * np.pi * ring_flux(2.5, 0, 0.5, 1.0), rel=1e-3)


def test_a_damaged_cache_is_rebuilt_and_a_coil_on_a_node_is_finite(
    make_machine, tmp_path, monkeypatch
):
    monkeypatch.setenv("BLINDFIT_CACHE", str(tmp_path))
    grid = {"r_min": 0.5, "r_max": 2.5, "z_min": -2, "z_max": 2, "nr": 17, "nz": 33}
    machine = make_machine(BOX, [(0.75, 0.0)], grid)
    table = circuit_flux.__wrapped__(machine)
    (stored,) = tmp_path.rglob("*.npy")
    stored.write_bytes(stored.read_bytes()[:200])
    assert table.shape == (1, 33, 17)
    assert np.isfinite(table).all()
    assert np.array_equal(circuit_flux.__wrapped__(machine), table)
