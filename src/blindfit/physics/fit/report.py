"""What a fitted frame gives: q95, βN, profiles, and error bars from the posterior covariance."""

import numpy as np

from blindfit.equilibria import Status
from blindfit.flux.geometry import VERTICES
from blindfit.flux.surfaces import q_over_f, trace_surfaces
from blindfit.physics import profiles
from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.basis import PSI_N
from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.newton import Guess, Newton, Solution
from blindfit.physics.fit.sequence import POOR_LOSS
from blindfit.runtime.arrays import Floats

Report = dict[str, Floats | float]

# The relative error of a frame that has no posterior.
UNKNOWN = 0.5
# Calibrated on the DIII-D survey and on simulated shots: the share of the posterior's spread that
# q95 = 4 shows, the relative error of βN that the profile family leaves, and the weight of `_rivalry`.
_Q95_SHARE, _BETA_FLOOR, _RIVALRY_WEIGHT = 0.76, 0.03, 1.5
_LEVELS, _RAYS = np.array([0.93, 0.97, 1.0]), 64


def status_of(frame: Frame, found: Guess | None) -> Status:
    if Status.NO_PLASMA in frame.status:
        return frame.status
    if not isinstance(found, Solution):
        return frame.status | Status.NOT_CONVERGED
    return frame.status | Status.POOR_FIT if found.loss >= POOR_LOSS else frame.status


def essentials(newton: Newton, frame: Frame, found: Guess) -> Report:
    """The profiles, q95 and βN."""
    psi, topology, lattice = found.psi, found.topology, newton.setting.chamber.lattice
    _, plasma = newton.plasma(frame, found)
    p_prime, ff_prime = plasma.p_prime[0], plasma.ff_prime[0]
    pressure = profiles.from_edge(p_prime, topology)
    f = profiles.f_profile(ff_prime, topology, frame.r_bt)
    major, minor = profiles.radii(psi, lattice, topology)
    mean = float(plasma.shares @ pressure)
    return {
        "q95": profiles.q95(psi, lattice, topology, f),
        "beta_n": profiles.normalised_beta(mean, minor, frame.r_bt / major, plasma.ip),
        "pressure": pressure,
        "p_prime": p_prime,
        "f": f,
        "ff_prime": ff_prime,
    }


def full_report(newton: Newton, frame: Frame, found: Guess | None) -> Report:
    """Call this straight after the frame's fit, while `newton` holds its maps."""
    newton.load(frame)
    unknowns = found.unknowns if found else np.zeros(newton.count)
    report: Report = {"coil_currents": newton.coefficients(unknowns)[at.COILS :]}
    if found is None:
        psi = newton.vacuum(unknowns)
        return report | {"psi": psi, "psi_std": np.full_like(psi, UNKNOWN * psi.std())}
    psi, topology, lattice = found.psi, found.topology, newton.setting.chamber.lattice
    report |= essentials(newton, frame, found)
    report |= {"psi": psi, "q": report["f"] * q_over_f(psi, lattice, topology, PSI_N, 48)}
    q95_error = beta_error = UNKNOWN
    if isinstance(found, Solution):
        spreads, q95_error, beta_error = _spreads(newton, found, float(report["q95"]))
        report |= spreads
        report["misfit"] = np.nan if Status.NO_THOMSON in frame.status else found.misfit
    else:
        report["psi_std"] = np.full_like(psi, UNKNOWN * (topology.axis.psi - topology.psi_edge))
    return report | {
        "q95_std": report["q95"] * q95_error,
        "beta_n_std": abs(report["beta_n"]) * beta_error,
    }


def _spreads(newton: Newton, found: Solution, q: float) -> tuple[Report, float, float]:
    """The flux's and the boundary's standard deviations, and q95's and βN's relative ones."""
    mapped = slice(at.PROFILE, -1)
    covariance = found.covariance[at.PROFILE :, at.PROFILE :]
    root = np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance)))
    directions = (root.T * newton.scale[mapped]).astype(np.float32)
    flux = directions @ newton.maps[:-1].reshape(len(root), -1)
    psi_std = np.sqrt(np.einsum("kn,kn->n", flux, flux)).reshape(found.psi.shape)

    lattice, topology = newton.setting.chamber.lattice, found.topology
    surfaces = trace_surfaces(found.psi, lattice, topology, _LEVELS, _RAYS)
    local = newton.linearise(found, surfaces.r.ravel(), surfaces.z.ravel())
    inner, outer, edge = (local.change[:, mapped] @ root).reshape(3, _RAYS, -1)
    # q/F is the derivative by ψ of ∫dA/R, which loses weight·δψN/R where a surface moves in.
    weights = surfaces.weight[:2] / surfaces.r[:2]
    q95 = (weights[0] @ inner - weights[1] @ outer) / (_LEVELS[1] - _LEVELS[0])
    q95 = q95 / weights.sum(axis=1).mean() - local.depth_change[mapped] @ root
    rivalry = _rivalry(newton, found, root)
    shear = np.log(weights[1].sum() / weights[0].sum()) / (_LEVELS[1] - _LEVELS[0])
    # The stable range of li, and with it the doubt in the shape, widens with q.
    share = _Q95_SHARE * np.sqrt(np.clip(q / 4, 0.7, 2.0))
    q95_error = np.hypot(share * np.linalg.norm(q95), shear * rivalry)
    beta = found.pressure_change[mapped] @ root - newton.scale[at.IP] * root[at.IP - at.PROFILE]

    # At an X-point the gradient and the change of ψN both vanish, so its neighbours stand in.
    gradient = surfaces.gradient[2] / (topology.axis.psi - topology.psi_edge)
    shift = np.hypot(np.linalg.norm(edge, axis=1), rivalry) / np.maximum(
        gradient, 0.03 * gradient.max()
    )
    shift[0] = 0.5 * (shift[1] + shift[-1])
    rays = np.arange(VERTICES) * (_RAYS / VERTICES)
    boundary_std = np.interp(rays, np.arange(_RAYS + 1), np.append(shift, shift[0]))
    return (
        {"psi_std": psi_std, "boundary_std": boundary_std},
        float(q95_error),
        float(np.sqrt(beta @ beta + _BETA_FLOOR**2)),
    )


def _rivalry(newton: Newton, found: Solution, root: Floats) -> float:
    """The doubt in the boundary's ψN from a second point that might bound the plasma instead.

    A double null is a crease: the plasma shrinks whichever way it moves, so slopes miss this.
    """
    first, second = sorted(found.topology[1:4], key=lambda point: -point.psi)[:2]
    if np.isnan(second.r):
        return 0.0
    local = newton.linearise(found, np.array([first.r, second.r]), np.array([first.z, second.z]))
    spread = np.linalg.norm((local.change[1] - local.change[0])[at.PROFILE : -1] @ root)
    return float(_RIVALRY_WEIGHT * spread * np.exp((local.psi_n[0] - local.psi_n[1]) / spread))
