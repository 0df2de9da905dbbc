"""G-EQDSK files: writing frames, and reading other codes' answers as the truth."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from blindfit.machine import Grid, Machine
from blindfit.machine.description import MAX_GRID_POINTS, Wall
from blindfit.machine.files import parse_machine
from blindfit.runtime.arrays import MU0, Floats
from blindfit.runtime.errors import InputError
from blindfit.shots.truth import Truth

if TYPE_CHECKING:
    from blindfit.formats.plasma import Plasma
    from blindfit.formats.slices import Slice, SlicedShot

MAX_FILE_BYTES = 50_000_000

_EFIT_NAME = re.compile(r"g(?P<shot>[^.]*)\.(?P<ms>-?\d{5,})(?:_(?P<us>\d{3})(?!\d))?")
_START = re.compile(rb"[^\n]*\d\s+\d+\s+\d+\s*\n(\s*[-+]?\d*\.\d+[eEdD][-+]?\d+){5}")


def file_names(shot: SlicedShot) -> list[str]:
    """EFIT's `gSHOT.MILLISECONDS`, with `_MICROSECONDS` where the frames need them."""
    micro = [round(frame.time * 1e6) for frame in shot.slices]
    # One width for all keeps the names of a shot of over 100 s in order.
    width = max(5, len(str(max(map(abs, micro), default=0) // 1000)))
    names = [f"g{shot.name}.{'-' * (us < 0)}{abs(us) // 1000:0{width}d}" for us in micro]
    if any(us % 1000 for us in micro):
        names = [f"{name}_{abs(us) % 1000:03d}" for name, us in zip(names, micro, strict=True)]
    if len(set(names)) < len(names):
        names = [f"{name}_{index:05d}" for index, name in enumerate(names)]
    return names


def format_geqdsk(shot: SlicedShot, frame: Slice) -> str:
    """One frame's file. Its header gives the COCOS, and the status of a flagged frame.

    FreeQDSK's writer has no room for either, stamps the date, and is fifteen times slower.
    """
    grid, wall = shot.machine.grid, shot.machine.wall
    flags = f" status={frame.status}" if frame.status else ""
    number = f" #{shot.name}" if shot.name.isdigit() and len(shot.name) < 8 else ""
    comment = f"blindfit COCOS={shot.cocos}{flags}{number} {frame.time * 1e3:.7g}ms"
    r_centre, z_centre = wall.r_middle, (grid.z_min + grid.z_max) / 2
    r_axis, z_axis = r_centre, z_centre
    if len(frame.boundary):
        r_axis, z_axis = float(frame.shape["r_axis"]), float(frame.shape["z_axis"])
    limiter = np.column_stack([wall.r, wall.z])
    if (limiter[0] != limiter[-1]).any():
        limiter = np.concatenate([limiter, limiter[:1]])
    scalars = [
        (grid.r_max - grid.r_min, grid.z_max - grid.z_min, r_centre, grid.r_min, z_centre),
        (r_axis, z_axis, frame.psi_axis, frame.psi_boundary, frame.f[-1] / r_centre),
        (frame.ip, frame.psi_axis, 0, r_axis, 0),
        (z_axis, 0, frame.psi_boundary, 0, 0),
    ]
    tables = (frame.f, frame.pressure, frame.ff_prime, frame.p_prime, frame.psi, frame.q)
    return "".join(
        [
            f"{comment:<48.48}{3:4d}{grid.nr:4d}{grid.nz:4d}\n",
            _block(scalars),
            *map(_block, tables),
            f"{len(frame.boundary):5d}{len(limiter):5d}\n",
            _block(frame.boundary),
            _block(limiter),
        ]
    )


def _block(values: ArrayLike) -> str:
    """Fortran's (5e16.9), which has no room for a third digit of the exponent."""
    flat = np.ravel(values)
    lines, rest = divmod(len(flat), 5)
    layout = ("%16.9E" * 5 + "\n") * lines + "%16.9E" * rest + "\n" * (rest > 0)
    return layout % tuple(np.where(np.abs(flat) < 1e-99, 0.0, flat).tolist())


def is_geqdsk(path: Path) -> bool:
    """Whether a file begins as a G-file does. Their names follow no rule."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_START.match(file.read(400)))


def find_geqdsk(location: str | Path) -> list[Path]:
    """The G-file at a path, or those in a folder: by name, or by time if they all state one."""
    path = Path(location)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    if any(file.suffix.lower() == ".parquet" for file in files):
        return []
    files = [file for file in files if not file.name.startswith(".") and is_geqdsk(file)]
    times = {file: _time(file) for file in files}
    one_shot = len({file.name.partition(".")[0] for file in files}) == 1
    if one_shot and np.isfinite(list(times.values())).all():
        files.sort(key=times.__getitem__)
    return files


def read_truth(paths: Sequence[str | Path], machine: Machine | None = None) -> Truth:
    """G-files of any COCOS as the frames of one shot, on the machine's grid and with its sign.

    Nodes beyond a file's own grid are NaN. With no machine, the first file gives grid and wall.
    """
    from scipy.interpolate import RectBivariateSpline

    files = [Path(path) for path in paths]
    named = [_EFIT_NAME.match(file.name) for file in files]
    if all(named) and len(shots := sorted({name["shot"] for name in named if name})) > 1:
        raise InputError(
            f"{files[0].parent}: its G-files are of {len(shots)} shots, such as {shots[0]} and "
            f"{shots[1]}. Put each shot's in a folder of its own, and name the folders in order."
        )
    machine = machine or machine_from_geqdsk(files[0])
    r, z = machine.grid.r, machine.grid.z
    maps, q95, beta_n = [], [], []
    for file in files:
        g = _read(file)
        plasma = _plasma(g, file)
        if plasma is None:
            psi = np.full((len(z), len(r)), np.nan)
        elif (plasma.boundary < (r[0], z[0])).any() or (plasma.boundary > (r[-1], z[-1])).any():
            raise InputError(
                f"{file}: its plasma does not fit in the grid of {machine.name}. Give the "
                "--machine that it is from."
            )
        else:
            psi = RectBivariateSpline(plasma.z, plasma.r, plasma.psi)(z, r)
            psi[_beyond(z, plasma.z)] = psi[:, _beyond(r, plasma.r)] = np.nan
        maps.append(machine.flux_sign * psi)
        q95.append(np.interp(0.95, np.linspace(0, 1, g.nx), np.abs(g.qpsi)) or np.nan)
        r_bt, ip = abs(g.fpol[-1]), abs(g.cpasma)
        beta_n.append(plasma.beta_n(g.pres, r_bt, ip) if plasma and r_bt else np.nan)
    time = np.array([_time(file) for file in files])
    return Truth(machine, time, np.array(maps), np.array(q95), np.array(beta_n))


def machine_from_geqdsk(path: Path) -> Machine:
    """A G-file's grid and wall. It has no coils, so the machine's one circuit is a placeholder."""
    g = _read(path)
    grid = _grid(g, path)
    low, high = (grid.r_min, grid.z_min), (grid.r_max, grid.z_max)
    wall = Wall(r=(low[0], high[0], high[0], low[0]), z=(low[1], low[1], high[1], high[1]))
    if g.nlim >= 3:
        with suppress(ValueError):  # Some limiters double back on themselves.
            r, z = np.clip(np.column_stack([g.rlim, g.zlim]), low, high).T.tolist()
            wall = Wall(r=r, z=z)
    ip, turns = 2 * abs(g.cpasma) or 1e6, 2 * np.pi / MU0 * abs(g.fpol[-1]) or 1e6
    coil = {"r": grid.r_max, "z": grid.z_max, "width": 0.01, "height": 0.01}
    described = {
        "name": path.name,
        "grid": grid,
        "wall": wall,
        "plasma_current": {"max_current": round(ip, -3) or ip},
        "toroidal_field": {"turns": 1, "max_current": round(2 * turns, -3) or turns},
        "circuits": [{"name": "placeholder", "max_current": 1, "conductors": [coil]}],
    }
    return parse_machine(described, path)


def _read(path: Path) -> Any:
    from freeqdsk import geqdsk

    if not is_geqdsk(path) or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: this is not a G-EQDSK file of up to 50 MB. Give the g-file.")
    try:
        with path.open(encoding="latin-1") as file, warnings.catch_warnings(action="ignore"):
            return geqdsk.read(file)
    except EOFError:
        raise InputError(f"{path}: this G-EQDSK file ends early. Copy or write it again.") from None
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path}: this G-EQDSK file cannot be read ({error}). Write it in the (5e16.9) format."
        ) from None


def _grid(g: Any, path: Path) -> Grid:
    step = g.rdim / max(g.nx - 1, 1)
    try:
        return Grid(
            r_min=round(g.rleft, 6) or step,
            r_max=round(g.rleft + g.rdim, 6),
            z_min=round(g.zmid - g.zdim / 2, 6),
            z_max=round(g.zmid + g.zdim / 2, 6),
            nr=min(g.nx, MAX_GRID_POINTS),
            nz=min(g.ny, MAX_GRID_POINTS),
        )
    except ValueError:
        raise InputError(f"{path}: its grid is not one of 17 or more points, in metres.") from None


def _plasma(g: Any, path: Path) -> Plasma | None:
    """The flux in Wb/rad, peaked on the axis: Ampère's law tells whether it holds a factor 2π."""
    from scipy.interpolate import RectBivariateSpline

    from blindfit.formats.plasma import Plasma

    if not g.cpasma or g.simagx == g.sibdry:
        return None
    if g.nbdry < 8 or not np.isfinite(g.psi).all() or min(g.nx, g.ny) < 5 or g.rdim * g.zdim <= 0:
        raise InputError(f"{path}: it lacks a boundary or a finite flux map. Write it with both.")
    r, z, psi = g.r_grid[:, 0], g.z_grid[0], g.psi.T
    boundary = np.column_stack([g.rbdry, g.zbdry])
    boundary = boundary[boundary[:, 0] > 0]
    # The map is trusted over the header, whose signs some codes leave unconverted.
    spline = RectBivariateSpline(z, r, psi)
    axis = float(spline.ev(g.zmagx, g.rmagx))
    edge = float(np.median(spline.ev(boundary[:, 1], boundary[:, 0])))
    excess = Plasma(r, z, psi, boundary, axis, edge).current / abs(g.cpasma)
    for scale in (1.0, 2 * np.pi):
        if 0.7 < excess / scale < 1.4:
            factor = np.sign(axis - edge) / scale
            return Plasma(r, z, factor * psi, boundary, factor * axis, factor * edge)
    raise InputError(
        f"{path}: its flux implies {excess:.3g} times its plasma current, which fits no COCOS. "
        "Check that the flux is in Wb or Wb/rad, and the current in A."
    )


def _beyond(points: Floats, covered: Floats) -> Any:
    slack = 0.05 * (covered[1] - covered[0])
    return (points < covered[0] - slack) | (points > covered[-1] + slack)


def _time(path: Path) -> float:
    """The seconds that a file's name or header states, or NaN."""
    if named := _EFIT_NAME.search(path.name):
        return float(f"{named['ms']}.{named['us'] or 0}") / 1e3
    with path.open("rb") as file:
        stated = re.search(rb"[\s,](-?\d+\.?\d*)\s*ms", file.readline(200))
    return float(stated[1]) / 1e3 if stated else np.nan
