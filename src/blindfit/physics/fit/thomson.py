"""What one frame's Thomson data say before any equilibrium is known.

Channels are grouped into straight chords. Where a chord leaves the plasma, the fall of Te and ne
marks the boundary. The hot channels between those marks sample Te(ψN).
"""

from typing import NamedTuple

import numpy as np

from blindfit.physics.fit.priors import Errors
from blindfit.physics.fit.setting import Setting
from blindfit.runtime.arrays import ELECTRON_CHARGE, Bools, Floats, Ints
from blindfit.runtime.compiled import kernel


class Chords(NamedTuple):
    """Channels sorted along each chord, the longest chord first."""

    starts: Ints  # [chord + 1]: each chord's first channel
    order: Ints  # where each channel was in the unsorted arrays
    chord: Ints
    r: Floats
    z: Floats
    to_r: Floats  # the chord's direction
    to_z: Floats
    along: Floats  # distance (m) from the middle of the chord


class Reading(NamedTuple):
    """Points to compare with the flux: first the boundary's `marks`, then the channels inside."""

    marks: int
    age: float  # of the pulse, in the machine's time scale
    r: Floats
    z: Floats
    chord: Ints
    to_r: Floats  # the chord's direction
    to_z: Floats
    value: Floats  # a mark's standard deviation (m), or a channel's ln Te
    pressure: Floats  # a channel's electron pressure (Pa)
    in_core: Bools  # whether a channel is far enough inside the marks to sample Te(ψN)
    lever: Floats  # a channel's place from the middle of its chord, in the machine's size


def find_chords(r: Floats, z: Floats, setting: Setting) -> Chords:
    """Group the channels that are on the grid into lines, to a fiftieth of the machine's size."""
    grid, size = setting.machine.grid, setting.size
    on_grid = (grid.r_min <= r) & (r <= grid.r_max) & (grid.z_min <= z) & (z <= grid.z_max)
    points, left = r + 1j * z, np.flatnonzero(on_grid)
    heading, along = np.ones(r.size, complex), np.zeros(r.size)
    groups = [left[:0]]
    while left.size:
        here = points[left]
        ends = here[np.linspace(0, here.size - 1, min(here.size, 12)).astype(int)]
        start, step = np.repeat(ends, ends.size), (ends - ends[:, None]).ravel()
        unit = np.where(step == 0, 1, step) / np.where(step == 0, 1, np.abs(step))
        miss = np.abs(((here - start[:, None]) / unit[:, None]).imag) / (size / 50)
        best = np.maximum(1 - miss**2, 0).sum(axis=1).argmax()
        members = left[miss[best] < 1]
        places = (points[members] / unit[best]).real
        heading[members], along[members] = unit[best], places - (places.min() + places.max()) / 2
        groups.append(members[places.argsort(kind="stable")])
        left = left[miss[best] >= 1]
    order, sizes = np.concatenate(groups), np.array([group.size for group in groups])
    chord = np.repeat(np.arange(len(groups) - 1), sizes[1:])
    to_r, to_z = heading.real[order], heading.imag[order]
    return Chords(sizes.cumsum(), order, chord, r[order], z[order], to_r, to_z, along[order])


@kernel
def _quantile(values: Floats, count: int, share: float) -> float:
    """A quantile of the first `count` values, which are left sorted."""
    for i in range(1, count):
        value, j = values[i], i
        while j > 0 and values[j - 1] > value:
            values[j] = values[j - 1]
            j -= 1
        values[j] = value
    if count == 0:
        return np.nan
    position = share * (count - 1)
    low = int(position)
    return float(values[low] + (position - low) * (values[min(low + 1, count - 1)] - values[low]))


@kernel
def pulse_medians(pulse_time: Floats, values: Floats, time: Floats, reach: Floats) -> Floats:
    """[frame, channel]: the median of the pulses within `reach` of each frame."""
    medians = np.empty((time.size, values.shape[1]))
    pool = np.empty(15)
    for frame in range(time.size):
        first = np.searchsorted(pulse_time, time[frame] - reach[frame])
        last = np.searchsorted(pulse_time, time[frame] + reach[frame])
        for channel in range(values.shape[1]):
            count = 0
            for pulse in range(first, last, (last - first) // pool.size + 1):
                if values[pulse, channel] > 0:
                    pool[count] = values[pulse, channel]
                    count += 1
            medians[frame, channel] = _quantile(pool, count, 0.5)
    return medians


@kernel
def _despike(values: Floats, first: int, last: int, smooth: Floats) -> None:
    """A running median of five, which keeps a steep edge where it is."""
    pool = np.empty(5)
    for n in range(first, last):
        half = min(2, n - first, last - 1 - n)
        for k in range(2 * half + 1):
            pool[k] = values[n - half + k]
        smooth[n] = _quantile(pool, 2 * half + 1, 0.5)
    if last - first > 3:
        smooth[first] = min(smooth[first], 1.2 * smooth[first + 1])
        smooth[last - 1] = min(smooth[last - 1], 1.2 * smooth[last - 2])


@kernel
def _crossing(
    along: Floats, values: Floats, peak: int, end: int, level: float, size: float
) -> tuple[float, float]:
    """How far from `peak` towards `end` a profile falls through `level`, and the doubt in that (m).

    The cut leaves the fewest channels on its wrong side. Past `end` the profile is extrapolated.
    """
    step = 1 if end > peak else -1
    cut, score, best = peak, 0.0, 0.0
    for n in range(peak + step, end + step, step):
        score += 0.7 if values[n] > level else -1.0
        if score > best:
            cut, best = n, score
    reached = abs(along[cut] - along[peak])
    if cut != end:
        gap = abs(along[cut + step] - along[cut])
        share = np.log(values[cut] / level) / np.log(values[cut] / values[cut + step])
        return reached + gap * (min(share, 1.0) if share > 0 else 0.0), 0.2 * gap
    inner = end - step
    while inner != peak and abs(along[inner] - along[end]) < 0.04 * size:
        inner -= step
    slope = (values[inner] - values[end]) / (abs(along[inner] - along[end]) + 1e-6 * size)
    further = min((values[end] - level) / slope, 0.25 * size) if slope > 0 else 0.25 * size
    return reached + 0.7 * further, 0.5 * further


@kernel
def _mark(
    along: Floats, te: Floats, ne: Floats, peak: int, end: int, levels: Floats, size: float
) -> tuple[float, float]:
    """The boundary's distance from `peak` towards `end`, and its standard deviation.

    `levels` holds the separatrix's Te, then its ne, each as a high, a likely and a low value.
    """
    places, variances = np.empty(2), np.empty(2)
    for k, values in enumerate((te, ne)):
        early, _ = _crossing(along, values, peak, end, levels[k, 0], size)
        places[k], doubt = _crossing(along, values, peak, end, levels[k, 1], size)
        late, _ = _crossing(along, values, peak, end, levels[k, 2], size)
        variances[k] = doubt**2 + (0.5 * (late - early)) ** 2 + (0.003 * size) ** 2
    total = variances[0] + variances[1]
    disagreement = 1 + (places[0] - places[1]) ** 2 / total
    distance = (places[0] * variances[1] + places[1] * variances[0]) / total
    return distance, np.sqrt(disagreement * variances[0] * variances[1] / total)


@kernel
def _separatrix(te: Floats, ne: Floats, field: float, errors: Errors) -> tuple[float, Floats]:
    """The core's Te, and the levels that `_mark` takes."""
    pool, dense = te.copy(), 0
    hot = _quantile(pool, te.size, 0.95)
    for n in range(te.size):
        if te[n] > 0.15 * hot:
            pool[dense] = ne[n]
            dense += 1
    edge_te = errors.edge_te * np.sqrt(hot / 1e3) * (field / 0.5) ** (2 / 7)
    edge_ne = errors.edge_ne * _quantile(pool, dense, 0.6)
    levels = np.empty((2, 3))
    for k in range(3):
        levels[0, k] = edge_te * np.exp((1 - k) * errors.edge_te_spread)
        levels[1, k] = edge_ne * np.exp((1 - k) * errors.edge_ne_spread)
    return hot, levels


def read_frame(
    chords: Chords,
    te: Floats,
    ne: Floats,
    age: float,
    r_bt: float,
    setting: Setting,
    errors: Errors,
) -> Reading:
    """Read Te (eV) and ne (m⁻³), in the channels' own order, at a vacuum R·Bφ of `r_bt`."""
    size, field = setting.size, r_bt / setting.chamber.r_centre
    te, ne = te[chords.order], ne[chords.order]
    valid = np.flatnonzero((te > 0) & (ne > 0) & (te * ne < np.inf))
    starts = np.searchsorted(valid, chords.starts)
    along = chords.along[valid]
    marks, source, offset, value, pressure, in_core = _read(
        along, starts, te[valid], ne[valid], field, size, errors
    )
    channel = valid[source]
    to_r, to_z = chords.to_r[channel], chords.to_z[channel]
    r, z = chords.r[channel] + offset * to_r, chords.z[channel] + offset * to_z
    chord, lever = chords.chord[channel], along[source] / size
    columns = (r, z, chord, to_r, to_z, value, pressure, in_core, lever)
    if marks:
        return Reading(marks, age, *columns)
    # With no edge in sight, force balance would let the plasma shrink to any size.
    radii, spreads = setting.usual_edges
    usual = (radii, setting.midplane, 0, 0.0, 0.0, spreads, 0.0, False, 0.0)
    joined = [np.append(np.full(2, new), old) for new, old in zip(usual, columns, strict=True)]
    return Reading(2, age if source.size else 0.0, *joined)


@kernel
def _read(
    along: Floats,
    starts: Ints,
    raw_te: Floats,
    raw_ne: Floats,
    field: float,
    size: float,
    errors: Errors,
) -> tuple[int, Ints, Floats, Floats, Floats, Bools]:
    """The reading's points, each as a channel and an offset from it along the chord."""
    count, lines = along.size, starts.size - 1
    te, ne, depth = np.empty(count), np.empty(count), np.full(count, np.inf)
    for line in range(lines):
        _despike(raw_te, starts[line], starts[line + 1], te)
        _despike(raw_ne, starts[line], starts[line + 1], ne)
    hot, levels = _separatrix(te, ne, field, errors)
    edge_te, most = levels[0, 1], count + 2 * lines
    source, in_core = np.empty(most, np.int64), np.zeros(most, np.bool_)
    offset, value, pressure = np.zeros(most), np.zeros(most), np.zeros(most)

    marks = 0
    for line in range(lines):
        first, last = starts[line], starts[line + 1]
        peak = first
        for n in range(first, last):
            if te[n] * ne[n] > te[peak] * ne[peak]:
                peak = n
        for end in (first, last - 1):
            if last - first < 4 or abs(end - peak) < 2:
                continue
            if te[peak] < 2 * edge_te or te[end] > 0.5 * hot:
                continue
            outwards = 1.0 if end > peak else -1.0
            distance, value[marks] = _mark(along, te, ne, peak, end, levels, size)
            source[marks], offset[marks] = end, outwards * distance + along[peak] - along[end]
            marks += 1
            for n in range(first, last):
                depth[n] = min(depth[n], distance - outwards * (along[n] - along[peak]))

    used = marks
    for n in range(count):
        if depth[n] > 0 and te[n] > edge_te:
            source[used], value[used] = n, np.log(raw_te[n])
            pressure[used] = ELECTRON_CHARGE * te[n] * ne[n]
            in_core[used] = depth[n] > 0.07 * size and te[n] > 2.5 * edge_te
            used += 1
    return marks, source[:used], offset[:used], value[:used], pressure[:used], in_core[:used]
