import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindfit.flux.spline import lattice_of
from blindfit.machine import Grid
from blindfit.machine.greens import ring_flux
from blindfit.physics.poisson import plasma_flux, poisson_of
from blindfit.runtime.arrays import MU0


def grid_of(nr, nz, r_min=0.8):
    return Grid(r_min=r_min, r_max=2.6, z_min=-1.5, z_max=1.7, nr=nr, nz=nz)


def flux_of(grid, *currents):
    psi = np.full((len(currents), grid.nz, grid.nr), np.nan, np.float32)
    plasma_flux(poisson_of(grid), np.array(currents, np.float32), psi)
    return psi


def test_a_smooth_current_converges_faster_than_second_order():
    """ψ = u⁶, with u a paraboloid cut off at zero, is the flux of a current that we can write."""
    errors = []
    for n in (17, 33, 65):
        grid = grid_of(n, n)
        r, z, (_, _, dr, dz) = grid.r, grid.z[:, None], lattice_of(grid)
        u = np.maximum(1 - ((r - 1.7) / 0.75) ** 2 - (z / 1.3) ** 2, 0)
        by_r, by_z = -2 * (r - 1.7) / 0.75**2, -2 * z / 1.3**2
        operator = 30 * u**4 * (by_r**2 + by_z**2) - 6 * u**5 * (
            2 / 0.75**2 + 2 / 1.3**2 + by_r / r
        )
        errors.append(np.abs(flux_of(grid, -operator / (MU0 * r) * dr * dz)[0] - u**6).max())
    assert errors[0] > 10 * errors[1] > 100 * errors[2]
    assert errors[2] < 1e-4


@given(
    nr=st.integers(25, 80),
    nz=st.integers(25, 80),
    r_min=st.sampled_from([0.05, 0.8]),
    r=st.floats(1.3, 2.1),
    z=st.floats(-0.6, 0.6),
)
def test_a_filament_has_its_free_space_flux_on_any_grid(nr, nz, r_min, r, z):
    grid = grid_of(nr, nz, r_min)
    i, j = np.abs(grid.r - r).argmin(), np.abs(grid.z - z).argmin()
    currents = np.zeros((nz, nr))
    currents[j, i] = 1e6
    expected = 1e6 * ring_flux(grid.r, grid.z[:, None], grid.r[i], grid.z[j], 0.1)
    away = np.hypot(grid.r - grid.r[i], grid.z[:, None] - grid.z[j]) > 0.5
    assert np.abs(flux_of(grid, currents)[0] - expected)[away].max() < 3e-3 * expected[away].max()


@given(seed=st.integers(0, 1000), weight=st.floats(-10, 10))
def test_maps_in_a_batch_are_independent_and_linear(seed, weight):
    grid = grid_of(40, 29)
    one, other = np.pad(np.random.default_rng(seed).random((2, 27, 38)), ((0, 0), (1, 1), (1, 1)))
    psi = flux_of(grid, one, other, one + weight * other, 0 * one)
    assert np.array_equal(psi[1], flux_of(grid, other)[0])
    assert psi[2] == pytest.approx(psi[0] + weight * psi[1], abs=1e-4 * float(psi.max()))
    assert np.abs(psi[3]).max() < 1e-15 * psi[0].max()
