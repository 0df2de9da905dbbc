"""Real equilibria of five machines, solved again from their own profiles.

A G-EQDSK file has no coils, so rings around the plasma stand in for them, with currents fitted to
the file's boundary. Such currents barely fix the plasma's position, so, as in a real machine, a
small radial and vertical field then trims it. The rest is the solver's own, from a cold start.
"""

import warnings

import numpy as np
import pytest
from freeqdsk import geqdsk
from matplotlib.path import Path
from scipy.interpolate import RectBivariateSpline

from blindfit.flux.topology import chamber_of, locate
from blindfit.machine.greens import ring_flux
from blindfit.physics.forward import ForwardSolver, Profiles
from blindfit.runtime.arrays import MU0

# The errors allowed in flux, as a share of that from axis to boundary, and in q. AUG's file is left
# out, because its FF′ is 2π times what its flux implies.
FILES = {
    "EAST_g033068.02900": (0.025, 0.01),  # Its own flux and profiles disagree by up to 14%.
    "JET_g96100_0-53.0012.eqdsk_JET": (0.006, 0.02),  # 33 × 33
    "MAST_g014220.00200": (0.005, 0.01),
    "MAST_g029908.00221_MAST": (0.005, 0.01),
    "NSTX_g204202.00369": (0.003, 0.01),
    "g141397.04125": (0.003, 0.005),
    "g155327.03003": (0.003, 0.01),
    "g163303.02000": (0.003, 0.005),
    "g186610.02400": (0.003, 0.005),
    "g192185.02440": (0.01, 0.025),
    "g66832.02384": (0.01, 0.012),  # 33 × 65
}


@pytest.fixture(scope="module", params=FILES)
def real(request, data, make_machine):
    """A file, its machine of rings, its flux [z, r] turned to peak on the axis, and its limits."""
    with (data / "geqdsk" / request.param).open() as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        g = geqdsk.read(file)
    edge = g.rbdry + 1j * g.zbdry
    length = np.append(0, np.abs(np.diff(edge)).cumsum())
    edge = np.interp(np.linspace(0, length[-1], 100, endpoint=False), length, edge)
    rings = edge + 0.35 * (edge - edge.mean())
    r, z = np.maximum(rings.real, 0.3 * g.rbdry.min()), rings.imag
    grid = {"r_min": g.rleft, "r_max": g.rleft + g.rdim, "nr": g.nx, "nz": g.ny}
    grid |= {"z_min": g.zmid - g.zdim / 2, "z_max": g.zmid + g.zdim / 2}
    wall_r = np.clip(g.rlim, grid["r_min"], grid["r_max"])
    wall_z = np.clip(g.zlim, grid["z_min"], grid["z_max"])
    machine = make_machine(np.c_[wall_r, wall_z], np.c_[r, z], grid, size=0.01)
    return g, machine, np.sign(g.simagx - g.sibdry) * g.psi.T, FILES[request.param]


def ring_currents(g, machine, psi):
    """[ring, 3]: currents for the file's boundary flux, and for about 1 mT of B_Z and of B_R."""
    fine = np.linspace(0, 1, 200)
    r, z = np.meshgrid(
        g.rbdry.min() + np.ptp(g.rbdry) * fine, g.zbdry.min() + np.ptp(g.zbdry) * fine
    )
    inside = Path(np.c_[g.rbdry, g.zbdry]).contains_points(np.c_[r.ravel(), z.ravel()])
    core, r, z = 0.6 * (r[0, 1] - r[0, 0]), r.ravel()[inside], z.ravel()[inside]
    flux = RectBivariateSpline(machine.grid.z, machine.grid.r, psi)
    sign, levels = np.sign(g.simagx - g.sibdry), np.linspace(0, 1, g.pprime.size)
    psi_n = (sign * flux.ev(z, r) - g.simagx) / (g.sibdry - g.simagx)
    density = r * np.interp(psi_n, levels, g.pprime) + np.interp(psi_n, levels, g.ffprime) / MU0 / r
    edge_r, edge_z = g.rbdry, g.zbdry
    own = ring_flux(edge_r[:, None], edge_z[:, None], r, z, core) @ density
    wanted = flux.ev(edge_z, edge_r) - own * abs(g.cpasma) / density.sum()
    rings = np.array([(c.conductors[0].r, c.conductors[0].z) for c in machine.circuits])
    table = ring_flux(edge_r[:, None], edge_z[:, None], *rings.T)
    fluxes = np.c_[wanted, 5e-4 * edge_r**2, 1e-3 * edge_z * edge_r**2 / g.rmagx]
    return np.linalg.lstsq(table, fluxes, rcond=1e-4)[0]


def test_flux_and_q_are_reproduced(real):
    g, machine, psi, (flux_error, q_error) = real
    solver, currents = ForwardSolver(machine), ring_currents(g, machine, psi)

    def solve(trim):
        profiles = Profiles(g.pprime, g.ffprime)
        return solver.solve(currents @ [1, *trim], abs(g.cpasma), g.fpol[-1], profiles)

    trim = np.zeros(2)
    for _ in range(3):
        axis = np.array(solve(trim).axis)
        response = [(solve(trim - step).axis - axis) / -0.02 for step in 0.02 * np.eye(2)]
        trim += np.linalg.solve(np.transpose(response), (g.rmagx, g.zmagx) - axis)
    found = solve(trim)

    depth, inside = abs(g.simagx - g.sibdry), found.current_density != 0
    levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.95])
    q = np.abs(np.interp(levels, np.linspace(0, 1, g.qpsi.size), g.qpsi))
    assert np.abs(trim).max() < 1
    assert np.abs(found.psi - psi)[inside].max() < flux_error * depth
    assert found.q(levels) == pytest.approx(q, rel=q_error)


def test_the_axis_and_the_boundary_are_efits(real):
    g, machine, psi, _ = real
    chamber, psi = chamber_of(machine), np.ascontiguousarray(psi, np.float32)
    found = locate(psi, chamber, chamber.r_centre, chamber.z_centre)
    efit = np.sign(g.simagx - g.sibdry) * np.array([g.simagx, g.sibdry])
    assert found.axis[:2] == pytest.approx((g.rmagx, g.zmagx), abs=1e-3)
    assert (found.axis.psi, found.psi_edge) == pytest.approx(efit, abs=2e-4 * np.ptp(efit))
