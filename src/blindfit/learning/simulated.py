"""Shots that are simulated straight into the cache, for a machine that has no labels."""

import re
import zlib
from dataclasses import dataclass
from functools import lru_cache

from blindfit.machine import Machine
from blindfit.shots.shot import Shot
from blindfit.shots.sources import ShotSource

# More shots teach more than more frames of each.
_FRAMES = 40


@dataclass(frozen=True)
class SimulatedSource:
    """Stands where a `ShotSource` would."""

    machine: Machine
    seed: int
    row: int

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        return f"simulated_{self.seed}_{self.row}"

    @property
    def location(self) -> str:
        return f"simulation of {self.machine.name} ({_checksum(self.machine)})/{self.name}"

    def fingerprint(self) -> str:
        return f"{self} {_FRAMES}"

    def simulate(self) -> Shot:
        """One shot in four has its limited phases labelled too."""
        from blindfit.physics.simulator import simulate_shot

        # Seeds far from those that users give, so that their own simulated shots stay unseen.
        seed = 2**40 + self.seed
        return simulate_shot(
            self.machine, seed, self.row, frames=_FRAMES, limited=self.row % 4 == 3
        )


def is_simulated(source: ShotSource | SimulatedSource) -> bool:
    """Files that `blindfit simulate` wrote say so in their names."""
    return isinstance(source, SimulatedSource) or bool(re.search(r"_sim_\d+_\d{7}$", source.name))


@lru_cache(maxsize=8)
def _checksum(machine: Machine) -> str:
    return f"{zlib.crc32(machine.model_dump_json().encode()):08x}"
