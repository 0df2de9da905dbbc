"""Results as NetCDF: one root group, with every shot's frames along `time`.

With several shots, the coordinates `shot` and `shot_position` say whose each frame is.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blindfit import __version__
from blindfit.equilibria import PROFILE_POINTS, VARIABLES, Equilibria, Status
from blindfit.machine import Machine
from blindfit.machine.files import machine_from_json
from blindfit.runtime.errors import InputError
from blindfit.runtime.files import atomic_path
from blindfit.runtime.locks import NETCDF_LOCK

if TYPE_CHECKING:
    import netCDF4
    import xarray

FORMAT = 1
FORMAT_ATTRIBUTE = "blindfit_format"
REQUIRED = ("psi", "q95", "beta_n", "status")
_CHUNK_BYTES = 2**16


class Column(NamedTuple):
    """A variable, in the form that xarray takes."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    attrs: dict[str, Any]


def arrays_of(equilibria: Equilibria) -> dict[str, NDArray[Any]]:
    """Every array of a result by name, `time` included."""
    return {name: getattr(equilibria, name) for name in ("time", *REQUIRED)} | equilibria.details


def from_arrays(machine: Machine, arrays: Mapping[str, Any]) -> Equilibria:
    """The inverse of `arrays_of`. Other names are ignored."""
    known = {name: np.asarray(arrays[name]) for name in ("time", *VARIABLES) if name in arrays}
    required = {name: known.pop(name) for name in ("time", *REQUIRED)}
    return Equilibria(machine, **required, details=known)


def to_dataset(equilibria: Equilibria, name: str = "") -> xarray.Dataset:
    """One shot's result, as `blindfit reconstruct` would write it."""
    import xarray

    columns = _frame_columns(equilibria)
    coords = {"time": columns.pop("time")} | _fixed_columns(equilibria.machine, columns)
    return xarray.Dataset(
        {key: tuple(column) for key, column in columns.items()},
        {key: tuple(column) for key, column in coords.items()},
        _attributes(equilibria.machine, [name], {}),
    )


def from_dataset(dataset: xarray.Dataset) -> Equilibria:
    """The inverse of `to_dataset`, for the whole result or a selection of its frames."""
    if "time" not in dataset.dims:
        framed = {key: dataset[key].expand_dims("time") for key in VARIABLES if key in dataset}
        dataset = type(dataset)(framed, attrs=dataset.attrs)
    machine = machine_of(dataset.attrs, "the dataset")
    return from_arrays(machine, {str(key): value for key, value in dataset.variables.items()})


def machine_of(attributes: Mapping[Any, Any], origin: str) -> Machine:
    """The machine that a result carries, once its format is known to be readable."""
    if FORMAT_ATTRIBUTE not in attributes or "machine_description" not in attributes:
        raise InputError(f"{origin}: this is not a blindfit result. Make one with `reconstruct`.")
    if attributes[FORMAT_ATTRIBUTE] > FORMAT:
        raise InputError(
            f"{origin}: the result is in format {attributes[FORMAT_ATTRIBUTE]}, and this version "
            f"of blindfit reads format {FORMAT}. Upgrade blindfit."
        )
    return machine_from_json(attributes["machine_description"], origin)


class ResultWriter:
    """Appends one shot after another. `write_results` makes one."""

    def __init__(self, file: netCDF4.Dataset, names: list[str]) -> None:
        self._file = file
        self._names = names
        self._machine: Machine | None = None
        self._failures: dict[int, str] = {}
        self._frames = file.createDimension("time", None)

    def add(self, position: int, equilibria: Equilibria) -> None:
        self._machine = self._machine or equilibria.machine
        columns = _frame_columns(equilibria)
        count = len(equilibria.time)
        if len(self._names) > 1:
            names = np.full(count, self._names[position], dtype=object)
            positions = np.full(count, position, dtype=np.int32)
            columns["shot"] = Column(("time",), names, {"long_name": "name of the shot"})
            columns["shot_position"] = Column(
                ("time",), positions, {"long_name": "place of the shot among those asked for"}
            )
        frames = slice(len(self._frames), len(self._frames) + count)
        with _writing():
            for name, column in _fixed_columns(self._machine, columns).items():
                if name not in self._file.variables:
                    self._create(name, column)[:] = column.values
            for name, column in columns.items():
                variable = self._file.variables.get(name)
                if variable is None:
                    variable = self._create(name, column)
                if variable.shape[1:] != column.values.shape[1:]:
                    raise InputError(
                        f"{self._names[position]}: {name} has frames of {column.values.shape[1:]}, "
                        f"and earlier shots {variable.shape[1:]}. Make the model keep one shape."
                    )
                variable[frames] = column.values

    def skip(self, position: int, reason: str) -> None:
        """Record a shot that has no result, which makes the file partial."""
        self._failures[position] = reason

    def _finish(self) -> None:
        if self._machine is None:
            raise InputError("no shot was reconstructed, so nothing was written.")
        self._file.setncatts(_attributes(self._machine, self._names, self._failures))

    def _create(self, name: str, column: Column) -> netCDF4.Variable[Any]:
        values = column.values
        for dim, size in zip(column.dims, values.shape, strict=True):
            if dim not in self._file.dimensions:
                self._file.createDimension(dim, size)
        options: dict[str, Any] = {}
        if column.dims[0] == "time":
            frame_bytes = values.itemsize * int(np.prod(values.shape[1:]))
            frames = int(np.clip(_CHUNK_BYTES // frame_bytes, 1, 512))
            # The default cache is tens of megabytes for each variable, and appending needs none.
            options = {"chunksizes": (frames, *values.shape[1:]), "chunk_cache": 4 * _CHUNK_BYTES}
        if name in VARIABLES and values.dtype.kind == "f":
            options["fill_value"] = np.nan
        kind = str if values.dtype == object else values.dtype
        variable = self._file.createVariable(name, kind, column.dims, **options)
        variable.set_auto_maskandscale(False)
        variable.setncatts(column.attrs)
        if name in VARIABLES and len(self._names) > 1:
            variable.setncattr("coordinates", "shot shot_position")
        return variable


@contextmanager
def write_results(path: Path, names: list[str]) -> Iterator[ResultWriter]:
    """Write the results of the shots with these names. The file appears only when it is whole."""
    import netCDF4

    with atomic_path(path) as draft:
        file = netCDF4.Dataset(draft, "w")
        try:
            writer = ResultWriter(file, names)
            yield writer
            with _writing():
                writer._finish()
                file.close()
        finally:
            with suppress(RuntimeError):
                if file.isopen():
                    file.close()


@contextmanager
def _writing() -> Iterator[None]:
    """The NetCDF library reports a failed write without its cause."""
    try:
        with NETCDF_LOCK:
            yield
    except RuntimeError as error:
        raise OSError(f"the result could not be written ({error}). Is the disk full?") from error


def _frame_columns(equilibria: Equilibria) -> dict[str, Column]:
    arrays = arrays_of(equilibria)
    time_attrs = {"units": "s", "long_name": "time in the shot"}
    columns = {"time": Column(("time",), np.asarray(arrays["time"], float), time_attrs)}
    for name, (dims, units, long_name) in VARIABLES.items():
        if name in arrays:
            attrs = {"units": units, "long_name": long_name}
            if f"{name}_std" in arrays:
                attrs["ancillary_variables"] = f"{name}_std"
            columns[name] = Column(dims, np.asarray(arrays[name]), attrs)
    flags = {
        "long_name": VARIABLES["status"].long_name,
        "flag_masks": np.array([flag.value for flag in Status], np.int32),
        "flag_meanings": " ".join(str(flag.name).lower() for flag in Status),
    }
    columns["status"] = Column(("time",), arrays["status"].astype(np.int32), flags)
    return columns


def _fixed_columns(machine: Machine, columns: dict[str, Column]) -> dict[str, Column]:
    """The coordinates, other than time, that `columns` lie on."""
    circuits = np.array([circuit.name for circuit in machine.circuits], object)
    coordinates = {
        "r": (machine.grid.r, {"units": "m", "long_name": "major radius"}),
        "z": (machine.grid.z, {"units": "m", "long_name": "height"}),
        "psi_n": (
            np.linspace(0, 1, PROFILE_POINTS),
            {"units": "1", "long_name": "normalised flux"},
        ),
        "xpoint": (np.array(["lower", "upper"], object), {"long_name": "X-point"}),
        "circuit": (circuits, {"long_name": "circuit"}),
    }
    used = {dim for column in columns.values() for dim in column.dims}
    return {dim: Column((dim,), *entry) for dim, entry in coordinates.items() if dim in used}


def _attributes(machine: Machine, names: list[str], failures: dict[int, str]) -> dict[str, Any]:
    peak = "maximum" if machine.flux_sign > 0 else "minimum"
    attributes = {
        "Conventions": "CF-1.11",
        "title": "Tokamak equilibrium reconstruction",
        "source": f"blindfit {__version__}",
        FORMAT_ATTRIBUTE: FORMAT,
        "completeness": "partial" if failures else "complete",
        "flux_convention": f"psi has its {peak} on the axis, for either direction of the current",
        "machine": machine.name,
        "shots": json.dumps(names),
        "machine_description": machine.model_dump_json(),
    }
    if failures:
        attributes["failed_shots"] = json.dumps(
            [{"position": at, "shot": names[at], "reason": why} for at, why in failures.items()]
        )
    return attributes
