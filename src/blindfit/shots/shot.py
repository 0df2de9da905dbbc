"""A discharge as it was recorded."""

from dataclasses import dataclass
from typing import NamedTuple

from blindfit.machine import Machine
from blindfit.runtime.arrays import Floats
from blindfit.shots.measurements import Thomson
from blindfit.shots.truth import Truth


class Signal(NamedTuple):
    """A current on its own clock (s), with its measured sign: `values * scale` is in amperes."""

    time: Floats
    values: Floats
    scale: float = 1.0


@dataclass(frozen=True)
class Shot:
    """Signals on their own clocks, the frame times (s) to reconstruct, and any labels.

    `coils` is keyed by circuit name, and `toroidal_field` is the current in that coil's feed.
    """

    name: str
    machine: Machine
    time: Floats
    ip: Signal
    toroidal_field: Signal
    coils: dict[str, Signal]
    thomson: tuple[Thomson, ...]
    truth: Truth | None = None
