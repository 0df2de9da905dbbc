"""From measurements to the frames that the fit takes, with what the past leaves in each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blindfit.equilibria import Status
from blindfit.physics.eddy import eddy_amplitudes
from blindfit.physics.fit.priors import Errors
from blindfit.physics.fit.setting import Setting
from blindfit.physics.fit.thomson import Reading, find_chords, pulse_medians, read_frame
from blindfit.runtime.arrays import MU0, Floats, resample
from blindfit.runtime.compiled import kernel
from blindfit.shots.align import sample_arrays
from blindfit.shots.measurements import Currents, Measurements, Thomson

# A pulse with less than this share of its neighbours' channels has failed.
SPARSE = 0.35


class Frame(NamedTuple):
    """One instant's inputs. `coils` is NaN for an unmeasured circuit."""

    time: float
    ip: float
    coils: Floats
    r_bt: float
    eddy: Floats  # the amplitude of each eddy mode
    skin: float  # ln li less its value once the current has diffused
    reading: Reading
    status: Status


def input_status(setting: Setting, ip: float, complete: bool, reading: Reading) -> Status:
    status = Status.OK if complete else Status.MISSING_INPUT
    if ip <= setting.machine.plasma_current.least:
        return status | Status.NO_PLASMA
    return status | Status.NO_THOMSON if reading.r.size - reading.marks < 4 else status


def eddy_linkage(setting: Setting, ip: Floats, coils: Floats) -> Floats:
    """[time, mode]: the flux that drives eddy currents, with the plasma in its usual place."""
    linkage: Floats = np.nan_to_num(coils) @ setting.eddy.coil_linkage
    return linkage + ip[:, None] * setting.usual_linkage


def diffusion_time(setting: Setting, core_te: Floats) -> Floats:
    """The slowest decay time (s) of a cylinder's current profile at fixed Ip: μ0·a²/(14.7·η).

    η is Spitzer's for Zeff ≈ 1.7 at the mid-radius Te, 0.45 of the core's, with trapped electrons.
    """
    trapped = np.sqrt(0.375 * setting.size / setting.chamber.r_centre)
    resistivity = 4e-8 * (0.45e-3 * np.maximum(core_te, 10.0)) ** -1.5 / (1 - trapped) ** 1.3
    time: Floats = MU0 * (0.9 * setting.size) ** 2 / (14.7 * resistivity)
    return time


@kernel
def lagging_current(time: Floats, ip: Floats, decay_time: Floats, start: float) -> Floats:
    """The total current that the core's profile has caught up with: τ·dI/dt = Ip − I."""
    lagging = np.full(time.size, start)
    for n in range(1, time.size):
        kept = np.exp((time[n - 1] - time[n]) / decay_time[n])
        lagging[n] = ip[n] + (lagging[n - 1] - ip[n]) * kept
    return lagging


def skin_effect(lagging: Floats, ip: Floats, errors: Errors) -> Floats:
    """The change of ln li: new current flows at the edge first, which lowers it."""
    skin: Floats = errors.skin_exponent * np.log(np.clip(lagging / np.maximum(ip, 1.0), 0.68, 1.5))
    return skin


def core_temperature(te: Floats) -> Floats:
    """[pulse]: a high Te of each pulse that spikes do not set; NaN where there are no data."""
    count = np.isfinite(te).sum(axis=1)
    padded = np.sort(np.column_stack([te, np.full(len(te), np.nan)]), axis=1)
    core: Floats = padded[np.arange(len(te)), (0.9 * np.maximum(count - 1, 0)).astype(int)]
    return core


def typical_temperature(ip: Floats) -> Floats:
    """A core Te (eV) to assume with no Thomson data: 1.5 keV for each megampere."""
    return 1.5e-3 * ip


def frames_of(measurements: Measurements, setting: Setting, errors: Errors) -> list[Frame]:
    time, history = measurements.time, measurements.history
    given = np.column_stack([measurements.ip, measurements.coils])
    bridged = resample(time, history.time, np.column_stack([history.ip, history.coils]))
    currents = np.where(np.isnan(given), bridged, given)
    ip, coils = np.nan_to_num(currents[:, 0]), currents[:, 1:]
    complete = np.isnan(given).sum(axis=1) == np.isnan(bridged).sum(axis=1)
    complete &= np.isfinite(measurements.r_bt) & np.isfinite(measurements.ip)
    r_bt = _fill_gaps(time, measurements.r_bt, usual_r_bt(setting))

    past_ip = np.maximum(np.nan_to_num(history.ip), 0)
    linkage = eddy_linkage(setting, past_ip, history.coils)
    decay = setting.eddy.decay_time
    eddy = resample(time, history.time, eddy_amplitudes(decay, history.time, linkage, 0 * decay))
    past = Currents(history.time, past_ip, history.coils)
    decay = diffusion_time(setting, _past_temperature(measurements, past))
    lagging = lagging_current(history.time, past_ip, decay, float(past_ip[0]))
    skin = skin_effect(np.interp(time, history.time, lagging), ip, errors)

    frames = []
    for n, reading in enumerate(_readings(measurements, setting, r_bt, errors)):
        status = input_status(setting, ip[n], complete[n], reading)
        frames.append(Frame(time[n], ip[n], coils[n], r_bt[n], eddy[n], skin[n], reading, status))
    return frames


def usual_r_bt(setting: Setting) -> float:
    coil = setting.machine.toroidal_field
    return 0.7 * coil.max_current * coil.r_bt_per_ampere


def _fill_gaps(time: Floats, values: Floats, default: float) -> Floats:
    known = np.flatnonzero(values > 0)
    if not known.size:
        return np.full(time.size, default)
    known = known[time[known].argsort()]
    filled: Floats = np.interp(time, time[known], values[known])
    return filled


def _past_temperature(measurements: Measurements, past: Currents) -> Floats:
    """The core's Te throughout. Before the first pulse it grows with the current."""
    systems = [system for system in measurements.thomson if np.isfinite(system.te).any()]
    if not systems:
        return typical_temperature(past.ip)
    system = max(systems, key=lambda system: np.nanmean(system.te) * system.r.size)
    core = core_temperature(system.te)
    time, core = system.time[core > 0], core[core > 0]
    growth = np.minimum(past.ip / max(np.interp(time[0], past.time, past.ip), 1.0), 1.0)
    te: Floats = np.interp(past.time, time, core) * np.where(past.time < time[0], growth, 1.0)
    return te


def _sound_pulses(system: Thomson) -> Thomson:
    """Leave out failed pulses, so that they do not hide their neighbours."""
    counts = np.isfinite(system.te * system.ne).sum(axis=1)
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(counts, (2, 3)), 5)[:-1].max(axis=1)
    sound = counts > SPARSE * nearby
    return replace(system, time=system.time[sound], te=system.te[sound], ne=system.ne[sound])


def _readings(
    measurements: Measurements, setting: Setting, r_bt: Floats, errors: Errors
) -> list[Reading]:
    """A frame takes the median of the pulses nearest to it, or else an older one, trusted less."""
    measurements = replace(measurements, thomson=tuple(map(_sound_pulses, measurements.thomson)))
    time, nearest = measurements.time, sample_arrays(measurements, causal=False)
    spacing = np.abs(np.gradient(time)) if time.size > 1 else np.full(1, np.inf)
    reach = np.minimum(0.5 * spacing, 0.04 * setting.time_scale)
    te, ne, age, first = nearest.te, nearest.ne, np.full(time.size, np.inf), 0
    for system in measurements.thomson:
        channels, first = slice(first, first + system.r.size), first + system.r.size
        if not system.time.size:
            continue
        for merged, pulses in ((te, system.te), (ne, system.ne)):
            near = pulse_medians(system.time, np.ascontiguousarray(pulses, float), time, reach)
            merged[:, channels] = np.where(np.isnan(near), merged[:, channels], near)
        after = np.minimum(np.searchsorted(system.time, time), system.time.size - 1)
        gaps = np.abs(system.time[[np.maximum(after - 1, 0), after]] - time)
        age = np.minimum(age, gaps.min(axis=0) / setting.time_scale)
    chords = find_chords(nearest.thomson_r, nearest.thomson_z, setting)
    return [
        read_frame(chords, te[n], ne[n], age[n], r_bt[n], setting, errors) for n in range(time.size)
    ]
