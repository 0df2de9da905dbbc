"""A shot as its one-row Arrow table, so that a host's columns pass through unchanged."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from blindfit.machine import Machine
from blindfit.runtime.arrays import Bools
from blindfit.runtime.errors import InputError
from blindfit.shots import layout
from blindfit.shots.sources import ShotSource, find_shots

DSEP, DSEP_TIMES = "magnetics_dsep", "magnetics_dsep_times"
FRAME = ("source", "efit_times", *layout.GRID)


def local_shots(locations: Iterable[str]) -> list[ShotSource]:
    """Parquet shots on this machine, each with a name of its own."""
    named: dict[str, ShotSource] = {}
    for source in find_shots(locations):
        if source.remote or Path(source.location).suffix.lower() not in (".parquet", ".pq"):
            raise InputError(
                f"{source}: hosting reads local Parquet files. Download or convert it."
            )
        if source.name in named:
            raise InputError(
                f"{source}: {named[source.name]} has the same name. Give each shot once."
            )
        named[source.name] = source
    if not named:
        raise InputError("there are no shots. Give their files, or the folders that hold them.")
    return list(named.values())


def require_new(folder: Path) -> None:
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder}: it exists already. Remove it, or choose another name.")


def read_table(source: ShotSource) -> pa.Table:
    try:
        with pq.ParquetFile(source.location) as file:
            if source.row is None:
                return file.read(use_threads=False)
            group, row = 0, source.row
            while row >= (rows := file.metadata.row_group(group).num_rows):
                group, row = group + 1, row - rows
            batches = file.iter_batches(1, [group], use_threads=False)
            return pa.Table.from_batches(islice(batches, row, row + 1))
    except pa.ArrowException as error:
        raise InputError(f"{source}: it is damaged ({error}). Copy it again.") from None


def metadata_of(source: ShotSource, machine: Machine | None) -> dict[bytes, bytes]:
    """Only what a reader needs. Other metadata could give a shot's identity away."""
    stored = pq.read_metadata(source.location).metadata or {}
    kept = {key: stored[key] for key in (layout.FORMAT_KEY, layout.MACHINE_KEY) if key in stored}
    return kept | ({layout.MACHINE_KEY: machine.model_dump_json().encode()} if machine else {})


def write_table(table: pa.Table, metadata: dict[bytes, bytes], path: Path) -> None:
    """The same table gives the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    plain = pa.Table.from_arrays(table.columns, table.column_names).replace_schema_metadata(
        metadata
    )
    pq.write_table(plain, path, compression="zstd", use_dictionary=False, write_statistics=False)


def is_label(column: str) -> bool:
    return column not in FRAME and column.startswith(("efit_", DSEP))


def current_columns(machine: Machine) -> list[str]:
    coils = (circuit.column for circuit in machine.circuits if circuit.measured)
    return [machine.plasma_current.column, machine.toroidal_field.column, *coils]


def is_input(column: str, machine: Machine) -> bool:
    """Only known inputs are published: any other column might be a label or a shot number."""
    return not is_label(column) and (
        column in FRAME
        or column.startswith(("magnetics_", "thomson_", "coil_"))
        or column.removesuffix("_times") in current_columns(machine)
    )


def keep_frames(table: pa.Table, keep: Bools, columns: Iterable[str]) -> pa.Table:
    """Filter those of `columns` that hold one value a frame."""
    for column in columns:
        cell = table[column][0]
        if isinstance(cell, pa.ListScalar) and cell.is_valid and len(cell) == len(keep):
            values = cell.values.filter(keep)
            cut = pa.ListArray.from_arrays([0, len(values)], values)
            table = table.set_column(table.column_names.index(column), column, cut)
    return table


def single_precision(table: pa.Table) -> pa.Table:
    """With the maps as the metric rounds them, which halves a reference's size."""
    maps = table["efit_psirz"].cast(pa.list_(pa.list_(pa.list_(pa.float32()))))
    return table.set_column(table.column_names.index("efit_psirz"), "efit_psirz", maps)
