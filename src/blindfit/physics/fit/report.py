"""What a fitted frame gives: q95, βN, profiles, and error bars from the posterior covariance."""

from typing import NamedTuple

import numpy as np

from blindfit.equilibria import Status
from blindfit.flux.geometry import VERTICES
from blindfit.flux.surfaces import q_over_f, trace_surfaces
from blindfit.physics import profiles
from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.basis import PSI_N
from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.model import Guess, Model
from blindfit.physics.fit.newton import Solution
from blindfit.physics.fit.sequence import POOR_LOSS
from blindfit.runtime.arrays import Floats

# The relative error of a frame that has no posterior.
_UNKNOWN = 0.5
# Calibrated on the DIII-D survey and on simulated shots: the share of the posterior's spread that
# a q95 of 4 shows, the relative error of βN that the profiles leave, and the weight of `_rivalry`.
_Q95_SHARE, _BETA_FLOOR, _RIVALRY_WEIGHT = 0.76, 0.03, 1.5
_LEVELS, _RAYS = np.array([0.93, 0.97, 1.0]), 64


class Essentials(NamedTuple):
    q95: float
    beta_n: float
    pressure: Floats
    p_prime: Floats
    f: Floats
    ff_prime: Floats


def status_of(frame: Frame, found: Guess | None) -> Status:
    if Status.NO_PLASMA in frame.status:
        return frame.status
    if not isinstance(found, Solution):
        return frame.status | Status.NOT_CONVERGED
    return frame.status | Status.POOR_FIT if found.loss >= POOR_LOSS else frame.status


def essentials(model: Model, frame: Frame, found: Guess) -> Essentials | None:
    if (filled := model.plasma(frame, found)) is None:
        return None
    psi, topology, lattice = found.psi, found.topology, model.setting.chamber.lattice
    _, plasma = filled
    p_prime, ff_prime = plasma.p_prime[0], plasma.ff_prime[0]
    pressure = profiles.from_edge(p_prime, topology)
    f = profiles.f_profile(ff_prime, topology, frame.r_bt)
    major, minor = profiles.radii(psi, lattice, topology)
    mean = float(plasma.shares @ pressure)
    beta_n = profiles.normalised_beta(mean, minor, frame.r_bt / major, plasma.ip)
    q95 = profiles.q95(psi, lattice, topology, f)
    return Essentials(q95, beta_n, pressure, p_prime, f, ff_prime)


def full_report(model: Model, frame: Frame, found: Guess | None) -> dict[str, Floats | float]:
    """Entries of `VARIABLES`. Call this straight after the frame's fit, while its maps stand."""
    unknowns = found.unknowns if found else np.zeros(model.count)
    psi = found.psi if found else model.vacuum(frame, unknowns)
    report: dict[str, Floats | float] = {
        "psi": psi,
        "psi_std": _UNKNOWN * (found.depth if found else float(psi.std())),
        "coil_currents": model.coefficients(frame, unknowns)[at.COILS :],
    }
    if found is None or (known := essentials(model, frame, found)) is None:
        return report
    lattice = model.setting.chamber.lattice
    report |= known._asdict() | {"q": known.f * q_over_f(psi, lattice, found.topology, PSI_N, 48)}
    q95_error = beta_error = _UNKNOWN
    if isinstance(found, Solution):
        # The last column is the step to force balance, which is not in doubt.
        root = np.pad(found.root[at.PROFILE :, at.PROFILE :], ((0, 1), (0, 0)))
        flux = model.flux_of(root.T)
        report["psi_std"] = np.sqrt(np.einsum("kzr,kzr->zr", flux, flux))
        report["boundary_std"], q95_error = _edge_errors(model, found, root, known.q95)
        beta = found.pressure_change[at.PROFILE :] @ root
        beta -= model.scale[at.IP] * root[at.IP - at.PROFILE]
        beta_error = float(np.hypot(np.linalg.norm(beta), _BETA_FLOOR))
        report["misfit"] = np.nan if Status.NO_THOMSON in frame.status else found.misfit
    report["q95_std"], report["beta_n_std"] = known.q95 * q95_error, abs(known.beta_n) * beta_error
    return report


def _edge_errors(model: Model, found: Guess, root: Floats, q95: float) -> tuple[Floats, float]:
    """The boundary's standard deviation (m) at each vertex, and q95's relative one."""
    lattice, rivalry = model.setting.chamber.lattice, _rivalry(model, found, root)
    surfaces = trace_surfaces(found.psi, lattice, found.topology, _LEVELS, _RAYS)
    local = model.linearise(found, surfaces.r.ravel(), surfaces.z.ravel())
    inner, outer, edge = (local.change[:, at.PROFILE :] @ root).reshape(3, _RAYS, -1)

    # q/F is the derivative by ψ of ∫dA/R, which loses weight·δψN/R where a surface moves in.
    weights, apart = surfaces.weight[:2] / surfaces.r[:2], _LEVELS[1] - _LEVELS[0]
    totals = weights.sum(axis=1)
    change = (weights[0] @ inner - weights[1] @ outer) / (apart * totals.mean())
    change -= local.depth_change[at.PROFILE :] @ root
    shear = np.log(totals[1] / totals[0]) / apart
    # The stable range of li, and with it the doubt in the shape, widens with q.
    share = _Q95_SHARE * np.sqrt(np.clip(q95 / 4, 0.7, 2.0))
    q95_error = float(np.hypot(share * np.linalg.norm(change), shear * rivalry))

    # At an X-point the gradient and the change of ψN both vanish, so its neighbours stand in.
    gradient = np.maximum(surfaces.gradient[2], 0.03 * surfaces.gradient[2].max()) / found.depth
    shift = np.hypot(np.linalg.norm(edge, axis=1), rivalry) / gradient
    shift[0] = 0.5 * (shift[1] + shift[-1])
    rays = np.arange(VERTICES) * (_RAYS / VERTICES)
    return np.interp(rays, np.arange(_RAYS + 1), np.append(shift, shift[0])), q95_error


def _rivalry(model: Model, found: Guess, root: Floats) -> float:
    """The doubt in the boundary's ψN from a second point that might bound the plasma instead.

    A double null is a crease: the plasma shrinks whichever way it moves, so slopes miss this.
    """
    first, second = sorted(found.topology[1:4], key=lambda point: -point.psi)[:2]
    if np.isnan(second.r):
        return 0.0
    local = model.linearise(found, np.array([first.r, second.r]), np.array([first.z, second.z]))
    spread = np.linalg.norm((local.change[1] - local.change[0])[at.PROFILE :] @ root) + 1e-9
    return float(_RIVALRY_WEIGHT * spread * np.exp((second.psi - first.psi) / found.depth / spread))
