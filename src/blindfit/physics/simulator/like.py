"""An operating point, taken from the inputs of a real shot. Its labels are never read."""

from typing import NamedTuple

import numpy as np

from blindfit.physics.simulator.chance import resample
from blindfit.runtime.arrays import Floats
from blindfit.runtime.errors import InputError
from blindfit.shots.align import align
from blindfit.shots.measurements import Thomson
from blindfit.shots.shot import Shot

_POINTS = 200


class Template(NamedTuple):
    """Waveforms from breakdown at `time` 0, signed for a positive plasma current.

    `density` and `electron_pressure` are near the peak of the profiles, or None with no Thomson.
    """

    time: Floats
    frames: Floats
    ip: Floats
    r_bt: Floats
    coils: Floats
    density: Floats | None
    electron_pressure: Floats | None
    thomson: tuple[Thomson, ...]
    ip_sign: int
    bt_sign: int


def template_of(shot: Shot) -> Template:
    inputs = align(shot)
    history, known = inputs.history, np.isfinite(inputs.r_bt)
    alive = history.time[history.ip > 0.1 * np.nanmax(history.ip)]
    if len(alive) < 2 or not known.any():
        raise InputError(
            f"{shot.name}: it has no plasma current or field to imitate. Leave it out."
        )
    # The record stops at the last frame, so a ramp-down is added, as is the very start.
    length = alive[-1] - alive[0]
    zero, live = alive[0] - 0.01 * length, np.linspace(alive[0], alive[-1], _POINTS)
    time = np.array([zero, *live, alive[-1] + 0.08 * length])
    held = np.clip(time, alive[0], alive[-1])
    ip = np.interp(held, history.time, history.ip)
    ip = np.maximum(ip, 0.1 * ip.max())
    ip[[0, -1]] = 0
    coils = resample(time, history.time, history.coils)
    coils[-1] *= 0.5

    density = pressure = None
    system = max(inputs.thomson, key=lambda s: np.isfinite(s.te * s.ne).sum(), default=None)
    if system and (pulses := np.isfinite(system.te * system.ne).sum(axis=1) >= 5).sum() >= 3:
        density, pressure = (
            _near_peak(held, system.time[pulses], values[pulses])
            for values in (system.ne, 1.602e-19 * system.ne * system.te)
        )
    return Template(
        time=time - zero,
        frames=inputs.time - zero,
        ip=ip,
        r_bt=np.interp(time, inputs.time[known], inputs.r_bt[known]),
        coils=coils,
        density=density,
        electron_pressure=pressure,
        thomson=inputs.thomson,
        ip_sign=inputs.ip_sign,
        bt_sign=inputs.bt_sign,
    )


def _near_peak(new_time: Floats, time: Floats, values: Floats) -> Floats:
    """A high quantile over channels and a running median over pulses, which spikes cannot move."""
    count = np.isfinite(values).sum(axis=1)
    peaks = np.sort(values, axis=1)[np.arange(len(values)), (0.92 * (count - 1)).astype(int)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(peaks, 3, "edge"), 7)
    return np.interp(
        new_time, time, np.maximum(np.median(windows, axis=1), 0.03 * np.median(peaks))
    )
