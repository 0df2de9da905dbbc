"""A scene's time traces, Thomson profiles and errors, in the units in which they are shown."""

from typing import NamedTuple

import numpy as np

from blindfit.equilibria import Equilibria
from blindfit.flux.distance import hausdorff
from blindfit.flux.spline import lattice_of, sample_maps
from blindfit.flux.topology import chamber_of
from blindfit.runtime.arrays import Bools, Floats
from blindfit.shots.align import sample_arrays
from blindfit.shots.measurements import Measurements
from blindfit.viewer.scene import RECONSTRUCTION, TRUTH, Scene
from blindfit.viewer.shapes import SIGMAS, points_of

MAX_TRACE_POINTS = 2000
MAX_FLUX_SHOWN = 1.25

Limits = tuple[float, float]


class Series(NamedTuple):
    """One line. `role` names its colour, and `spread` is half the width of its error band."""

    role: str
    name: str
    values: Floats
    spread: Floats | None = None


class Trace(NamedTuple):
    """One panel against time (s). In a `symbol`, what follows "_" is a subscript."""

    symbol: str
    unit: str
    time: Floats
    series: list[Series]
    limits: Limits


class Profile(NamedTuple):
    """One Thomson quantity, [frame, channel]."""

    symbol: str
    unit: str
    values: Floats
    limits: Limits


class Profiles(NamedTuple):
    """`positions` gives "R" or "Z" of the channels on chords that run that way, NaN for others.

    `psi_n` gives the normalised flux [frame, channel] by each layer's map.
    """

    channels: Floats
    quantities: list[Profile]
    positions: dict[str, Floats]
    psi_n: dict[str, Floats]


class Measure(NamedTuple):
    """A number for each frame, by which more is worse."""

    name: str
    symbol: str
    unit: str
    values: Floats


def traces(scene: Scene) -> list[Trace]:
    """The currents, with their measured signs, then q95 and βN."""
    panels = [] if scene.inputs is None else _currents(scene.inputs)
    if not panels and "ip" in (details := scene.layers[RECONSTRUCTION].details):
        panels = [_plasma_current(scene.time, details["ip"])]
    for symbol, unit, key in (("q_95", "", "q95"), ("β_N", "% m T/MA", "beta_n")):
        series, trusted = [], []
        for role, layer in scene.layers.items():
            values, deviation = getattr(layer, key), layer.details.get(f"{key}_std")
            spread = None if deviation is None else SIGMAS * deviation
            series.append(Series(role, role, values, spread))
            kept = values[_trusted(layer)]
            room = 0.0 if spread is None else np.median(np.nan_to_num(spread))
            trusted += [kept - room, kept + room]
        if series:
            limits = limits_of(np.concatenate(trusted), least_span=0.5)
            panels.append(Trace(symbol, unit, scene.time, series, limits))
    return panels


def _currents(inputs: Measurements) -> list[Trace]:
    history = inputs.history
    flowing = history.ip > 0.02 * np.nan_to_num(history.ip).max()
    start = min(inputs.time.min(), history.time[flowing].min(initial=np.inf))
    if span := np.ptp(inputs.time):
        start = max(start, inputs.time.min() - 0.3 * span)
    first = int(np.searchsorted(history.time, start - 0.03 * (history.time[-1] - start)))
    shown = slice(first, None, 1 + (len(history.time) - first) // MAX_TRACE_POINTS)
    time, sign = history.time[shown], inputs.ip_sign
    coils = [
        Series("coil", circuit.name, sign * current / 1e3)
        for circuit, current in zip(inputs.machine.circuits, history.coils[shown].T, strict=True)
    ]
    return [_plasma_current(time, sign * history.ip[shown]), _trace("I_coil", "kA", time, coils)]


def _plasma_current(time: Floats, ip: Floats) -> Trace:
    unit, size = ("MA", 1e6) if (np.abs(ip) > 1e5).any() else ("kA", 1e3)
    return _trace("I_p", unit, time, [Series("ink", "Ip", ip / size)])


def _trace(symbol: str, unit: str, time: Floats, series: list[Series]) -> Trace:
    values = np.concatenate([[0.0], *(line.values for line in series)])
    return Trace(symbol, unit, time, series, limits_of(values))


def limits_of(values: Floats, least_span: float = 0.0) -> Limits:
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    margin = max(0.1 * (high - low), 0.5 * (least_span - (high - low))) or 0.5
    return low - margin, high + margin


def time_limits(panels: list[Trace]) -> Limits:
    time = np.concatenate([panel.time for panel in panels])
    margin = 0.01 * float(np.ptp(time)) or 0.01
    return float(time.min()) - margin, float(time.max()) + margin


def flagged_spans(scene: Scene) -> list[Limits]:
    """The stretches of time (s) in which the reconstruction is not to be trusted."""
    if RECONSTRUCTION not in scene.layers:
        return []
    time, flagged = scene.time, scene.layers[RECONSTRUCTION].status != 0
    half_step = float(np.median(np.diff(time))) / 2 if len(time) > 1 else 0.005
    starts, ends = np.flatnonzero(np.diff(flagged, prepend=False, append=False)).reshape(-1, 2).T
    return list(zip(time[starts] - half_step, time[ends - 1] + half_step, strict=True))


def coil_loads(scene: Scene) -> Floats:
    """[frame, circuit]: each current over its circuit's limit. Zero where unknown."""
    if scene.inputs is None:
        return np.zeros((len(scene.time), len(scene.machine.circuits)))
    limits = [circuit.max_current for circuit in scene.machine.circuits]
    loads: Floats = np.nan_to_num(scene.inputs.ip_sign * scene.inputs.coils) / limits
    return loads.clip(-1, 1)


def profiles(scene: Scene) -> Profiles | None:
    """The Thomson pulse nearest to each frame, or None for a shot with no channels."""
    systems = [] if scene.inputs is None else [s for s in scene.inputs.thomson if len(s.r)]
    if scene.inputs is None or not systems:
        return None
    samples = sample_arrays(scene.inputs, causal=False)
    r, z = samples.thomson_r, samples.thomson_z
    upright = np.concatenate([np.full(len(s.r), np.ptp(s.z) > np.ptp(s.r)) for s in systems])
    chords = {"R": np.where(upright, np.nan, r), "Z": np.where(upright, z, np.nan)}
    te, ne = samples.te / 1e3, samples.ne / 1e19
    return Profiles(
        np.column_stack([r, z]),
        [Profile("T_e", "keV", te, _headroom(te)), Profile("n_e", "10¹⁹ m⁻³", ne, _headroom(ne))],
        {axis: places for axis, places in chords.items() if np.isfinite(places).any()},
        {role: _flux_at(layer, r, z) for role, layer in scene.layers.items()},
    )


def _headroom(values: Floats) -> Limits:
    """One scale for the whole shot, which a few spikes do not stretch."""
    highest = np.sort(np.nan_to_num(values), axis=1)[:, -3:]
    peaks = np.minimum(highest[:, -1], 1.6 * highest[:, 0])
    return 0.0, 1.1 * float(np.quantile(peaks, 0.95) or highest.max()) or 1.0


def _flux_at(layer: Equilibria, r: Floats, z: Floats) -> Floats:
    """Normalised flux [frame, point], bilinearly. It is NaN off the grid."""
    grid = layer.machine.grid
    psi = sample_maps(np.ascontiguousarray(layer.psi, np.float32), lattice_of(grid), r, z).T
    axis, edge = layer.details["psi_axis"][:, None], layer.details["psi_boundary"][:, None]
    return np.where(grid.covers(r, z), (psi - axis) / (edge - axis), np.nan)


def flux_difference(scene: Scene) -> Floats:
    """Reconstruction minus truth, [frame, z, r] in mWb/rad."""
    return 1e3 * (scene.layers[RECONSTRUCTION].psi - scene.layers[TRUTH].psi)


def difference_limit(scene: Scene) -> float:
    """The end of a colour scale (mWb/rad) that serves most frames."""
    sizes = np.abs(flux_difference(scene)[:, _inside(scene)])
    sizes = sizes[_trusted(scene.layers[RECONSTRUCTION])[:, None] & (sizes > 0)]
    return float(f"{np.quantile(sizes, 0.98):.2g}") if sizes.size else 1.0


def measures(scene: Scene) -> list[Measure]:
    """The ways to rank a reconstruction's frames: its errors, then what it says of itself."""
    result = scene.layers.get(RECONSTRUCTION)
    if result is None:
        return []
    found = []
    if truth := scene.layers.get(TRUTH):
        squares = flux_difference(scene)[:, _inside(scene)].astype(float) ** 2
        found = [
            Measure("boundary error", "boundary", "error, cm", 100 * boundary_error(truth, result)),
            Measure("rms flux error", "Δψ_rms", "mWb/rad", np.sqrt(squares.mean(axis=1))),
            Measure("q95 error", "|Δq_95|", "", np.abs(result.q95 - truth.q95)),
            Measure("βN error", "|Δβ_N|", "% m T/MA", np.abs(result.beta_n - truth.beta_n)),
        ]
    if "misfit" in result.details:
        found.append(Measure("Thomson misfit", "misfit", "σ", result.details["misfit"]))
    if "boundary_std" in result.details:
        spread = 100 * SIGMAS * result.details["boundary_std"].max(axis=1)
        found.append(Measure("boundary band", "band", "cm", spread))
    return [measure for measure in found if np.isfinite(measure.values).any()]


def boundary_error(truth: Equilibria, result: Equilibria) -> Floats:
    """The greatest distance (m) between the boundaries: infinite where only the truth has one."""
    true, found = (_subdivide(points_of(layer, "boundary")) for layer in (truth, result))
    lost = np.isfinite(true[:, 0, 0]) & np.isnan(found[:, 0, 0])
    return np.where(lost, np.inf, hausdorff(true, found))


def _subdivide(polygons: Floats, points: int = 1024) -> Floats:
    """So many points along the sides that vertex-to-vertex distances are good to millimetres."""
    vertices = polygons.shape[1]
    before, share = np.divmod(np.arange(points) * vertices, points)
    start, end = polygons[:, before], polygons[:, (before + 1) % vertices]
    fine: Floats = start + (end - start) * (share / points)[:, None]
    return np.where(np.isfinite(fine).all(axis=(1, 2), keepdims=True), fine, np.nan)


def _trusted(layer: Equilibria) -> Bools:
    """The frames that set a scale. Flagged ones can be wild, and must not flatten the rest."""
    clean: Bools = layer.status == 0
    return clean if clean.any() else ~clean


def _inside(scene: Scene) -> Bools:
    return chamber_of(scene.machine).inside
