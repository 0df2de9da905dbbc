"""The inputs of a reconstruction: SI units, NaN for missing, the plasma current positive."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from blindfit.equilibria import Equilibria
from blindfit.machine import Machine
from blindfit.runtime.arrays import Floats


@dataclass(frozen=True)
class Thomson:
    """One Thomson system at its own, increasing times: `te` (eV), `ne` (m⁻³) [pulse, channel].

    Pulses with no data are left out, so a system may have none.
    """

    name: str
    r: Floats
    z: Floats
    time: Floats
    te: Floats
    ne: Floats


@dataclass(frozen=True)
class Currents:
    """Currents (A) at some times (s). `coils` is [time, circuit], in the machine's order."""

    time: Floats
    ip: Floats
    coils: Floats


@dataclass(frozen=True)
class Readings(Currents):
    """The last sample of every signal at or before each time."""

    r_bt: Floats


@dataclass(frozen=True)
class Measurements:
    """One shot's inputs, aligned to the frames to reconstruct.

    Where the plasma current was negative (`ip_sign`), it and every coil current are negated.
    `r_bt` is the magnitude of the vacuum R·Bφ (T·m). `history` holds the currents at even steps
    of about a millisecond, from before the discharge to the last frame, with gaps bridged. The
    column of an unmeasured circuit is NaN in both. A frame that a signal does not cover is NaN.
    `latest` is what a real-time system would have known at each frame.
    """

    machine: Machine
    time: Floats
    ip: Floats
    coils: Floats
    r_bt: Floats
    history: Currents
    thomson: tuple[Thomson, ...]
    ip_sign: int = 1
    bt_sign: int = 1
    latest: Readings | None = None


class Sample(NamedTuple):
    """The inputs known at one instant, signed like `Measurements`.

    The Thomson arrays run over the channels of every system, and hold each one's latest pulse.
    """

    time: float
    ip: float
    coils: Floats
    r_bt: float
    thomson_r: Floats
    thomson_z: Floats
    te: Floats
    ne: Floats


Reconstructor = Callable[[Measurements], Equilibria]
