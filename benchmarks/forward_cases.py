"""Varied forward problems that are known to have a solution.

Each is made backwards: a shape and profiles are drawn, and a shape controller finds circuit
currents that hold such a plasma. The controller shares no iteration with the forward solver.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from blindfit.flux.cells import plasma_cells
from blindfit.flux.spline import bicubic
from blindfit.flux.topology import chamber_of, locate
from blindfit.machine.greens import circuit_flux
from blindfit.physics.poisson import plasma_flux, poisson_of
from blindfit.runtime.arrays import MU0

KINDS = ("lower null", "upper null", "double null", "limited")
PSI_N = np.linspace(0, 1, 129)

# Uniform ranges. `gap` is from the inner wall, `outer` the boundary's largest R, `tip` an X-point's
# distance from the plasma's centre, and `kappa` the elongation of a half that has no X-point.
RANGES = {
    "diii-d": {
        "ip": (0.5e6, 1.6e6),
        "gap": (0.04, 0.14),
        "outer": (2.14, 2.29),
        "z": (-0.08, 0.08),
        "tip": (0.95, 1.12),
        "kappa": (1.15, 1.65),
        "delta": (0.15, 0.65),
    },
    "mast": {
        "ip": (0.4e6, 1.0e6),
        "gap": (0.04, 0.12),
        "outer": (1.25, 1.42),
        "z": (-0.12, 0.12),
        "tip": (1.0, 1.2),
        "kappa": (1.45, 1.8),
        "delta": (0.25, 0.5),
    },
}
# p′ and FF′ go as (1 − ψN^m)^n. `share` is the part of Ip that p′ carries, roughly βp.
PROFILE_RANGES = {"m": (1.0, 2.5), "n": (1.0, 2.0), "share": (0.1, 0.9)}


class Case(NamedTuple):
    machine: str
    kind: str
    currents: np.ndarray
    ip: float
    pressure: float
    m: float
    n: float
    psi: np.ndarray  # The equilibrium that it was made from,
    plasma: np.ndarray  # and the nodes inside its boundary.
    depth: float  # ψ between its axis and its boundary.

    @property
    def shape(self):
        return (1 - PSI_N**self.m) ** self.n


def draw_cases(machines, count, seed):
    """`count` cases, taking machines and kinds in turn, and why other draws were dropped."""
    random, cases, dropped = np.random.default_rng(seed), [], Counter()
    while len(cases) < count:
        turn, which = divmod(len(cases), len(machines))
        ranges = RANGES[machines[which].name] | PROFILE_RANGES
        drawn = {name: random.uniform(*limits) for name, limits in ranges.items()}
        case = _held(machines[which], KINDS[turn % len(KINDS)], drawn)
        if isinstance(case, str):
            dropped[case] += 1
        else:
            cases.append(case)
    return cases, dropped


def _outline(machine, kind, drawn):
    """Points that are to share the boundary's flux, and the X-points among them."""
    wall = chamber_of(machine)
    inner = wall.wall_r[np.abs(wall.wall_z) < 0.5].min() + drawn["gap"] * (kind != "limited")
    centre, minor = (drawn["outer"] + inner) / 2, (drawn["outer"] - inner) / 2
    angle = np.radians(np.arange(0, 360, 15))
    side = np.sign(np.sin(angle).round(6))
    nulls = dict(zip(KINDS, ([-1], [1], [-1, 1], []), strict=True))[kind]
    diverted = np.isin(side, nulls)
    delta = drawn["delta"] * np.where(diverted, 1.0, 0.5)
    height = np.where(diverted, drawn["tip"] / 1.1, drawn["kappa"] * minor)
    r = centre + minor * np.cos(angle + np.arcsin(delta) * np.sin(angle))
    z = drawn["z"] + height * np.sin(angle)
    smooth = ~diverted | (np.abs(np.sin(angle)) < 0.8)
    tips = [(centre - drawn["delta"] * minor, drawn["z"] + s * drawn["tip"]) for s in nulls]
    return [*zip(r[smooth], z[smooth], strict=True)], tips, centre, minor


def _held(machine, kind, drawn):
    """The case, or the reason for dropping it."""
    chamber, grid, ip = chamber_of(machine), machine.grid, drawn["ip"]
    points, tips, centre, minor = _outline(machine, kind, drawn)

    def errors(psi):
        here = np.array([bicubic(psi, chamber.lattice, *point)[:3] for point in points + tips])
        weight = np.repeat([1.0, 3.0], [len(points), len(tips)])
        flux = weight * (here[:, 0] - np.average(here[:, 0], weights=weight**2))
        return np.append(flux, 3 * minor * here[len(points) :, 1:])

    limit = np.array([circuit.max_current for circuit in machine.circuits])
    tables = (circuit_flux(machine) * limit[:, None, None]).astype(np.float32)
    response = np.array([errors(table) for table in tables]).T
    cost = (0.01 * MU0 * ip * centre) ** 2 * np.eye(limit.size)
    gain = -np.linalg.solve(response.T @ response + cost, response.T)

    shape = (1 - PSI_N ** drawn["m"]) ** drawn["n"]
    rho = np.hypot(grid.r - centre, (grid.z[:, None] - drawn["z"]) / 1.5) / minor
    nodes = np.maximum(1 - rho**2, 0).astype(np.float32)
    nodes *= ip / nodes.sum()
    own, new = np.zeros((2, 1, *nodes.shape), np.float32)
    plasma_flux(poisson_of(grid), nodes[None], own)
    for _ in range(300):
        shares = gain @ errors(own[0])
        psi = own[0] + np.tensordot(shares.astype(np.float32), tables, 1)
        topology = locate(psi, chamber, centre, drawn["z"])
        depth = topology.axis.psi - topology.psi_edge
        if np.isnan(depth):
            return "no closed surfaces"
        cells = plasma_cells(psi, chamber.lattice, topology)
        weight = np.interp(cells.psi_n, PSI_N, shape) * cells.area
        p_prime = drawn["share"] * ip / (weight @ cells.r)
        rest = (1 - drawn["share"]) * ip / (weight @ (1 / cells.r))
        nodes[:] = 0
        nodes.flat[cells.node] = weight * (p_prime * cells.r + rest / cells.r)
        plasma_flux(poisson_of(grid), nodes[None], new)
        if np.ptp(new - own) < 1e-5 * np.ptp(own):
            break
        own += 0.8 * (new - own)
    else:
        return "the controller did not settle"
    if np.abs(shares).max() > 1:
        return "a current over its circuit's limit"
    if (topology.wall.psi == topology.psi_edge) != (kind == "limited"):
        return "not of the kind that was drawn"
    pressure = p_prime * depth * np.trapezoid(shape, PSI_N)
    inside = (nodes != 0) & (psi > topology.psi_edge)
    profile = pressure, drawn["m"], drawn["n"]
    return Case(machine.name, kind, shares * limit, ip, *profile, psi, inside, depth)
