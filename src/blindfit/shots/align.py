"""From signals on their own clocks to inputs at the frame times."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from blindfit.runtime.arrays import Floats, Ints
from blindfit.shots.measurements import Currents, Measurements, Readings, Sample, Thomson
from blindfit.shots.shot import Shot, Signal

# Faster signals are averaged over this time (s), which is also the history's step.
STEP = 1e-3
# The history begins this long before the plasma: many times a vessel's L/R time.
LEAD = 0.3
MAX_HISTORY_STEPS = 200_000
# A silence is a gap, with no value in it, once it is longer than this and than the usual spacing.
CURRENT_GAP = 0.02
THOMSON_GAP = 0.1
# Pulses this close together see the same plasma, so one fills the channels that another missed.
BURST = 3e-3


def align(shot: Shot) -> Measurements:
    """Resample the currents at the frames, and turn the plasma current positive."""
    machine, frames = shot.machine, np.array(shot.time, dtype=np.float64)
    past = _history_times(shot)
    signals: list[Signal | None] = [shot.ip, shot.toroidal_field]
    signals += [shot.coils.get(c.name) if c.measured else None for c in machine.circuits]
    now, latest, history = (np.full((len(signals), len(t)), np.nan) for t in (frames, frames, past))
    clock = None
    for row, signal in enumerate(signals):
        if signal is None:
            continue
        if len(signal.time) == 1:
            now[row] = latest[row] = history[row] = signal.values[0] * signal.scale
            continue
        time, values = _valid_part(signal, past[0], frames.max())
        if not len(time):
            continue
        if clock is None or not clock.is_of(time):
            clock = _Clock(time, frames)
        means = clock.average(values) * signal.scale
        now[row] = np.interp(frames, clock.centres, means) * clock.covered
        latest[row] = values[clock.last] * clock.fresh * signal.scale
        history[row] = np.interp(past, clock.centres, means)

    ip_sign, bt_sign = (-1 if np.nansum(row) < 0 else 1 for row in now[:2])
    sign_so_far = np.where(np.nancumsum(latest[0]) < 0, -1.0, 1.0)
    per_ampere = machine.toroidal_field.r_bt_per_ampere
    return Measurements(
        machine=machine,
        time=frames,
        ip=now[0] * ip_sign,
        coils=_by_time(now[2:] * ip_sign),
        r_bt=np.abs(now[1]) * per_ampere,
        history=Currents(past, history[0] * ip_sign, _by_time(history[2:] * ip_sign)),
        thomson=shot.thomson,
        ip_sign=ip_sign,
        bt_sign=bt_sign,
        latest=Readings(
            frames,
            latest[0] * sign_so_far,
            _by_time(latest[2:] * sign_so_far),
            np.abs(latest[1]) * per_ampere,
        ),
    )


def _by_time(rows: Floats) -> Floats:
    return np.ascontiguousarray(rows.T)


def _history_times(shot: Shot) -> Floats:
    """Whole multiples of the step, so that the choice of frames does not move them."""
    ip, start = shot.ip, shot.time.min()
    flowing = np.abs(ip.values) > shot.machine.plasma_current.least / abs(ip.scale)
    if len(ip.time) > 1 and flowing.any():
        start = min(start, ip.time[flowing.argmax()])
    start, end = start - LEAD, shot.time.max()
    step = STEP * np.ceil((end - start) / STEP / MAX_HISTORY_STEPS)
    times: Floats = np.arange(np.floor(start / step), np.ceil(end / step) + 1) * step
    return times


def _valid_part(signal: Signal, start: float, end: float) -> tuple[Floats, Floats]:
    """The finite samples from just before `start` to just after `end`."""
    first, last = np.searchsorted(signal.time, [start - CURRENT_GAP, end + CURRENT_GAP])
    part = slice(max(first - 1, 0), last + 1)
    time, values = signal.time[part], signal.values[part]
    finite = np.isfinite(values)
    if finite.all():
        return time, values
    # On a merged clock, a slow signal's next sample may be any distance away.
    if len(time) < len(signal.time) and finite.mean() < 0.1:
        time, values = signal.time, signal.values
        finite = np.isfinite(values)
    return time[finite], values[finite]


class _Clock:
    """How one clock's samples bear on the frames. Signals on the same clock share it.

    `covered` and `fresh` are 1, or NaN at the frames that have no value.
    """

    def __init__(self, time: Floats, frames: Floats) -> None:
        self.time = time
        # The edges are a little off the half steps, where samples often lie.
        bins = np.floor(time * (1 / STEP) + 0.5001)
        self.starts = np.append(0, np.flatnonzero(bins[1:] != bins[:-1]) + 1)
        self.weights = 1 / np.diff(self.starts, append=len(time))
        self.centres = self.average(time)
        self.last, self.fresh = _latest(time, frames, CURRENT_GAP)

        before, after = time[self.last], time[np.minimum(self.last + 1, len(time) - 1)]
        usual = np.median(np.diff(self.centres)) if len(self.centres) > 1 else 0.0
        bridged = (before <= frames) & (frames <= after)
        bridged &= after - before <= max(CURRENT_GAP, 20 * usual)
        beside = np.minimum(np.abs(frames - before), np.abs(after - frames)) <= STEP
        self.covered = np.where(bridged | beside, 1.0, np.nan)

    def is_of(self, time: Floats) -> bool:
        same_view = time.__array_interface__ == self.time.__array_interface__
        return same_view or np.array_equal(time, self.time)

    def average(self, values: Floats) -> Floats:
        means: Floats = np.add.reduceat(values, self.starts, dtype=np.float64) * self.weights
        return means


def _latest(time: Floats, frames: Floats, gap: float) -> tuple[Ints, Floats]:
    """The last sample at or before each frame, and 1, or NaN where there is no recent one."""
    last = np.maximum(np.searchsorted(time, frames, side="right") - 1, 0)
    age, spacing = frames - time[last], time[last] - time[np.maximum(last - 1, 0)]
    return last, np.where((age >= 0) & (age <= np.maximum(gap, 2 * spacing)), 1.0, np.nan)


@dataclass(frozen=True)
class SampleArrays:
    """The fields of `Sample` over all frames, time first. The channel positions have no time."""

    time: Floats
    ip: Floats
    coils: Floats
    r_bt: Floats
    thomson_r: Floats
    thomson_z: Floats
    te: Floats
    ne: Floats

    def __iter__(self) -> Iterator[Sample]:
        r, z = self.thomson_r, self.thomson_z
        scalars = zip(self.time.tolist(), self.ip.tolist(), self.r_bt.tolist(), strict=True)
        for frame, (time, ip, r_bt) in enumerate(scalars):
            yield Sample(time, ip, self.coils[frame], r_bt, r, z, self.te[frame], self.ne[frame])


def sample_arrays(measurements: Measurements, causal: bool = True) -> SampleArrays:
    """Each frame's inputs: the latest if `causal`, otherwise the nearest in time."""
    frames, latest, systems = measurements.time, measurements.latest, measurements.thomson
    ip, coils, r_bt = measurements.ip, measurements.coils, measurements.r_bt
    if causal and latest is not None:
        rows = np.maximum(np.searchsorted(latest.time, frames, side="right") - 1, 0)
        ip, coils, r_bt = latest.ip[rows], latest.coils[rows], latest.r_bt[rows]
    profiles = [_profiles(system, frames, causal) for system in systems]
    te, ne = np.concatenate([np.empty((2, len(frames), 0)), *profiles], axis=2)
    r = np.concatenate([np.empty(0), *(system.r for system in systems)])
    z = np.concatenate([np.empty(0), *(system.z for system in systems)])
    return SampleArrays(frames, ip, coils, r_bt, r, z, te, ne)


def _profiles(system: Thomson, frames: Floats, causal: bool) -> Floats:
    """Te and ne as [2, frame, channel], from one pulse and the earlier ones of its burst."""
    time = system.time
    if not len(time):
        return np.full((2, len(frames), len(system.r)), np.nan)
    pulse, usable = _latest(time, frames, THOMSON_GAP)
    if not causal:
        following = np.minimum(pulse + 1, len(time) - 1)
        nearer = np.abs(time[following] - frames) < np.abs(time[pulse] - frames)
        pulse = np.where(nearer, following, pulse)
        usable[np.abs(time[pulse] - frames) <= THOMSON_GAP] = 1.0
    profiles = np.stack([system.te[pulse], system.ne[pulse]])
    burst_start = np.searchsorted(time, time[pulse] - BURST)
    for back in range(1, int((pulse - burst_start).max(initial=0)) + 1):
        earlier = np.maximum(pulse - back, burst_start)
        filling = np.stack([system.te[earlier], system.ne[earlier]])
        profiles = np.where(np.isnan(profiles), filling, profiles)
    result: Floats = profiles * usable[:, None]
    return result
