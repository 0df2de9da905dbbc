from types import SimpleNamespace

import numpy as np
import pytest

from blindfit import Equilibria
from blindfit.formats.netcdf import write_results
from blindfit.machine.files import parse_machine
from blindfit.runtime.arrays import MU0


@pytest.fixture(scope="session")
def solovev():
    """ψ = 0.1 − c·[(R² − 1)²/4 + R²Z²/κ² + d·Z²], limited at R = 1.3, and its exact profiles."""
    coil = {"r": 2, "z": 0, "width": 0.1, "height": 0.1}
    described = {
        "name": "solovev",
        "flux_sign": -1,
        "grid": {"nr": 49, "nz": 65},
        "wall": {"r": [0.45, 1.3, 1.3, 0.45], "z": [-0.7, -0.7, 0.7, 0.7]},
        "plasma_current": {"max_current": 1e6},
        "toroidal_field": {"turns": 100, "max_current": 1e5},
        "circuits": [{"name": "PF", "max_current": 1e4, "conductors": [coil]}],
    }
    machine = parse_machine(described, "solovev")
    r, z, c, kappa, d, r_bt = machine.grid.r, machine.grid.z[:, None], 0.3, 2.0, 0.2, 1.5
    psi = 0.1 - c * ((r**2 - 1) ** 2 / 4 + (r * z / kappa) ** 2 + d * z**2)
    edge = 0.1 - c * (1.3**2 - 1) ** 2 / 4
    p_prime, ff_prime = 2 * c * (1 + kappa**-2) / MU0, 2 * c * d

    fine_r, fine_z = np.meshgrid(np.linspace(0.45, 1.3, 851), np.linspace(-0.7, 0.7, 1401))
    fine = 0.1 - c * ((fine_r**2 - 1) ** 2 / 4 + (fine_r * fine_z / kappa) ** 2 + d * fine_z**2)
    radius, height = fine_r[fine > edge], fine[fine > edge] - edge
    ip = np.sum(radius * p_prime + ff_prime / (MU0 * radius)) * 1e-6
    pressure = np.average(p_prime * height, weights=radius)
    field = 2 * r_bt / (radius.max() + radius.min())
    beta_n = 2e8 * MU0 * pressure * np.ptp(radius) / 2 / (field * ip)

    def write(path, ip_sign=1, bt_sign=1, times=(0.1,), names=("shot_7",), **details):
        ones = np.ones(len(times))
        details |= {"ip": ip_sign * ip * ones, "r_bt": bt_sign * r_bt * ones}
        # Frames before t = 0 hold a vacuum.
        maps = -np.array([psi if time >= 0 else 0.01 * r**2 + 0 * z for time in times])
        result = Equilibria(machine, np.array(times), maps, ones, beta_n * ones, 0 * ones, details)
        with write_results(path, list(names)) as writer:
            for position in range(len(names)):
                writer.add(position, result)
        return path

    exact = {"ip": ip, "beta_n": beta_n, "p_prime": p_prime, "ff_prime": ff_prime, "psi": psi}
    return SimpleNamespace(machine=machine, write=write, **exact)


@pytest.fixture(scope="session")
def audit():
    """A COCOS 1 G-file's current and q by its own flux and F, using nothing of blindfit's."""
    from contourpy import contour_generator
    from scipy.interpolate import RectBivariateSpline

    def measure(g, psi_n=(0.2, 0.5, 0.8, 0.95)):
        r, z = g.r_grid[:, 0], g.z_grid[0]
        spline = RectBivariateSpline(r, z, g.psi)

        def field_along(line):
            (r, z), step = (line[1:] + line[:-1]).T / 2, np.diff(line, axis=0)
            return (
                r,
                np.stack([spline.ev(r, z, dy=1), -spline.ev(r, z, dx=1)], 1) / r[:, None],
                step,
            )

        _, field, step = field_along(np.column_stack([g.rbdry, g.zbdry]))
        anticlockwise = np.sign(np.sum(g.rbdry[1:] * step[:, 1]))
        # φ points into the (R, Z) plane, so its positive circuit there is clockwise.
        current = -anticlockwise * np.sum(field * step) / MU0

        r, z = np.linspace(r[0], r[-1], 300), np.linspace(z[0], z[-1], 400)
        contours, steps, ratios = (
            contour_generator(r, z, spline(r, z).T),
            np.linspace(0, 1, g.nx),
            [],
        )
        for level in psi_n:
            lines = contours.lines(g.simagx + level * (g.sibdry - g.simagx))
            line = min(lines, key=lambda line: np.hypot(*(line.mean(0) - (g.rmagx, g.zmagx))))
            radius, field, step = field_along(line)
            turns = np.sum(np.hypot(*step.T) / (radius**2 * np.hypot(*field.T))) / (2 * np.pi)
            q = np.sign(current) * np.interp(level, steps, g.fpol) * turns
            ratios.append(np.interp(level, steps, g.qpsi) / q)
        return g.cpasma / current, np.array(ratios)

    return measure
