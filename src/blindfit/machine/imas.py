"""A machine from an IMAS NetCDF file, of Data Dictionary 3 or 4."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from blindfit.machine.description import Machine
from blindfit.machine.files import parse_machine
from blindfit.runtime.arrays import MU0, Floats
from blindfit.runtime.errors import InputError, require_extra
from blindfit.runtime.locks import NETCDF_LOCK

# Gives the IDS of a name, or None where the file has none.
DataEntry = Callable[[str], Any]

STEEL_RESISTIVITY = 7.4e-7
ASSUMED_FIELD = 6.0
HEADROOM = 1.5


def import_imas() -> Any:
    require_extra("imas", "imas")
    os.environ.setdefault("IMAS_LOGLEVEL", "WARNING")
    import imas

    return imas


@contextmanager
def open_imas(path: Path) -> Iterator[DataEntry]:
    imas = import_imas()

    @cache
    def get(name: str) -> Any:
        if not (occurrences := file.list_all_occurrences(name)):
            return None
        # Of these two, only one signal and the times are wanted.
        lazy = name in ("magnetics", "equilibrium")
        return file.get(name, occurrences[0], autoconvert=False, lazy=lazy)

    with NETCDF_LOCK:
        try:
            file = imas.DBEntry(str(path), "r")
        except (OSError, ValueError, imas.exception.InvalidNetCDFEntry) as error:
            raise InputError(
                f"{path}: this is not an IMAS NetCDF file ({error}). Save the data entry as .nc "
                "with IMAS-Python. A blindfit result is not a shot."
            ) from None
        with file:
            yield get


def read_imas_machine(path: Path) -> tuple[Machine, list[str]]:
    """The machine, and a note for each value that the file lacks and that was assumed."""
    with open_imas(path) as entry:
        return machine_from_imas(entry, path, path.stem)


def machine_from_imas(entry: DataEntry, path: Path, name: str) -> tuple[Machine, list[str]]:
    notes: list[str] = []
    try:
        wall = _wall(entry("wall"))
        field, plasma = _main_currents(entry, wall, notes)
        described = {
            "name": name,
            "wall": wall,
            "plasma_current": plasma,
            "toroidal_field": field,
            "circuits": _circuits(entry("pf_active"), plasma["max_current"], notes),
            "passive": _passive(entry("pf_passive"), notes),
            "thomson": _thomson(entry("thomson_scattering")),
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return parse_machine(described, path), notes


def names_of(items: Any, kind: str) -> list[str]:
    """A name for each coil or loop, made distinct by its number where need be."""
    names = [str(item.name).strip() or str(getattr(item, "identifier", "")) for item in items]
    return [
        name if name and names.count(name) == 1 else f"{name or kind}_{number}"
        for number, name in enumerate(names, 1)
    ]


def vacuum_field(tf: Any) -> Any:
    """The signal of R·Bφ, which Data Dictionary 4 renamed."""
    nodes = (getattr(tf, f"b_field_{angle}_vacuum_r", None) for angle in ("phi", "tor"))
    return next((node for node in nodes if node is not None and len(node.data)), None)


def _wall(ids: Any) -> dict[str, list[float]]:
    for description in () if ids is None else ids.description_2d:
        outlines = [unit.outline for unit in description.limiter.unit]
        points = {axis: [float(x) for line in outlines for x in line[axis]] for axis in "rz"}
        if points["r"]:
            return points
    raise InputError("it has no wall/description_2d/limiter. Add one, or give --machine.")


def _main_currents(
    entry: DataEntry, wall: dict[str, list[float]], notes: list[str]
) -> tuple[dict[str, float], dict[str, float]]:
    tf, magnetics = entry("tf"), entry("magnetics")
    turns = (
        [float(coil.turns) for coil in tf.coil if coil.turns.has_value] if tf is not None else []
    )
    if turns and tf.is_periodic == 1 and tf.coils_n.has_value:
        turns = [float(np.mean(turns)) * int(tf.coils_n)]
    if not turns:
        notes.append("tf gives no turns, so the toroidal field's signal is in ampere-turns.")
    total, radius = sum(turns) or 1.0, (min(wall["r"]) + max(wall["r"])) / 2
    r_bt = _peak(vacuum_field(tf))
    if not r_bt and turns:
        r_bt = _peak(tf.coil[0].current) * total * MU0 / (2 * np.pi)
    if not r_bt:
        r_bt = ASSUMED_FIELD * radius / HEADROOM
        notes.append(f"toroidal_field.max_current is a guess: {ASSUMED_FIELD:g} T at the centre.")
    ip = _peak(magnetics.ip[0]) if magnetics is not None and len(magnetics.ip) else 0.0
    if not ip:
        ip = float(np.pi / 2 * np.ptp(wall["r"]) * np.ptp(wall["z"]) * r_bt / radius**2 / MU0 / 3)
        notes.append("plasma_current.max_current is a guess: q = 2 in the whole chamber.")
    feed = HEADROOM * r_bt * 2 * np.pi / (MU0 * total)
    return {"turns": total, "max_current": _brief(feed)}, {"max_current": _brief(HEADROOM * ip)}


def _circuits(ids: Any, ip: float, notes: list[str]) -> list[dict[str, Any]]:
    if ids is None or not len(ids.coil):
        raise InputError("it has no pf_active coils. Add them, or give --machine.")
    circuits, guessed = [], []
    for name, coil in zip(names_of(ids.coil, "coil"), ids.coil, strict=True):
        if not len(coil.element) or not all(e.turns_with_sign.has_value for e in coil.element):
            raise InputError(
                f"pf_active coil {name} needs elements with turns_with_sign. Add them."
            )
        conductors = [
            _section(element.geometry, name)[0] | {"turns": float(element.turns_with_sign)}
            for element in coil.element
        ]
        limit = float(np.nanmax(np.abs(coil.current_limit_max.value), initial=0))
        if not limit:
            guessed.append(name)
            turns = sum(abs(conductor["turns"]) for conductor in conductors) or 1.0
            limit = max(HEADROOM * _peak(coil.current), 0.2 * ip / turns)
        circuits.append({"name": name, "max_current": _brief(limit), "conductors": conductors})
    if guessed:
        notes.append(f"max_current is a guess for {', '.join(guessed)}.")
    return circuits


def _passive(ids: Any, notes: list[str]) -> list[dict[str, Any]]:
    """A ring for each element. The elements of one loop conduct in parallel."""
    rings, guessed = [], []
    for name, loop in (
        zip(names_of(ids.loop, "loop"), ids.loop, strict=True) if ids is not None else ()
    ):
        sections = [_section(element.geometry, name) for element in loop.element]
        ohms_per_resistivity = np.array([2 * np.pi * s["r"] / area for s, area in sections])
        if loop.resistance.has_value:
            resistivity = float(loop.resistance) * np.sum(1 / ohms_per_resistivity)
        elif loop.resistivity.has_value:
            resistivity = float(loop.resistivity)
        else:
            resistivity = STEEL_RESISTIVITY
            guessed.append(name)
        for number, (section, _) in enumerate(sections):
            label = name if len(sections) == 1 else f"{name}.{number + 1}"
            resistance = _brief(resistivity * ohms_per_resistivity[number], digits=6)
            rings.append({"name": label, **section, "resistance": resistance})
    if guessed:
        notes.append(f"The resistance of stainless steel is assumed for {', '.join(guessed)}.")
    return rings


def _thomson(ids: Any) -> list[dict[str, Any]]:
    places = [c.position for c in ids.channel] if ids is not None else []
    places = [place for place in places if place.r.has_value and place.z.has_value]
    return [{axis: [float(place[axis]) for place in places] for axis in "rz"}] if places else []


def _section(geometry: Any, name: str) -> tuple[dict[str, float], float]:
    """The sheared rectangle with an element's centroid and second moments, and its true area."""
    if geometry.annulus.radius_outer.has_value:
        ring = geometry.annulus
        outer, inner = float(ring.radius_outer), max(float(ring.radius_inner), 0.0)
        side = round(float(np.sqrt(3 * (outer**2 + inner**2))), 6)
        section = {"r": float(ring.r), "z": float(ring.z), "width": side, "height": side}
        return section, np.pi * (outer**2 - inner**2)
    corners = _corners(geometry)
    origin = corners.mean() if len(corners) else 0j
    start, end = corners - origin, np.roll(corners, -1) - origin
    cross = (start.conj() * end).imag
    if not np.isfinite(cross).all() or not 1e-14 < abs(cross.sum()) < 1e4:
        raise InputError(f"an element of {name} has no cross-section. Fill in its geometry.")
    # Sums over the triangles that join each edge to the origin.
    share, points = cross / cross.sum(), np.array([start, end, start + end])
    centre = np.sum(share * points[2]) / 3
    rr = np.sum(share * points.real**2) / 12 - centre.real**2
    zz = np.sum(share * points.imag**2) / 12 - centre.imag**2
    rz = np.sum(share * points.real * points.imag) / 12 - centre.real * centre.imag
    shear = {}
    if abs(rz) > 1e-6 * np.sqrt(rr * zz):
        if rr >= zz:
            shear, zz = {"angle1": np.degrees(np.arctan(rz / rr))}, zz - rz**2 / rr
        else:
            shear, rr = {"angle2": np.degrees(np.arctan2(zz, rz))}, rr - rz**2 / zz
    area, centre = abs(cross.sum()) / 2, centre + origin
    if 12 * np.sqrt(rr * zz) > 3 * area:
        raise InputError(f"an element of {name} is a curved shell. Split it into short pieces.")
    sides = {"width": np.sqrt(12 * rr), "height": np.sqrt(12 * zz)}
    section = {"r": centre.real, "z": centre.imag} | sides | shear
    return {key: round(float(value), 6) for key, value in section.items()}, float(area)


def _corners(geometry: Any) -> Any:
    """An element's outline, as R + iZ."""
    unit_square = np.array([[0, 1, 1, 0], [0, 0, 1, 1]])
    if (box := geometry.rectangle).r.has_value:
        sides = np.array([float(box.width), 1j * float(box.height)])
        return _place(box) + sides @ (unit_square - 0.5)
    if (box := geometry.oblique).r.has_value:
        first = float(box.length_alpha) * np.exp(1j * float(box.alpha))
        second = 1j * float(box.length_beta) * np.exp(1j * float(box.beta))
        return _place(box) + np.array([first, second]) @ unit_square
    if (line := getattr(geometry, "thick_line", None)) is not None and line.thickness.has_value:
        along = _place(line.second_point) - _place(line.first_point)
        across = 1j * np.exp(1j * np.angle(along)) * float(line.thickness)
        return _place(line.first_point) - across / 2 + np.array([along, across]) @ unit_square
    outline = geometry.outline if len(geometry.outline.r) else geometry.arcs_of_circle
    return outline.r.value + 1j * outline.z.value


def _place(node: Any) -> complex:
    return complex(float(node.r), float(node.z))


def _peak(signal: Any) -> float:
    values: Floats = np.empty(0) if signal is None else signal.data.value
    return float(np.nanmax(np.abs(values), initial=0))


def _brief(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
