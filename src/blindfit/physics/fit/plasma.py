"""The plasma that the unknowns put on a flux map, and how its current responds to a change.

A change δψN of the flux surfaces moves current. Within the plasma δψN is smooth, so it is expanded
in ten polynomial modes, and one Poisson solve for each gives the flux of every such response.
"""

from typing import NamedTuple

import numpy as np

from blindfit.flux.cells import Cells
from blindfit.physics.fit.basis import profile_tables
from blindfit.physics.profiles import node_currents
from blindfit.runtime.arrays import MU0, Floats
from blindfit.runtime.compiled import fast_kernel

# The powers of R and Z in each mode.
POWERS = np.array([(i, degree - i) for degree in range(4) for i in range(degree + 1)])
MODES = len(POWERS)

# The columns of `respond`'s effects: the relative change of the current before it is scaled back
# to Ip, and the changes of the current's mean R, Z and ψN.
NET, MEAN_R, MEAN_Z, MEAN_PSI_N = range(4)


class Plasma(NamedTuple):
    """Profiles as `profile_tables` gives them, scaled to `ip`, and sums over the cross-section.

    The ellipse (`r`, `z`, `half_width`, `half_height`) has the cross-section's second moments.
    """

    p_prime: Floats
    ff_prime: Floats
    shares: Floats  # weights whose product with a profile is its volume average
    means: Floats  # of the current, indexed like the effects
    ip: float
    area: float
    r: float
    z: float
    half_width: float
    half_height: float


@fast_kernel
def fill(cells: Cells, values: Floats, ip: float, currents: Floats) -> Plasma:
    """Fill the map `currents` with the current `ip`, shaped by the unknowns' `values`."""
    area = r = z = rr = zz = 0.0
    for n in range(cells.node.size):
        part, radius, height = np.float64(cells.area[n]), cells.r[n], cells.z[n]
        area += part
        r, z = r + part * radius, z + part * height
        rr, zz = rr + part * radius * radius, zz + part * height * height
    r, z = r / area, z / area
    p_prime, ff_prime = profile_tables(values, r)
    scale = ip / node_currents(cells, p_prime[0], ff_prime[0], currents)
    knots = p_prime.shape[1]
    for row in range(p_prime.shape[0]):
        for knot in range(knots):
            p_prime[row, knot] *= scale
            ff_prime[row, knot] *= scale

    flat, shares = currents.reshape(-1), np.zeros(knots)
    present = np.empty(cells.node.size, np.float32)
    for n in range(cells.node.size):
        present[n] = flat[cells.node[n]] = flat[cells.node[n]] * scale
        position = cells.psi_n[n] * (knots - 1)
        knot, volume = min(int(position), knots - 2), cells.r[n] * cells.area[n] / (r * area)
        shares[knot] += (1 + knot - position) * volume
        shares[knot + 1] += (position - knot) * volume
    means = _moments(cells, present, ip)
    half_width, half_height = 2 * np.sqrt(rr / area - r * r), 2 * np.sqrt(zz / area - z * z)
    return Plasma(p_prime, ff_prime, shares, means, ip, area, r, z, half_width, half_height)


@fast_kernel
def respond(cells: Cells, plasma: Plasma, currents: Floats) -> Floats:
    """Fill `currents` with the change, at constant Ip, for each profile unknown and then each mode.

    Returns their effects, [change, effect].
    """
    p_prime, ff_prime = plasma.p_prime, plasma.ff_prime
    count, knots, profiles = cells.node.size, p_prime.shape[1], p_prime.shape[0] - 1
    changes = np.empty((profiles + MODES, count), np.float32)
    present, slope = np.empty(count, np.float32), np.empty(count, np.float32)
    for n in range(count):
        position = cells.psi_n[n] * (knots - 1)
        knot, area = min(int(position), knots - 2), cells.area[n]
        by_p, by_ff = cells.r[n], 1 / (MU0 * cells.r[n])
        for k in range(profiles + 1):
            inner = by_p * p_prime[k, knot] + by_ff * ff_prime[k, knot]
            rise = by_p * p_prime[k, knot + 1] + by_ff * ff_prime[k, knot + 1] - inner
            density = inner + (position - knot) * rise
            if k:
                changes[k - 1, n] = density * area
            else:
                present[n] = density * area
                inside = rise * (knots - 1) * area if cells.psi_n[n] < 1 else 0.0
                slope[n] = inside + density * cells.area_slope[n]

    effects = np.zeros((profiles + MODES, 4))
    modes = np.ones((MODES, count), np.float32)
    for mode in range(MODES):
        # Each mode but the first is one of the degree before, times R or Z.
        by_r = POWERS[mode, 1] == 0
        parent = modes[max(mode - POWERS[mode, 0] - POWERS[mode, 1] - by_r, 0)]
        place, shape, change = cells.r if by_r else cells.z, modes[mode], changes[profiles + mode]
        centre = np.float32(plasma.r if by_r else plasma.z)
        scale = np.float32(1 / (plasma.half_width if by_r else plasma.half_height))
        for n in range(count if mode else 0):
            shape[n] = parent[n] * (place[n] - centre) * scale
        relabelled = np.float32(0)
        for n in range(count):
            change[n] = slope[n] * shape[n]
            relabelled += present[n] * shape[n]
        effects[profiles + mode, MEAN_PSI_N] = relabelled / plasma.ip

    for k in range(profiles + MODES):
        moments = _moments(cells, changes[k], plasma.ip)
        effects[k, NET] = moments[NET]
        for effect in range(MEAN_R, MEAN_PSI_N + 1):
            effects[k, effect] += moments[effect] - moments[NET] * plasma.means[effect]
        flat, change, excess = currents[k].reshape(-1), changes[k], np.float32(moments[NET])
        for node in range(flat.size):
            flat[node] = 0
        for n in range(count):
            flat[cells.node[n]] = change[n] - excess * present[n]
    return effects


@fast_kernel
def _moments(cells: Cells, currents: Floats, ip: float) -> Floats:
    net = by_r = by_z = by_psi_n = np.float32(0)
    for n in range(currents.size):
        net += currents[n]
        by_r += currents[n] * cells.r[n]
        by_z += currents[n] * cells.z[n]
        by_psi_n += currents[n] * cells.psi_n[n]
    moments = np.empty(4)
    moments[NET], moments[MEAN_R] = net / ip, by_r / ip
    moments[MEAN_Z], moments[MEAN_PSI_N] = by_z / ip, by_psi_n / ip
    return moments
