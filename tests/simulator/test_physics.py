"""The labels are true equilibria of the true currents, and the signals those with errors."""

from functools import cache

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from blindfit.flux.geometry import describe
from blindfit.flux.spline import lattice_of, sample_maps
from blindfit.machine import load_machine
from blindfit.machine.greens import circuit_flux, mutual_inductance, passive_flux
from blindfit.physics.forward import ForwardSolver, Profiles
from blindfit.physics.simulator import Options, simulate
from blindfit.runtime.arrays import ELECTRON_CHARGE, MU0
from blindfit.shots.align import align

MACHINES = pytest.mark.parametrize("name", ["diii-d", "mast"])


@cache
def simulation(name, index=0, **options):
    return simulate(load_machine(name), 1, index, Options(**options))


def node_currents(machine, psi):
    """−Δ*ψ/μ0R times a cell's area, by the solver's nine-point stencil, on the inner nodes."""
    _, _, dr, dz = lattice_of(machine.grid)
    r = machine.grid.r
    radial = np.diff(np.diff(psi, axis=-1) / (r[:-1] + dr / 2), axis=-1) / dr**2
    radial = radial[..., 1:-1, :] + (1 + (dr / dz) ** 2) / 12 * np.diff(radial, 2, axis=-2)
    vertical = np.diff(psi, 2, axis=-2)[..., 1:-1] / r[1:-1] / dz**2
    return -(radial + vertical) * dr * dz / MU0


def plasma_currents(machine, discharge):
    vacuum = np.tensordot(discharge.coils, circuit_flux(machine), 1)
    vacuum += np.tensordot(discharge.vessel, passive_flux(machine), 1)
    return node_currents(machine, discharge.psi - vacuum)


@MACHINES
@pytest.mark.parametrize("index", range(3))
def test_the_forward_solver_finds_the_same_equilibria_from_the_true_currents(name, index):
    shot, programme, _, discharge, frames = simulation(name, index)
    for frame in np.linspace(0, len(frames) - 1, 5).astype(int):
        n = frames[frame]
        found = ForwardSolver(shot.machine).solve(
            discharge.coils[n],
            programme.ip[n],
            programme.r_bt[n],
            Profiles(discharge.p_prime[n], discharge.ff_prime[n]),
            passive=discharge.vessel[n],
            start=tuple(discharge.points[n, 0, :2]),
        )
        depth = abs(found.psi_axis - found.psi_boundary)
        assert np.abs(found.psi - shot.truth.psi[frame]).max() < 0.01 * depth
        assert found.q95 == pytest.approx(shot.truth.q95[frame], rel=0.01)
        assert found.beta_n == pytest.approx(shot.truth.beta_n[frame], rel=0.01)


@MACHINES
def test_maps_hold_the_plasma_current_and_nothing_else_but_coils_and_vessel(name):
    shot, programme, _, discharge, _ = simulation(name)
    currents = plasma_currents(shot.machine, discharge)
    np.testing.assert_allclose(currents.sum(axis=(1, 2)), programme.ip, rtol=1e-3)
    # The stencil spreads a node's current over its neighbours.
    near = binary_dilation(discharge.plasma, axes=(1, 2))
    stray = np.abs(currents * ~near[:, 1:-1, 1:-1]).max(axis=(1, 2))
    assert (stray < 2e-5 * programme.ip.max()).all()


@MACHINES
def test_vessel_currents_obey_their_circuit_equations(name):
    shot, programme, _, discharge, _ = simulation(name)
    machine, rings = shot.machine, len(shot.machine.passive)
    mutual, flux = mutual_inductance(machine), passive_flux(machine)[:, 1:-1, 1:-1]
    linked = discharge.coils @ mutual[rings:]
    linked += 2 * np.pi * np.tensordot(plasma_currents(machine, discharge), flux, [(1, 2), (1, 2)])
    # Many short implicit steps of M·dI/dt + R·I = −dΦ/dt, with nothing left out.
    resistance = np.diag([ring.resistance for ring in machine.passive])
    current, totals = discharge.vessel[0], []
    for step, change in zip(np.diff(programme.time), np.diff(linked, axis=0), strict=True):
        solve = np.linalg.inv(mutual[:rings] + resistance * step / 50)
        for _ in range(50):
            current = solve @ (mutual[:rings] @ current - change / 50)
        totals.append(current.sum())
    simulated = discharge.vessel[1:].sum(axis=1)
    assert np.abs(simulated).max() > 5e3
    assert np.abs(simulated - totals).mean() < 0.05 * np.abs(simulated).mean()


@MACHINES
def test_signals_are_the_true_currents_with_small_errors(name):
    shot, programme, _, discharge, frames = simulation(name)
    limits = np.array([circuit.max_current for circuit in shot.machine.circuits])
    inputs = align(shot)
    assert (np.abs(discharge.coils) <= limits).all()
    errors = np.abs(inputs.coils - discharge.coils[frames]) / limits
    assert 1e-4 < errors.mean() < 0.01
    np.testing.assert_allclose(inputs.ip, programme.ip[frames], rtol=0.04)
    np.testing.assert_allclose(inputs.r_bt, programme.r_bt[frames], rtol=0.02)
    np.testing.assert_allclose(np.diff(shot.ip.time), 5e-4)


@MACHINES
def test_thomson_samples_the_profiles_with_noise_and_gaps(name):
    shot, programme, plasma, discharge, frames = simulation(name)
    core, lattice = shot.thomson[0], lattice_of(shot.machine.grid)
    ratios = []
    for n in frames[::3]:
        axis, edge = discharge.points[n, 0, 2], discharge.psi_edge[n]
        psi_n = (axis - sample_maps(discharge.psi[n : n + 1], lattice, core.r, core.z)[:, 0]) / (
            axis - edge
        )
        pulse = np.abs(core.time - programme.time[n]).argmin()
        true = np.interp(psi_n, np.linspace(0, 1, plasma.te.shape[1]), plasma.te[n])
        ratios += list((core.te[pulse] / true)[psi_n < 0.8])
    low, middle, high = np.nanpercentile(ratios, [16, 50, 84])
    assert middle == pytest.approx(1, abs=0.05)
    assert 0.03 < high - low < 0.4
    assert 0.01 < np.isnan(core.te).mean() < 0.6
    electrons = ELECTRON_CHARGE * plasma.te * plasma.ne
    assert 1.3 < plasma.pressure[frames].sum() / electrons[frames].sum() < 3.4


def test_limited_phases_are_labelled_only_on_request():
    usual, whole = simulation("diii-d"), simulation("diii-d", limited=True)
    assert describe(usual.shot.machine, usual.shot.truth.psi)["diverted"].all()
    diverted = describe(whole.shot.machine, whole.shot.truth.psi)["diverted"]
    assert not diverted[0] and 0.5 < diverted.mean() < 1
    np.testing.assert_array_equal(diverted, whole.discharge.diverted[whole.frames])


def test_mast_is_run_as_it_is_wired():
    coils = np.concatenate([simulation("mast", index).discharge.coils for index in range(3)])
    p2l, p2u, p3l, _, p4l, p4u, _, _, p6l, p6u, solenoid = coils.T
    for one, other in ((p2l, p2u), (p4l, p4u), (p6l, -p6u)):
        np.testing.assert_allclose(one, other, atol=100)
    assert np.abs(p3l).max() < 1e4 and np.abs(p6l).max() < 4e4
    assert solenoid.min() < -15e3 and solenoid.max() > 15e3
