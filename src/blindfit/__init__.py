"""Tokamak equilibrium reconstruction without magnetic probes."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "Equilibria": "equilibria",
    "InputError": "runtime.errors",
    "Machine": "machine",
    "Measurements": "shots.measurements",
    "Shot": "shots.shot",
    "Status": "equilibria",
    "Thomson": "shots.measurements",
    "Tracker": "learning.tracker",
    "align": "shots.align",
    "find_shots": "shots.sources",
    "load_machine": "machine",
    "load_model": "learning.store",
    "plot": "viewer.pictures",
    "read_shot": "shots.sources",
    "reconstruct": "reconstruction.single",
    "shot_from_arrays": "shots.arrays",
    "write_shot": "shots.parquet",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'blindfit' has no attribute {name!r}")
    return getattr(import_module(f"blindfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
