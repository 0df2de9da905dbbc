"""What every reconstructor returns."""

from dataclasses import dataclass, field
from enum import IntFlag
from typing import NamedTuple

from blindfit.machine import Machine
from blindfit.runtime.arrays import Floats, Ints


class Status(IntFlag):
    """Why a frame is not to be trusted. Zero means that nothing is known against it."""

    OK = 0
    NOT_CONVERGED = 1
    NO_THOMSON = 2
    POOR_FIT = 4
    NO_PLASMA = 8
    MISSING_INPUT = 16
    UNFAMILIAR = 32


@dataclass(frozen=True)
class Equilibria:
    """One shot's reconstruction, with frames along the first axis.

    `psi` is [time, z, r] in Wb/rad on the machine's grid, signed as the machine stores it (see
    `Machine`). `details` holds whichever other entries of `VARIABLES` the reconstructor knows.
    """

    machine: Machine
    time: Floats
    psi: Floats
    q95: Floats
    beta_n: Floats
    status: Ints
    details: dict[str, Floats] = field(default_factory=dict)


class Variable(NamedTuple):
    dims: tuple[str, ...]
    units: str
    long_name: str


def _per_frame(units: str, long_name: str, *dims: str) -> Variable:
    return Variable(("time", *dims), units, long_name)


# Profiles lie on PROFILE_POINTS equal steps of normalised flux, from the axis to the boundary.
PROFILE_POINTS = 33

# Fluxes are signed like `psi`. Profiles are those of a positive plasma current and field, so
# their derivatives are with respect to the ψ that peaks on the axis.
VARIABLES = {
    "psi": _per_frame("Wb/rad", "poloidal flux", "z", "r"),
    "q95": _per_frame("1", "safety factor at 95% of the flux"),
    "beta_n": _per_frame("% m T/MA", "normalised beta"),
    "status": _per_frame("1", "why the frame is not to be trusted"),
    "psi_std": _per_frame("Wb/rad", "standard deviation of psi", "z", "r"),
    "q95_std": _per_frame("1", "standard deviation of q95"),
    "beta_n_std": _per_frame("% m T/MA", "standard deviation of beta_n"),
    "ip": _per_frame("A", "plasma current, with its measured sign"),
    "r_bt": _per_frame("T m", "vacuum R times toroidal field, with its measured sign"),
    "psi_axis": _per_frame("Wb/rad", "flux on the magnetic axis"),
    "psi_boundary": _per_frame("Wb/rad", "flux on the boundary"),
    "r_axis": _per_frame("m", "major radius of the magnetic axis"),
    "z_axis": _per_frame("m", "height of the magnetic axis"),
    "r_xpoint": _per_frame("m", "major radius of the lower and upper X-point", "xpoint"),
    "z_xpoint": _per_frame("m", "height of the lower and upper X-point", "xpoint"),
    "diverted": _per_frame("1", "1 where an X-point bounds the plasma, 0 where the wall does"),
    "r_boundary": _per_frame("m", "major radius of the boundary", "vertex"),
    "z_boundary": _per_frame("m", "height of the boundary", "vertex"),
    "boundary_std": _per_frame("m", "standard deviation of the boundary's position", "vertex"),
    "kappa": _per_frame("1", "elongation"),
    "tri_top": _per_frame("1", "upper triangularity"),
    "tri_bot": _per_frame("1", "lower triangularity"),
    "volume": _per_frame("m3", "plasma volume"),
    "li": _per_frame("1", "internal inductance, <Bp^2> over the boundary's mean Bp squared"),
    "q": _per_frame("1", "safety factor", "psi_n"),
    "pressure": _per_frame("Pa", "total pressure", "psi_n"),
    "p_prime": _per_frame("Pa rad/Wb", "dp/dpsi", "psi_n"),
    "f": _per_frame("T m", "R times toroidal field", "psi_n"),
    "ff_prime": _per_frame("T2 m2 rad/Wb", "F dF/dpsi", "psi_n"),
    "coil_currents": _per_frame("A", "fitted circuit currents, for a positive Ip", "circuit"),
    "misfit": _per_frame("1", "root-mean-square Thomson residual, in standard deviations"),
}
