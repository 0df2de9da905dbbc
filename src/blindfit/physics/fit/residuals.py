"""The rows of a frame's least-squares problem, each in standard deviations.

A row has a column for every unknown, then one for each response mode, and last the residual. That
includes the effect of the step from the present map to the flux of its currents, which is always
taken in full, so it is handled as one more map whose coefficient is 1.
"""

from typing import NamedTuple

import numpy as np

from blindfit.flux.spline import Lattice, bicubic, sample_maps
from blindfit.flux.topology import Topology
from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.plasma import MEAN_PSI_N, MEAN_R, MEAN_Z, MODES, NET, Plasma
from blindfit.physics.fit.priors import Errors
from blindfit.physics.fit.thomson import Reading
from blindfit.physics.profiles import from_edge
from blindfit.runtime.arrays import MU0, Floats
from blindfit.runtime.compiled import fast_kernel

# Rival boundary points within this share of the flux all count, or a double null would flicker.
_RIVALRY = 0.004
# Te(ψN) is a Bernstein polynomial out to this ψN.
_TE_RANGE = 1.2
_LEAST_ON_AXIS = 0.3
PLASMA_ROWS = 5


class Linearised(NamedTuple):
    """ψN at some points, its gradient, and its derivatives [point, column]."""

    psi_n: Floats
    by_r: Floats
    by_z: Floats
    change: Floats
    axis_change: Floats  # [column]: of ψ_axis, over ψ_axis − ψ_edge
    depth_change: Floats  # [column]: of ln(ψ_axis − ψ_edge)


@fast_kernel
def linearise(
    psi: Floats,
    lattice: Lattice,
    topology: Topology,
    maps: Floats,
    scale: Floats,
    r: Floats,
    z: Floats,
) -> Linearised:
    """`maps` times `scale` are the flux that the columns from PROFILE on add."""
    depth, columns = topology.axis.psi - topology.psi_edge, scale.size
    key_r, key_z, weights, total = np.zeros(4), np.zeros(4), np.zeros(4), 0.0
    for n, point in enumerate((topology.axis, topology.lower, topology.upper, topology.wall)):
        if point.psi > -np.inf:
            key_r[n], key_z[n] = point.r, point.z
            weights[n] = np.exp((point.psi - topology.psi_edge) / (_RIVALRY * depth)) if n else 0.0
            total += weights[n]
    keys, here = sample_maps(maps, lattice, key_r, key_z), sample_maps(maps, lattice, r, z)
    on_axis, deepening = keys[0], np.empty(maps.shape[0])
    found = Linearised(
        np.empty(r.size),
        np.empty(r.size),
        np.empty(r.size),
        np.zeros((r.size, columns)),
        np.zeros(columns),
        np.zeros(columns),
    )
    for k in range(maps.shape[0]):
        edge = (weights[1] * keys[1, k] + weights[2] * keys[2, k] + weights[3] * keys[3, k]) / total
        deepening[k] = on_axis[k] - edge
        found.axis_change[at.PROFILE + k] = on_axis[k] * scale[at.PROFILE + k] / depth
        found.depth_change[at.PROFILE + k] = deepening[k] * scale[at.PROFILE + k] / depth
    for n in range(r.size):
        flux = bicubic(psi, lattice, r[n], z[n])
        level = found.psi_n[n] = (topology.axis.psi - flux[0]) / depth
        found.by_r[n], found.by_z[n] = -flux[1] / depth, -flux[2] / depth
        row, factor = found.change[n, at.PROFILE :], scale[at.PROFILE :]
        for k in range(maps.shape[0]):
            row[k] = (on_axis[k] - level * deepening[k] - here[n, k]) * factor[k] / depth
    return found


@fast_kernel
def _add(row: Floats, factor: float, other: Floats) -> None:
    for column in range(row.size):
        row[column] += factor * other[column]


@fast_kernel
def _weigh(row: Floats, residual: float, sigma: float, knee: float) -> float:
    """Finish a row with a loss that turns linear `knee` deviations out, and return that loss."""
    row[-1] += residual
    root = np.sqrt(1 + (residual / (sigma * knee)) ** 2)
    for column in range(row.size):
        row[column] /= sigma * np.sqrt(root)
    return float(2 * knee * knee * (root - 1))


@fast_kernel
def thomson_rows(
    reading: Reading,
    local: Linearised,
    values: Floats,
    spread: Floats,
    size: float,
    errors: Errors,
    rows: Floats,
) -> tuple[float, float, float]:
    """One row for each point of the reading, then Te's smoothness. `local` starts with its points.

    Returns the loss of the marks, the loss of Te, and the root-mean-square residual.
    """
    points, marks = reading.r.size, reading.marks
    samples, offset = 0, 0.0
    basis, slopes, misses = np.zeros((points, at.TE_TERMS)), np.zeros(points), np.zeros(points)
    for n in range(marks, points):
        if reading.in_core[n]:
            miss, slopes[n] = _bernstein(local.psi_n[n], values, basis[n])
            miss += values[at.TILT] * reading.lever[n] + values[at.GAIN] * (reading.chord[n] > 0)
            misses[n] = miss - reading.value[n]
            samples, offset = samples + 1, offset + misses[n]
    # Neighbouring channels share their errors, so a dense chord counts as thirty channels.
    crowding = max(1.0, samples / 30)
    wander = np.hypot(errors.mark_noise, errors.drift * reading.age) * size

    mark_loss = te_loss = squares = 0.0
    for n in range(points):
        row, level = rows[n], local.psi_n[n]
        gradient = np.hypot(local.by_r[n], local.by_z[n])
        along = local.by_r[n] * reading.to_r[n] + local.by_z[n] * reading.to_z[n]
        shift = at.CHORD + min(reading.chord[n], at.CHORDS - 1)
        _add(row, 1.0, local.change[n])
        row[shift] = along * size * spread[shift]
        if n < marks:
            sigma = max(gradient, 0.4 / size) * np.hypot(reading.value[n], wander)
            row[at.MARK] = -sigma * spread[at.MARK]
            miss = level - 1 - sigma * values[at.MARK]
            mark_loss += _weigh(row, miss, sigma, 2.0)
            squares += (miss / sigma) ** 2
            continue
        gain = 0.0
        if reading.in_core[n]:
            sigma = np.hypot(errors.te_noise, slopes[n] * gradient * wander)
            excess = ((misses[n] - offset / samples) / sigma) ** 2
            te_loss += 4 * np.log1p(excess / 4) / crowding
            squares += min(excess, 25.0)
            weight = 1 / (sigma * np.sqrt(crowding * (1 + excess / 4)))
            gain = weight * slopes[n]
        for column in range(row.size):
            row[column] *= gain
        if reading.in_core[n]:
            _add(row[: at.TE_TERMS], weight, basis[n])
            row[at.TILT] = weight * reading.lever[n] * spread[at.TILT]
            row[at.GAIN] = weight * (reading.chord[n] > 0) * spread[at.GAIN]
            row[-1] += weight * misses[n]

    for k in range(at.TE_TERMS - 2):
        row = rows[points + k]
        row[k], row[k + 1], row[k + 2] = 1.0, -2.0, 1.0
        row[-1] = values[k] - 2 * values[k + 1] + values[k + 2]
    return mark_loss, te_loss, np.sqrt(squares / (marks + samples))


@fast_kernel
def _bernstein(psi_n: float, coefficients: Floats, basis: Floats) -> tuple[float, float]:
    """Fill in the Te basis at one ψN, and return the polynomial and its slope."""
    t, slope, value = min(max(psi_n / _TE_RANGE, 0.0), 1.0), 0.0, 0.0
    basis[0] = 1.0
    for degree in range(1, at.TE_TERMS):
        slope = 0.0
        for k in range(degree - 1, -1, -1):
            slope += degree * basis[k] * (coefficients[k + 1] - coefficients[k])
            basis[k + 1] += t * basis[k]
            basis[k] *= 1 - t
    for k in range(at.TE_TERMS):
        value += basis[k] * coefficients[k]
    return value, slope / _TE_RANGE


@fast_kernel
def electron_pressure(reading: Reading, psi_n: Floats, shares: Floats) -> tuple[float, float]:
    """⟨pe⟩ (Pa), and the volume's mean distance in ψN from a channel. NaN with too few channels.

    Channels are averaged on each surface as multiples of a typical profile, which bridges gaps.
    """
    knots = shares.size
    measured, typical, count = np.zeros(knots), np.zeros(knots), 0
    for n in range(reading.marks, reading.r.size):
        if psi_n[n] < 1:
            position = max(psi_n[n], 0.0) * (knots - 1)
            knot, shape = min(int(position), knots - 2), (1.03 - psi_n[n]) ** 1.3
            for near, share in ((knot, 1 + knot - position), (knot + 1, position - knot)):
                measured[near] += share * reading.pressure[n]
                typical[near] += share * shape
            count += 1
    if count < 4:
        return np.nan, np.nan
    mean = gap = 0.0
    for knot in range(knots):
        above = below = 0.0
        nearest = 1.0
        for other in range(knots):
            distance = abs(other - knot) / (knots - 1)
            weight = 1 / (1 + (distance / 0.06) ** 6)
            above, below = above + weight * measured[other], below + weight * typical[other]
            if typical[other] > 0:
                nearest = min(nearest, distance)
        mean += shares[knot] * above / below * (1.03 - knot / (knots - 1)) ** 1.3
        gap += shares[knot] * nearest
    return mean, gap


@fast_kernel
def plasma_rows(
    plasma: Plasma,
    topology: Topology,
    effects: Floats,
    relabelling: Floats,
    local: Linearised,
    values: Floats,
    scale: Floats,
    targets: tuple[float, float, float, float, float, float],
    errors: Errors,
    rows: Floats,
) -> tuple[float, Floats]:
    """PLASMA_ROWS rows: pressure, li, radius, height and the current on the axis.

    `targets` are ⟨pe⟩ and its gap, the change of ln li that the current's diffusion has still to
    undo, the centre that position is measured from, and its unit.
    Returns the loss, and each column's change of ln⟨p⟩.
    """
    electrons, gap, skin, r_centre, z_centre, size = targets
    columns, profiles = scale.size, at.IP - at.PROFILE
    changes, pressure_change = np.zeros((4, columns)), np.empty(columns)
    for k in range(effects.shape[0]):
        column = at.PROFILE + k if k < profiles else columns - 1 - MODES + k - profiles
        for effect in range(4):
            changes[effect, column] = effects[k, effect] * scale[column]

    _add(changes[MEAN_PSI_N], 1.0, relabelling)

    means = np.zeros(profiles + 1)
    for k in range(profiles + 1):
        pressure = from_edge(plasma.p_prime[k], topology)
        for knot in range(pressure.size):
            means[k] += plasma.shares[knot] * pressure[knot]
    mean = max(means[0], 1e-6)
    for column in range(columns):
        pressure_change[column] = local.depth_change[column] - changes[NET, column]
    for k in range(profiles):
        pressure_change[at.PROFILE + k] += means[k + 1] / mean * scale[at.PROFILE + k]
    pressure_change[at.IP] += scale[at.IP]

    loss = 0.0
    if electrons > 0:
        _add(rows[0], 1.0, pressure_change)
        rows[0, at.RATIO] = -scale[at.RATIO]
        miss = np.log(mean / electrons) - values[at.RATIO]
        loss += _weigh(rows[0], miss, np.hypot(errors.pressure_noise, 1.5 * gap), 3.0)

    # li and βp take the perimeter from the ellipse, lengthened a little for a D shape.
    perimeter_squared = 2.06 * np.pi**2 * (plasma.half_width**2 + plasma.half_height**2)
    depth, core = topology.axis.psi - topology.psi_edge, max(1 - plasma.means[MEAN_PSI_N], 0.05)
    li = depth * core * perimeter_squared / (MU0 * plasma.ip * plasma.r * plasma.area)
    beta = 2 * mean * perimeter_squared / (MU0 * plasma.ip**2) / errors.beta_scale
    ohmic = errors.ohmic_li * np.exp(-beta * beta)
    _add(rows[1], 1.0, local.depth_change)
    _add(rows[1], -1 / core, changes[MEAN_PSI_N])
    _add(rows[1], -1 / plasma.r, changes[MEAN_R])
    _add(rows[1], 2 * ohmic * beta * beta, pressure_change)
    rows[1, at.IP] -= scale[at.IP]
    rows[1, at.INDUCTANCE] = -scale[at.INDUCTANCE]
    miss = np.log(li) - errors.high_beta_li - ohmic - skin - values[at.INDUCTANCE]
    loss += _weigh(rows[1], miss, 0.03, 10.0)

    for row, effect, unknown, centre, sigma in (
        (2, MEAN_R, at.RADIUS, r_centre, 0.03),
        (3, MEAN_Z, at.HEIGHT, z_centre, 0.008),
    ):
        _add(rows[row], 1 / size, changes[effect])
        rows[row, unknown] = -scale[unknown]
        miss = (plasma.means[effect] - centre) / size - values[unknown]
        loss += _weigh(rows[row], miss, sigma, 100.0)

    # A profile too hollow to keep current on the axis has no nested surfaces.
    shortfall = _LEAST_ON_AXIS - 1 - values[at.PEAKING] - values[at.CORE]
    if shortfall > 0:
        rows[4, at.PEAKING], rows[4, at.CORE] = -scale[at.PEAKING], -scale[at.CORE]
        loss += _weigh(rows[4], shortfall, 0.07, 100.0)
    return loss, pressure_change
