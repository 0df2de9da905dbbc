"""The fit of a whole discharge: a pass forwards in time, then one backwards that knows both."""

import numpy as np

from blindfit.equilibria import PROFILE_POINTS, Equilibria, Status
from blindfit.flux.geometry import VERTICES, describe
from blindfit.physics.fit.frames import Frame, frames_of
from blindfit.physics.fit.model import Model
from blindfit.physics.fit.newton import COARSE, FINE
from blindfit.physics.fit.placement import placed
from blindfit.physics.fit.priors import PRIORS, Priors
from blindfit.physics.fit.report import full_report, status_of
from blindfit.physics.fit.sequence import Filter
from blindfit.physics.fit.setting import setting_of
from blindfit.runtime.arrays import Floats
from blindfit.runtime.threads import serial_blas
from blindfit.shots.measurements import Measurements

_SCALARS = ("q95", "beta_n", "q95_std", "beta_n_std", "misfit")
_PROFILES = ("q", "pressure", "p_prime", "f", "ff_prime")


@serial_blas()
def fit(measurements: Measurements, priors: Priors = PRIORS) -> Equilibria:
    """Reconstruct every frame from physics alone. ψ, q95 and βN are finite on all of them."""
    machine, time = measurements.machine, measurements.time
    setting = setting_of(machine)
    frames = frames_of(measurements, setting, priors.errors)
    order = [n for n in time.argsort(kind="stable") if Status.NO_PLASMA not in frames[n].status]
    if order:
        priors = placed(setting, priors, _witnesses([frames[n] for n in order]))
    model = Model(setting, priors)

    forwards, past, hints = Filter(model), {}, {}
    for n in order[:-1]:
        past[n] = forwards.advance(time[n])
        hints[n] = forwards.fit(frames[n], past[n], COARSE)
    if order:
        past[order[-1]] = forwards.advance(time[order[-1]])

    results = _blank(measurements)
    status = np.array([frame.status for frame in frames], np.int32)
    backwards = Filter(model, start=hints[order[-2]] if len(order) > 1 else None)
    for n in time.argsort(kind="stable")[::-1]:
        found = None
        if n in past:
            evidence = backwards.advance(time[n]).plus(past.pop(n))
            found = backwards.fit(frames[n], evidence, FINE, hints.pop(n, None))
        status[n] = status_of(frames[n], found)
        for name, value in full_report(model, frames[n], found).items():
            results[name][n] = value

    _stand_in(results, time)
    psi, q95, beta_n = (
        machine.flux_sign * results.pop("psi"),
        results.pop("q95"),
        results.pop("beta_n"),
    )
    geometry = describe(machine, psi)
    for values in geometry.values():
        values[np.isnan(results["f"][:, 0])] = np.nan
    signed = {
        "ip": measurements.ip_sign * np.array([frame.ip for frame in frames]),
        "r_bt": measurements.bt_sign * np.array([frame.r_bt for frame in frames]),
    }
    return Equilibria(machine, time, psi, q95, beta_n, status, results | geometry | signed)


def _witnesses(frames: list[Frame]) -> list[Frame]:
    """A few frames, spread through the discharge, that have Thomson data if any has."""
    sound = [frame for frame in frames if frame.status == Status.OK] or frames
    count = min(1 + len(sound) // 12, 5)
    return [sound[int((k + 0.5) * len(sound) / count)] for k in range(count)]


def _blank(measurements: Measurements) -> dict[str, Floats]:
    count, machine = measurements.time.size, measurements.machine
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(_SCALARS, ())
    shapes |= dict.fromkeys(_PROFILES, (PROFILE_POINTS,))
    shapes |= {"boundary_std": (VERTICES,), "coil_currents": (len(machine.circuits),)}
    results: dict[str, Floats] = {
        name: np.full((count, *shape), np.nan) for name, shape in shapes.items()
    }
    for name in ("psi", "psi_std"):
        results[name] = np.empty((count, machine.grid.nz, machine.grid.nr), np.float32)
    return results


def _stand_in(results: dict[str, Floats], time: Floats) -> None:
    """With no plasma, q95 and βN mean nothing. Give the neighbours', with an error as large."""
    for name in ("q95", "beta_n"):
        values, errors = results[name], results[f"{name}_std"]
        missing = ~np.isfinite(values + errors)
        known = np.flatnonzero(~missing)
        known = known[time[known].argsort()]
        values[missing] = (
            np.interp(time[missing], time[known], values[known]) if known.size else 0.0
        )
        errors[missing] = np.maximum(np.abs(values[missing]), 1.0)
